package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// HAProxyOptions configures StartHAProxy.
type HAProxyOptions struct {
	Target string // the address to relay to
	// Backend holds further lines of the proxy's section, such as "option splice-auto".
	Backend []string
	// Sections holds further whole sections of the config.
	Sections string
	CPUs     []int
}

// HAProxy is a running HAProxy in TCP mode, the peer that baton is measured against.
type HAProxy struct {
	*Process
	Addr string
}

// StartHAProxy starts the program that HAPROXY names, else the one on PATH, else
// the one in .tools, and waits until it accepts connections. With no Target,
// Backend must name the servers.
func StartHAProxy(t TB, options HAProxyOptions) *HAProxy {
	t.Helper()
	addr := FreeAddr(t)
	backend := strings.Join(options.Backend, "\n  ")
	if options.Target != "" {
		backend += "\n  server redis " + options.Target
	}
	// maxconn and the timeouts are those of Argo CD's manifests.
	config := WriteFile(t, "haproxy.cfg", fmt.Sprintf(`global
  maxconn 4096
defaults
  mode tcp
  timeout connect 4s
  timeout client 6m
  timeout server 6m
listen redis
  bind %s
  %s
%s
`, addr, backend, options.Sections))

	p := Start(t, Command{Path: haproxyProgram(t), Args: []string{"-db", "-f", config}, CPUs: options.CPUs})
	p.waitUntil(func() error {
		conn, err := TryDial(t, addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return &HAProxy{Process: p, Addr: addr}
}

// HAProxyVersion returns the version of the program that StartHAProxy runs.
func HAProxyVersion(t TB) string {
	t.Helper()
	p := Start(t, Command{Path: haproxyProgram(t), Args: []string{"-v"}})
	p.Wait()
	var product, version string
	if _, err := fmt.Sscanf(p.Log(), "%s version %s", &product, &version); err != nil {
		t.Fatalf("haproxy -v printed no version: %q", p.Log())
	}
	return version
}

func haproxyProgram(t TB) string {
	t.Helper()
	if path := os.Getenv("HAPROXY"); path != "" {
		return path
	}
	if path, err := exec.LookPath("haproxy"); err == nil {
		return path
	}
	return installedProgram(t, "haproxy", "haproxy")
}
