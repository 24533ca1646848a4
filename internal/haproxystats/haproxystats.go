// Package haproxystats exports baton's own counts under the names of HAProxy's
// exporter, so that existing alerts and dashboards go on working.
package haproxystats

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton/baton/health"
	"github.com/baton/baton/internal/haproxycfg"
	"github.com/baton/baton/internal/scrape"
	"github.com/baton/baton/proxy"
	"github.com/baton/baton/sentinel"
)

// upness is the history of a server or a backend being in use.
type upness struct {
	up        bool
	changedAt time.Time
	falls     uint64
	downtime  time.Duration // before changedAt
}

func (u *upness) set(up bool, now time.Time) {
	if up == u.up {
		return
	}
	if u.up {
		u.falls++
	}
	u.up, u.downtime, u.changedAt = up, u.totalDowntime(now), now
}

func (u *upness) totalDowntime(now time.Time) time.Duration {
	if u.up {
		return u.downtime
	}
	return u.downtime + now.Sub(u.changedAt)
}

// Frontend follows one port under the names that haproxy.cfg gives it.
type Frontend struct {
	config *haproxycfg.Frontend

	mu      sync.Mutex
	backend upness
	servers []upness
	active  int
}

// NewFrontend starts with everything down.
func NewFrontend(config *haproxycfg.Frontend, now time.Time) *Frontend {
	down := upness{changedAt: now}
	return &Frontend{config: config, backend: down, servers: slices.Repeat([]upness{down}, len(config.Backend.Servers))}
}

// LabelAndObserve labels each target of a route with the name of its server, and notes which are in use.
func (f *Frontend) LabelAndObserve(s *sentinel.Snapshot, targets []proxy.Target, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, server := range f.config.Backend.Servers {
		n := node(s, server.Address)
		at := slices.IndexFunc(targets, func(t proxy.Target) bool { return t.ID == n.ID })
		if at >= 0 {
			targets[at].Label = server.Name
		}
		f.servers[i].set(at >= 0 && n.Up, now)
	}
	f.active = len(targets)
	f.backend.set(f.active > 0, now)
}

// node looks at aliases too: the file has names where Sentinel may have IP addresses.
func node(s *sentinel.Snapshot, address string) sentinel.Node {
	for _, n := range s.Nodes {
		if n.Name == address || slices.Contains(n.Aliases, address) {
			return n
		}
	}
	return sentinel.Node{}
}

// NewCollector returns the haproxy_* metrics. frontends is in the order of the
// report's ports, with nil for one that the file does not have.
func NewCollector(frontends []*Frontend, report func() *health.Report) prometheus.Collector {
	return scrape.Collector("haproxy_", func(w scrape.Writer) {
		r := report()
		w.Gauge("process_start_time_seconds", "When baton started.", float64(r.Started.Unix()))
		for i, f := range frontends {
			if f != nil {
				f.collect(w, r, r.Ports[i].Stats)
			}
		}
	})
}

func (f *Frontend) collect(w scrape.Writer, r *health.Report, stats proxy.Stats) {
	// Copied, because the watcher must not wait for a scrape.
	f.mu.Lock()
	backendUp, serversUp, active := f.backend, slices.Clone(f.servers), f.active
	f.mu.Unlock()

	var all proxy.ServerStats
	for _, s := range stats.Servers {
		all.Open += s.Open
		all.Dials += s.Dials
		all.DialFailures += s.DialFailures
		all.Links += s.Links
		all.RequestBytes += s.RequestBytes
		all.ReplyBytes += s.ReplyBytes
	}
	all.Peak = stats.Peak

	front := w.Under("frontend_").With("proxy", f.config.Name)
	collectStatus(front, !r.Draining, "UP", "DOWN")
	collectSessions(front, proxy.ServerStats{Open: stats.Open, Peak: stats.Peak, Links: stats.Accepted, RequestBytes: all.RequestBytes, ReplyBytes: all.ReplyBytes})
	front.Gauge("limit_sessions", "The most clients at a time.", float64(stats.Limit))
	front.Counter("connections_total", "Clients accepted or turned away.", stats.Accepted+stats.Rejected)
	front.Counter("denied_connections_total", "Clients turned away at the limit.", stats.Rejected)

	back := w.Under("backend_").With("proxy", f.config.Backend.Name)
	collectStatus(back, backendUp.up, "UP", "DOWN")
	collectLinks(back, all, backendUp)
	back.Gauge("limit_sessions", "The most clients at a time.", float64(stats.Limit))
	back.Gauge("active_servers", "Servers in use.", float64(active))
	back.Gauge("backup_servers", "Always 0: a file with backup servers is refused.", 0)
	back.Gauge("current_queue", "Clients being held.", float64(stats.Held))
	back.Counter("connection_errors_total", "Clients answered -MASTERDOWN.", stats.Refused)
	back.Counter("client_aborts_total", "Clients that left while a request of theirs was held.", stats.Abandoned)
	back.Counter("server_aborts_total", "Clients closed because their server went.", stats.Dropped)

	for i, server := range f.config.Backend.Servers {
		one, counts := w.Under("server_").With("proxy", f.config.Backend.Name).With("server", server.Name), stats.Servers[server.Name]
		collectStatus(one, serversUp[i].up, "UP", "DOWN", "MAINT", "DRAIN", "NOLB")
		collectLinks(one, counts, serversUp[i])
		one.Counter("connection_errors_total", "Failed attempts to connect a client.", counts.DialFailures)
		// HAProxy counts only the failures of a server that was up, not each of an outage.
		one.Counter("check_failures_total", "Times that it stopped answering.", node(r.Snapshot, server.Address).Flaps)
		one.Gauge("check_last_change_seconds", "Time since it came into use, or went out of it.", time.Since(serversUp[i].changedAt).Seconds())
	}
}

func collectStatus(w scrape.Writer, up bool, states ...string) {
	for _, state := range states {
		w.With("state", state).Flag("status", "1 for the current state.", state == "UP" && up || state == "DOWN" && !up)
	}
}

func collectSessions(w scrape.Writer, s proxy.ServerStats) {
	w.Gauge("current_sessions", "Connections now.", float64(s.Open))
	w.Gauge("max_sessions", "The most connections that there have been.", float64(s.Peak))
	w.Counter("sessions_total", "Connections made.", s.Links)
	w.Counter("bytes_in_total", "Bytes of requests.", s.RequestBytes)
	w.Counter("bytes_out_total", "Bytes of replies.", s.ReplyBytes)
}

func collectLinks(w scrape.Writer, s proxy.ServerStats, u upness) {
	collectSessions(w, s)
	w.Counter("connection_attempts_total", "Attempts to connect a client.", s.Dials)
	w.Counter("retry_warnings_total", "Attempts that failed and were left to be tried again.", s.DialFailures)
	w.Counter("check_up_down_total", "Times that it went out of use.", u.falls)
	w.Seconds("downtime_seconds_total", "Time out of use.", u.totalDowntime(time.Now()))
}
