package app

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/baton/baton/health"
	"github.com/baton/baton/internal/control"
	"github.com/baton/baton/internal/reload"
	"github.com/baton/baton/sentinel"
)

const (
	// reloadPoll paces each wait of a reload.
	reloadPoll = 5 * time.Millisecond
	// reloadAttempts bounds how often one reload begins again because a failover came in between.
	reloadAttempts = 10
)

// interruption is why an attempt at a reload must begin again.
type interruption string

func (i interruption) Error() string { return string(i) }

// stopped is the end of a reload that a signal to stop has overtaken.
const stopped = interruption("baton is stopping")

// reload returns only if this process is to go on.
func (a *app) reload(ctx context.Context) {
	a.log.Info("reloading", zap.String("binary", a.process.Binary))
	a.notify(reloadingNotice())
	ctx, release := a.untilStopSignal(ctx)
	defer release()
	var err error
	for range reloadAttempts {
		err = a.attemptReload(ctx)
		if ctx.Err() != nil || errors.Is(err, stopped) {
			return
		}
		if !errors.As(err, new(interruption)) {
			break
		}
		sleep(ctx, time.Second)
	}
	before := a.reloads.Load()
	a.reloads.Store(&health.Reloads{Done: before.Done, Refused: before.Refused + 1, Refusal: err.Error()})
	a.log.Error("the reload was refused: baton goes on as it was", zap.String("cause", err.Error()), zap.String("remedy", "mend that, and reload again"))
	a.notify("READY=1")
}

// untilStopSignal ends a context when there is such a signal, which stays in its channel.
func (a *app) untilStopSignal(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for len(a.process.Signals.Stop) == 0 && sleep(ctx, 4*reloadPoll) {
		}
		cancel()
	}()
	return ctx, func() {
		cancel()
		<-ended
	}
}

func sleep(ctx context.Context, length time.Duration) bool {
	return await(ctx, nil, time.After(length))
}

func (a *app) attemptReload(ctx context.Context) error {
	a.awaitCalm(ctx)
	question := reload.Question{FindMaster: a.watcher.Snapshot().State == sentinel.Serving, Memory: a.watcher.Internal().Memory()}
	next, err := reload.Try(ctx, a.process.Binary, question)
	switch {
	case a.watcher.Snapshot().State == sentinel.Holding:
		return interruption("a failover is under way")
	case err != nil:
		return err
	}
	open := a.listeners()
	_, bound, err := listen(next.Listen, open)
	if err != nil {
		return err
	}
	defer reload.Close(descriptors(bound))

	defer a.part(context.WithoutCancel(ctx), nil)
	err = a.awaitParting(ctx, next)
	if err != nil {
		return err
	}
	// The successor reads the files itself, and cannot turn back. So they are tried once more, as late as can be.
	last, err := reload.Try(ctx, a.process.Binary, reload.Question{})
	switch {
	case err != nil:
		return err
	case !reflect.DeepEqual(next, last):
		return interruption("the settings or the binary keep changing")
	}
	a.stopSites()
	defer func() { a.stopSites = a.serveSites() }()
	a.logQueue.flush()
	defer reload.PauseCollector()()
	return a.handOver(ctx, bound)
}

// failingOver includes the last steps, in which the old master's clients are killed.
func failingOver(s *sentinel.Snapshot) bool {
	return s.State == sentinel.Holding || slices.ContainsFunc(s.Nodes, func(n sentinel.Node) bool { return n.AwaitsKill }) ||
		slices.ContainsFunc(s.Sentinels, func(v sentinel.Sentinel) bool { return v.Up && v.InProgress })
}

// awaitCalm gives up after the hold timeout. By then a hold has ended, and a Sentinel that is still at work is stuck.
func (a *app) awaitCalm(ctx context.Context) {
	busy := func() bool { return failingOver(a.watcher.Snapshot()) || a.masterStats().Moving }
	if failingOver(a.watcher.Snapshot()) {
		a.log.Info("the reload waits for the end of a failover")
	}
	for began := time.Now(); busy() && time.Since(began) < a.settings.HoldTimeout && sleep(ctx, 10*reloadPoll); {
	}
}

func (a *app) listeners() (all []reload.Listener) {
	for _, p := range a.ports {
		for i, fd := range p.proxy.Internal().Listeners() {
			all = append(all, reload.Listener{Address: p.Listen[i], FD: fd})
		}
	}
	for _, s := range a.sites {
		all = append(all, reload.Listener{Address: s.Address, FD: s.fd})
	}
	return all
}

// handOver stops every port, and becomes the successor. It returns only if it could not.
func (a *app) handOver(ctx context.Context, bound []reload.Listener) error {
	reloads := a.reloads.Load()
	state := &reload.State{
		Version: a.process.Version, Started: a.started, Done: reloads.Done, Refused: reloads.Refused, Memory: a.watcher.Internal().Memory(), FrozenAt: time.Now(),
	}
	state.History, _ = json.Marshal(a.journal.history.Load()) // plain data cannot fail
	calm := func() error {
		if a.watcher.Snapshot().State == sentinel.Holding {
			return interruption("a failover is under way")
		}
		return nil
	}
	if err := calm(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, pauseTimeout)
	defer cancel()
	for _, p := range a.ports {
		frozen, thaw, err := p.proxy.Internal().Freeze(ctx)
		if err != nil {
			return interruption(err.Error())
		}
		defer thaw()
		state.Ports, state.Cut = append(state.Ports, reload.SavedPort{Port: identify(p.Port), Connections: frozen.Connections}), state.Cut+frozen.Cut
	}
	signals := a.process.Signals
	signals.Suspend()
	defer signals.Resume()
	state.Again = len(signals.Reload) > 0
	return reload.Exec(a.process.Binary, append(a.listeners(), bound...), state, func() error {
		if len(signals.Stop) > 0 {
			return stopped
		}
		return calm()
	})
}

// partingOf says what a successor asks of a port's connections.
func partingOf(p reload.Port, next *reload.Answer) control.Parting {
	if p.TLS || !slices.Contains(next.Formats, reload.Format) || !slices.Contains(next.Ports, p) {
		return control.Dismiss
	}
	return control.Yield
}
