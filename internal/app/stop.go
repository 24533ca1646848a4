package app

import (
	"context"

	"go.uber.org/zap"
)

// obeySignals reloads as often as it is told to, and returns when a drain has had its time.
func (a *app) obeySignals(ctx context.Context, reloadAtOnce bool) {
	signals := a.process.Signals
	if reloadAtOnce {
		a.reload(ctx)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals.Reload:
			a.reload(ctx)
		case <-signals.Stop:
			a.drain(ctx)
			return
		}
	}
}

// drain is cut short by a second signal.
func (a *app) drain(ctx context.Context) {
	a.draining.Store(true)
	a.log.Info("draining", zap.Int64("connections", a.connections()), zap.Duration("timeout", a.settings.DrainTimeout))
	a.notify("STOPPING=1")
	for _, p := range a.ports {
		p.proxy.Drain()
	}
	ctx, release := a.untilStopSignal(ctx)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, a.settings.DrainTimeout)
	defer cancel()
	for wait := min(unblockGrace, a.settings.DrainTimeout/2); sleep(ctx, wait); wait = unblockInterval {
		a.unblock(ctx)
	}
}
