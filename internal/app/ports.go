package app

import (
	"runtime"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/baton/baton/internal/config"
	"github.com/baton/baton/internal/diagnose"
	"github.com/baton/baton/internal/haproxycfg"
	"github.com/baton/baton/internal/haproxystats"
	"github.com/baton/baton/proxy"
	"github.com/baton/baton/sentinel"
)

// port is a proxy and the rule that gives its route.
type port struct {
	name, flag string
	settings   config.Port
	frontend   *haproxycfg.Frontend
	route      func(*sentinel.Snapshot, time.Time) proxy.Route

	proxy *proxy.Proxy
	// haproxy is nil unless haproxy.cfg has this port.
	haproxy *haproxystats.Frontend
}

func (a *app) openPorts() error {
	s := a.settings
	a.ports = []port{{name: "master", flag: "listen", settings: s.Master, frontend: s.HAProxy.First(haproxycfg.Master), route: masterRoute}}
	if len(s.Replica.Listen) > 0 {
		a.ports = append(a.ports, port{name: "replica", flag: "replica-listen", settings: s.Replica, frontend: s.HAProxy.First(haproxycfg.Replicas), route: new(replicaRouter).route})
	}
	cores := runtime.GOMAXPROCS(0)
	common := proxy.Config{
		Loops: min(cores, maxLoops), ConnectTimeout: s.HAProxy.ConnectTimeout, HoldTimeout: s.HoldTimeout, IdleTimeout: s.IdleTimeout,
		Recheck: a.watcher.Recheck, Log: a.log,
		Remedies: proxy.Remedies{
			Limit:     diagnose.FullRemedy,
			OpenFiles: "raise the open-files limit, or lower --max-connections",
			ServerTLS: "check the server's certificate, and --redis-tls-ca-file, -server-name and -cert-file",
		},
	}
	tunnels := 0
	if s.Redis.TLS != nil && !s.Passthrough {
		common.ServerTLS = s.Redis.TLS
		tunnels++
	}
	if s.Master.TLS != nil || s.Replica.TLS != nil {
		tunnels++
	}

	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	// Two sockets, and a socket pair for each leg with TLS.
	share := shareDescriptors(limit.Cur, s.MaxConnections, 2+2*tunnels)
	a.budget = share
	if share.connections < s.MaxConnections {
		a.log.Info("--max-connections is lowered to fit the open-files limit", zap.Int("max_connections", share.connections), zap.Uint64("open_files", limit.Cur))
	}
	common.Limit, common.Pipes = proxy.NewLimit(share.connections), share.pipes/len(a.ports)

	for i := range a.ports {
		p, own := &a.ports[i], common
		own.Listen, own.TLS, own.Sticky = p.settings.Listen, p.settings.TLS, p.settings.Sticky
		var err error
		p.proxy, err = proxy.New(own)
		if err != nil {
			return bindError(p.flag, err)
		}
		if p.frontend.Name != "" {
			p.haproxy = haproxystats.NewFrontend(p.frontend, a.started)
		}
	}
	// A busy loop keeps its processor while it waits. Two more are for the watcher and for a scrape or the collector.
	// With none to spare, a small request costs about a fifth more CPU.
	runtime.GOMAXPROCS(common.Loops*len(a.ports) + 2 + min(tunnels, 1)*cores)
	return nil
}

func (p *port) steer(s *sentinel.Snapshot, now time.Time) {
	route := p.route(s, now)
	if p.haproxy != nil {
		p.haproxy.LabelAndObserve(s, route.Targets, now)
	}
	p.proxy.SetRoute(route)
}
