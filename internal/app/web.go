package app

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/baton/baton/health"
	"github.com/baton/baton/internal/config"
	"github.com/baton/baton/internal/haproxystats"
	"github.com/baton/baton/internal/netpoll"
	"github.com/baton/baton/internal/reload"
	"github.com/baton/baton/metrics"
)

const (
	httpTimeout = 10 * time.Second
	// httpIdle outlasts the usual scrape intervals.
	httpIdle       = 2 * time.Minute
	maxHeaderBytes = 16 << 10
	maxScrapes     = 8
	// lastRequests is how long a port that is closing waits for its visitors.
	lastRequests = 100 * time.Millisecond
)

// site is one HTTP listener.
type site struct {
	config.Site
	// fd is the listener. It stays open while nothing serves it.
	fd  int
	mux *http.ServeMux
}

func (a *app) openSites(listeners []reload.Listener) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(a.report), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if a.settings.HAProxyPath != "" {
		var frontends []*haproxystats.Frontend
		for _, p := range a.ports {
			frontends = append(frontends, p.haproxy)
		}
		registry.MustRegister(haproxystats.NewCollector(frontends, a.report))
	}
	// A compressor is a megabyte, which is more than it would save.
	scrape := promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: maxScrapes})

	for i, settings := range a.settings.Sites {
		s := site{settings, listeners[i].FD, http.NewServeMux()}
		if s.Health {
			health.Register(s.mux, a.report)
			s.mux.HandleFunc("GET /clients", onlyLocal(a.serveClients))
			s.mux.HandleFunc("GET /process", onlyLocal(a.serveProcess))
		}
		if s.Metrics {
			s.mux.Handle("GET /metrics", scrape)
		}
		a.addPage(s)
		a.sites = append(a.sites, s)
	}
}

func (s site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route, open := s.route(r.URL.Path)
	if route != r.URL.Path {
		r.URL.Path, r.URL.RawPath = route, ""
	}
	switch {
	case open || len(s.Users) == 0 || loggedIn(r, s.Users):
		s.mux.ServeHTTP(w, r)
	case route == "/readyz" && s.Health:
		// A probe needs only the code. The reason names nodes, as the page does.
		s.mux.ServeHTTP(codeOnly{w}, r)
	default:
		challenge(w, s.Realm)
	}
}

// route returns which of baton's own paths answers, and whether it does so without a password.
func (s site) route(path string) (route string, open bool) {
	switch {
	case slices.Contains(s.HealthPaths, path):
		return "/healthz", true
	case slices.Contains(s.MetricsPaths, path):
		return "/metrics", true
	case slices.Contains(s.StatsPaths, path):
		return "/stats", false
	case s.Health && slices.Contains([]string{"/healthz", "/readyz", "/status", "/clients", "/process"}, path), s.Metrics && path == "/metrics":
		return path, path == "/healthz"
	case slices.ContainsFunc(s.StatsPaths, func(uri string) bool { return leadsToStats(uri, path) }):
		return "/stats", false
	}
	return path, false
}

// leadsToStats takes a stats uri as a prefix, as HAProxy does. Its query is not asked for, since the
// page's own links replace it. A program that asks for CSV or JSON is better off with no answer than with HTML.
func leadsToStats(uri, path string) bool {
	if before, _, hasQuery := strings.Cut(uri, "?"); hasQuery {
		return path == before
	}
	return strings.HasPrefix(path, uri) && !strings.Contains(path, ";csv") && !strings.Contains(path, ";json")
}

// serveSites serves them until the function that it returns is called.
func (a *app) serveSites() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	for _, s := range a.sites {
		serving.Go(func() {
			if err := s.serve(ctx, a.log, a.budget.visitors); err != nil {
				a.log.Error("an HTTP port has stopped", zap.Error(err), zap.String("remedy", "restart baton"))
			}
		})
	}
	return func() {
		cancel()
		serving.Wait()
	}
}

// serve lets the requests that are under way finish when ctx ends.
func (s site) serve(ctx context.Context, log *zap.Logger, connections int) error {
	listener, err := netpoll.ToListener(s.fd)
	if err != nil {
		return err
	}
	// The server retries a failed accept by itself, with a pause, and says so each time.
	noise, _ := zap.NewStdLogAt(log, zap.DebugLevel)
	visiting := &visitors{limit: connections}
	server := &http.Server{
		Handler: s, ErrorLog: noise, MaxHeaderBytes: maxHeaderBytes, ConnState: visiting.note,
		ReadHeaderTimeout: httpTimeout / 2, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, IdleTimeout: httpIdle,
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	err = server.Serve(admitting{listener, s.Admits})
	if ctx.Err() == nil {
		return err
	}
	// Not Shutdown, which drops a request that arrives on a connection already accepted.
	server.SetKeepAlivesEnabled(false)
	for began := time.Now(); !visiting.none() && time.Since(began) < lastRequests; {
		time.Sleep(time.Millisecond)
	}
	return nil
}
