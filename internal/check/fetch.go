package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/baton/baton/health"
	"github.com/baton/baton/internal/config"
)

const (
	fetchTimeout = 3 * time.Second
	// maxAnswer has room for 100,000 clients.
	maxAnswer = 64 << 20
)

// FetchStatus asks a running baton.
func FetchStatus(ctx context.Context, site config.Site) (*health.Status, error) {
	return fetch(ctx, site, "/status", func(s *health.Status) bool { return s.State != "" })
}

// fetch asks the baton whose health port is site, as the first of its users if it has any.
func fetch[T health.Status | Clients | Process](ctx context.Context, site config.Site, path string, isBatons func(*T) bool) (*T, error) {
	address := site.Address
	if host, port, _ := net.SplitHostPort(address); host == "" || net.ParseIP(host).IsUnspecified() {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return nil, err
	}
	if len(site.Users) > 0 {
		request.SetBasicAuth(site.Users[0].Name, site.Users[0].Password)
	}
	if path != "/status" {
		request.Host = "localhost" // a name could be a web page's, which has been pointed at this host
	}
	// A transport of its own, because a pod's HTTP_PROXY is not for this.
	client := http.Client{Timeout: fetchTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w; check that baton is running, and give its --health-listen", err)
	}
	defer response.Body.Close()
	answer := new(T)
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return nil, fmt.Errorf("%s wants the password of its stats page; give the haproxy.cfg that it runs with to -f", address)
	case response.StatusCode == http.StatusForbidden:
		return nil, fmt.Errorf("%s tells this only to its own host; run the command there, as with kubectl exec", address)
	case response.StatusCode == http.StatusServiceUnavailable && path == "/clients":
		return nil, errors.New("baton is not relaying just now, as in a reload; try again")
	case json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(answer) != nil || !isBatons(answer):
		return nil, fmt.Errorf("what answers at %s is not baton's health port, or that baton is too old for this command; give its --health-listen", address)
	}
	return answer, nil
}
