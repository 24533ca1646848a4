package app

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/baton/baton/internal/control"
	"github.com/baton/baton/internal/reload"
	"github.com/baton/baton/sentinel"
)

const (
	// pauseTimeout is the wait for a port's loops to stand still.
	pauseTimeout = 2 * time.Second
	// While connections part, others wait. firstParting is enough for a silent one, which has a second
	// to send its first request. lastParting follows a wait in which nobody was kept waiting.
	firstParting, lastParting = 1500 * time.Millisecond, 5 * time.Second
)

// plan says how each port's connections part. Nil is Stay for all.
type plan func(*port) control.Parting

func all(parting control.Parting) plan { return func(*port) control.Parting { return parting } }

// part follows a plan, and counts the connections that are not ready.
func (a *app) part(ctx context.Context, how plan) (left control.Lingering, err error) {
	ctx, cancel := context.WithTimeout(ctx, pauseTimeout)
	defer cancel()
	if how == nil {
		how = all(control.Stay)
	}
	for _, p := range a.ports {
		own, failure := p.proxy.Internal().Part(ctx, how(p))
		if failure != nil {
			err = interruption("the " + p.Name + " port did not stand still: " + failure.Error())
		}
		left.Busy, left.Tunnels = left.Busy+own.Busy, left.Tunnels+own.Tunnels
	}
	return left, err
}

// partWithin follows a plan until done is true of what is left, or patience has run out, and reports which.
func (a *app) partWithin(ctx context.Context, how plan, patience time.Duration, done func(control.Lingering) bool) (bool, error) {
	var unblockedAt time.Time
	// Each look stops the loops for a moment, so the looks grow rarer.
	for began := time.Now(); ; {
		left, err := a.part(ctx, how)
		switch waited := time.Since(began); {
		case err != nil || done(left):
			return err == nil, err
		case a.watcher.Snapshot().State == sentinel.Holding:
			return false, interruption("a failover is under way")
		case waited > patience:
			return false, nil
		case !sleep(ctx, min(reloadPoll+waited/4, unblockInterval)):
			return false, ctx.Err()
		case time.Since(unblockedAt) >= unblockInterval:
			a.unblock(ctx)
			unblockedAt = time.Now()
		}
	}
}

func noneLeft(left control.Lingering) bool { return left == control.Lingering{} }
func noneBusy(left control.Lingering) bool { return left.Busy == 0 }

// awaitParting lets the connections that the successor cannot take come to rest. If some are slow to,
// the others are served meanwhile, for up to the drain timeout. Those that are busy after that will be cut.
func (a *app) awaitParting(ctx context.Context, next *reload.Answer) error {
	how := func(p *port) control.Parting { return partingOf(identify(p.Port), next) }
	ready, err := a.partWithin(ctx, how, firstParting, noneLeft)
	if ready || err != nil {
		return err
	}
	a.log.Info("the reload waits for connections that cannot be passed on to come to rest", zap.Duration("timeout", a.settings.DrainTimeout))
	rested, err := a.partWithin(ctx, all(control.Postpone), a.settings.DrainTimeout, noneBusy)
	if err != nil {
		return err
	}
	patience := lastParting
	if !rested {
		patience = firstParting
	}
	_, err = a.partWithin(ctx, how, patience, noneLeft)
	return err
}
