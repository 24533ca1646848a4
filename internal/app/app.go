// Package app joins the watcher, the proxies and the HTTP ports into one program.
package app

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/baton/baton/health"
	"github.com/baton/baton/internal/config"
	"github.com/baton/baton/sentinel"
)

// app is a running baton.
type app struct {
	settings *config.Settings
	version  string
	log      *zap.Logger
	started  time.Time

	watcher  *sentinel.Watcher
	ports    []port
	sites    []site
	journal  *journal
	draining atomic.Bool

	budget       budget
	droppedLines *atomic.Uint64
	// published counts the watcher's snapshots, and stuck is what takePulses last found.
	published atomic.Uint64
	stuck     atomic.Pointer[string]
}

// Serve runs until a drain has ended. The first value on stop begins the drain,
// and the second cuts it short. After an error the process must exit, since
// ports that were bound stay so.
func Serve(ctx context.Context, settings *config.Settings, version string, stop <-chan os.Signal) error {
	log, queue := newLogger(settings)
	defer queue.close()
	return serve(ctx, settings, version, log, &queue.dropped, stop)
}

func serve(ctx context.Context, settings *config.Settings, version string, log *zap.Logger, droppedLines *atomic.Uint64, stop <-chan os.Signal) error {
	a := &app{settings: settings, version: version, log: log, droppedLines: droppedLines, started: time.Now(), journal: newJournal(log)}
	watching := WatcherConfig(settings, log)
	watching.Publish = a.publish
	var err error
	a.watcher, err = sentinel.New(watching)
	if err != nil {
		return err
	}
	err = a.openPorts()
	if err != nil {
		return err
	}
	err = a.openSites(ctx)
	if err != nil {
		return err
	}
	a.logStart()

	// These outlive the proxies: a failover during a drain is still followed.
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { a.watcher.Run(ctx) })
	running.Go(func() { a.takePulses(ctx) })
	for _, s := range a.sites {
		running.Go(func() { s.serve(ctx, log, a.budget.visitors) })
	}
	for _, watched := range settings.Secrets {
		running.Go(func() { watched.Watch(ctx, log) })
	}
	running.Go(func() {
		if await(ctx, stop, nil) {
			a.drain()
			await(ctx, stop, time.After(settings.DrainTimeout))
			cancel()
		}
	})
	return a.runPorts(ctx, cancel)
}

func (a *app) logStart() {
	s := a.settings
	a.log.Info("started", zap.String("version", a.version), zap.Stringers("listen", a.ports[0].proxy.Addrs()), zap.Strings("sentinels", s.Sentinels), zap.Strings("nodes", s.Nodes))
	if s.HAProxyPath != "" {
		a.log.Info("settings are from haproxy.cfg", zap.String("file", s.HAProxyPath), zap.Strings("ignored", s.HAProxy.Ignored))
	}
	for _, w := range s.Warnings {
		a.log.Warn("problem", zap.String("cause", w.Cause), zap.String("remedy", w.Remedy))
	}
}

// await reports whether a signal or the deadline came before ctx ended.
func await(ctx context.Context, signal <-chan os.Signal, deadline <-chan time.Time) bool {
	select {
	case <-signal:
	case <-deadline:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// WatcherConfig is the part of the settings that concerns Sentinel.
func WatcherConfig(s *config.Settings, log *zap.Logger) sentinel.Config {
	return sentinel.Config{
		Sentinels: s.Sentinels, Nodes: s.Nodes, AddressMap: s.AddressMap, Group: s.MasterName, DNSServers: s.DNSServers,
		SentinelAccess: sentinel.Access{Username: s.Sentinel.Username, Passwords: s.Sentinel.Password.Candidates, TLS: s.Sentinel.TLS},
		NodeAccess:     sentinel.Access{Username: s.Redis.Username, Passwords: s.Redis.Password.Candidates, TLS: s.Redis.TLS},
		HoldTimeout:    s.HoldTimeout, Discover: s.Discover, Fence: s.Fence, Demote: s.Demote, Log: log,
	}
}

func (a *app) runPorts(ctx context.Context, abort func()) error {
	var running sync.WaitGroup
	failures := make([]error, len(a.ports))
	for i, p := range a.ports {
		running.Go(func() {
			failures[i] = p.proxy.Run(ctx)
			if failures[i] != nil {
				abort()
			}
		})
	}
	running.Wait()
	a.log.Info("stopped", zap.Bool("drained", ctx.Err() == nil))
	return errors.Join(failures...)
}

func (a *app) drain() {
	a.draining.Store(true)
	a.log.Info("draining", zap.Int64("connections", a.connections()), zap.Duration("timeout", a.settings.DrainTimeout))
	for _, p := range a.ports {
		p.proxy.Drain()
	}
}

func (a *app) publish(s *sentinel.Snapshot) {
	a.published.Add(1)
	now := time.Now()
	for i := range a.ports {
		a.ports[i].steer(s, now)
	}
	a.journal.note(s, a.masterStats(), now)
}

func (a *app) report() *health.Report {
	r := &health.Report{
		Version: a.version, Started: a.started, Draining: a.draining.Load(),
		Snapshot: a.watcher.Snapshot(), History: *a.journal.history.Load(),
		Stuck: a.whatIsStuck(), DroppedLogLines: a.droppedLines.Load(),
	}
	for _, p := range a.ports {
		r.Ports = append(r.Ports, health.Port{Name: p.Name, Stats: p.proxy.Stats()})
	}
	return r
}
