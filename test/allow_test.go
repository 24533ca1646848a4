package test

import (
	"net"
	"strings"
	"testing"

	"github.com/baton/baton/test/testbed"
)

// dialAs connects from another address of loopback.
func dialAs(t *testing.T, source, address string) net.Conn {
	t.Helper()
	c, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}, Timeout: patience}).Dial("tcp", address)
	check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func TestAllowClosesOthersBeforeRedisSeesThem(t *testing.T) {
	replicas := testbed.FreeAddr(t)
	cluster, b := start(t, single(), "--allow", "127.0.1.0/24, ::ffff:127.0.2.7", "--replica-listen", replicas, "--replica-fallback")
	for port, address := range map[string]string{"master": b.Addr, "replica": replicas} {
		for _, source := range []string{"127.0.0.1", "127.0.2.8"} {
			if got := replyLine(t, dialAs(t, source, address), "SET intruder 1"); got != "" {
				t.Errorf("%s got %q on the %s port", source, got, port)
			}
		}
		waitMetric(t, b, 2, "baton_connections_denied_total", "port", port)
		expectNone(t, b, "baton_connections_accepted_total", "port", port)
		expectLine(t, dialAs(t, "127.0.1.200", address), "PING", "+PONG")
		expectLine(t, dialAs(t, "127.0.2.7", address), "PING", "+PONG")
	}
	expect(t, cluster.Nodes[0].Dial(), "EXISTS intruder", "0")
	b.WaitLog("--allow")
	if log := b.Log(); strings.Count(log, "a client was denied") > 2 {
		t.Errorf("want one line a port:\n%s", log)
	}
}
