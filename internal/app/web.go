package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/baton/baton/health"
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
	address  string
	listener net.Listener
	mux      *http.ServeMux
	// aliases leads from the paths that haproxy.cfg chose to baton's own.
	aliases map[string]string
}

// openSites binds the health and metrics ports, which may be the same one.
func (a *app) openSites(ctx context.Context) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(a.report), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	file := a.settings.HAProxy
	if a.settings.HAProxyPath != "" {
		var frontends []*haproxystats.Frontend
		for _, p := range a.ports {
			frontends = append(frontends, p.haproxy)
		}
		registry.MustRegister(haproxystats.NewCollector(frontends, a.report))
	}
	// A compressor is a megabyte, which is more than it would save.
	scrape := promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: maxScrapes})

	for _, address := range a.settings.HealthListen {
		s, err := a.siteAt(ctx, address)
		if err != nil {
			return bindError("health-listen", err)
		}
		health.Register(s.mux, a.report)
		for _, page := range file.Pages {
			s.aliases[page.HealthPath] = "/healthz"
		}
	}
	for _, address := range a.settings.MetricsListen {
		s, err := a.siteAt(ctx, address)
		if err != nil {
			return bindError("metrics-listen", err)
		}
		s.mux.Handle("GET /metrics", scrape)
		s.mux.Handle("GET /stats", health.StatsHandler(a.report))
		for _, page := range file.Pages {
			s.aliases[page.MetricsPath], s.aliases[page.StatsPath] = "/metrics", "/stats"
		}
	}
	return nil
}

func bindError(flag string, err error) error {
	remedy := "choose an address of this host that this user may bind, and check the open-files limit"
	if errors.Is(err, syscall.EADDRINUSE) {
		remedy = "stop what holds the port, or choose another"
	}
	return fmt.Errorf("--%s: %w; %s", flag, err, remedy)
}

func (a *app) siteAt(ctx context.Context, address string) (site, error) {
	if i := slices.IndexFunc(a.sites, func(s site) bool { return s.address == address }); i >= 0 {
		return a.sites[i], nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return site{}, err
	}
	s := site{address, listener, http.NewServeMux(), map[string]string{}}
	a.sites = append(a.sites, s)
	return s, nil
}

func (s site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if path, ok := s.aliases[r.URL.Path]; ok && r.URL.Path != "" {
		r.URL.Path, r.URL.RawPath = path, ""
	}
	s.mux.ServeHTTP(w, r)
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
