package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/baton/baton/health"
	"github.com/baton/baton/internal/config"
	"github.com/baton/baton/internal/haproxystats"
	"github.com/baton/baton/metrics"
)

const (
	httpTimeout = 10 * time.Second
	// httpIdle outlasts the usual scrape intervals.
	httpIdle       = 2 * time.Minute
	maxHeaderBytes = 16 << 10
	maxScrapes     = 8
)

// site is one HTTP listener.
type site struct {
	config.Site
	listener net.Listener
	mux      *http.ServeMux
}

func (a *app) openSites(ctx context.Context) error {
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

	for _, settings := range a.settings.Sites {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", settings.Address)
		if err != nil {
			return bindError(settings.Flag, err)
		}
		s := site{settings, admitting{listener, settings.Admits}, http.NewServeMux()}
		if s.Health {
			health.Register(s.mux, a.report)
		}
		if s.Metrics {
			s.mux.Handle("GET /metrics", scrape)
		}
		if s.Stats {
			s.mux.Handle("GET /stats", health.StatsHandler(a.report))
		}
		a.sites = append(a.sites, s)
	}
	return nil
}

func bindError(flag string, err error) error {
	remedy := "choose an address of this host that this user may bind, and check the open-files limit"
	failed := new(net.OpError)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		remedy = "stop what holds the port, or choose another"
	case errors.As(err, &failed) && failed.Net == "unix":
		remedy = "choose a free path, in a directory that exists and that this user may write to"
	}
	return fmt.Errorf("--%s: %w; %s", flag, err, remedy)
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
	case s.Health && (path == "/healthz" || path == "/readyz" || path == "/status"), s.Metrics && path == "/metrics":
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

func (s site) serve(ctx context.Context, log *zap.Logger, connections int) {
	// The server retries a failed accept by itself, with a pause, and says so each time.
	noise, _ := zap.NewStdLogAt(log, zap.DebugLevel)
	server := &http.Server{
		Handler: s, ErrorLog: noise, MaxHeaderBytes: maxHeaderBytes, ConnState: (&visitors{limit: connections}).note,
		ReadHeaderTimeout: httpTimeout / 2, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, IdleTimeout: httpIdle,
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(s.listener); ctx.Err() == nil {
			log.Error("an HTTP port has stopped", zap.Error(err), zap.String("remedy", "restart baton"))
		}
	})
	<-ctx.Done()
	_ = server.Close()
	serving.Wait()
}
