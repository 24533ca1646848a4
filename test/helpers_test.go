// Package test holds black-box tests of the built binary against real Redis and Sentinel.
package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton/health"
	"github.com/baton/baton/test/testbed"
)

// patience is for anything that should happen soon. It only ends a failing test.
const patience = 45 * time.Second

// single is a group that never fails over, for tests of everything else.
func single() testbed.ClusterOptions {
	return testbed.ClusterOptions{Nodes: 1, Sentinels: 1, DownAfter: time.Minute}
}

// start runs the test in parallel, with a cluster and a ready baton.
func start(t *testing.T, options testbed.ClusterOptions, args ...string) (*testbed.Cluster, *testbed.Baton) {
	t.Helper()
	t.Parallel()
	cluster := testbed.StartCluster(t, options)
	return cluster, ready(cluster.StartBaton(args...))
}

func ready(b *testbed.Baton) *testbed.Baton {
	b.WaitReady()
	return b
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	testbed.Eventually(t, patience, func() error {
		if !holds() {
			return errors.New("still waiting until " + what)
		}
		return nil
	})
}

func waitMetric(t *testing.T, b *testbed.Baton, want float64, name string, labels ...string) {
	t.Helper()
	testbed.Eventually(t, patience, func() error {
		if got, found := b.LookupMetric(name, labels...); !found || got != want {
			return fmt.Errorf("%s%q is %v, want %v", name, labels, got, want)
		}
		return nil
	})
}

// expectNone checks that a counter has not moved. It cannot wait, so first wait for what might have moved it.
func expectNone(t *testing.T, b *testbed.Baton, name string, labels ...string) {
	t.Helper()
	if got := b.Metric(name, labels...); got != 0 {
		t.Errorf("%s%q is %v, want 0", name, labels, got)
	}
}

func status(t *testing.T, b *testbed.Baton) health.Status {
	t.Helper()
	var s health.Status
	if err := json.Unmarshal([]byte(b.Status().Body), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func waitState(t *testing.T, b *testbed.Baton, state string) {
	t.Helper()
	until(t, "baton is "+state, func() bool { return status(t, b).State == state })
}

func waitMaster(t *testing.T, b *testbed.Baton, master *testbed.Server) {
	t.Helper()
	until(t, "baton serves "+master.AnnouncedAddr(), func() bool { return b.Status().Master == master.AnnouncedAddr() })
}

func waitUnready(t *testing.T, b *testbed.Baton, reason string) {
	t.Helper()
	testbed.Eventually(t, patience, func() error {
		if code, body := b.Get("/readyz"); code != 503 || !strings.Contains(body, reason) {
			return fmt.Errorf("/readyz is %d %q, want 503 with %q", code, body, reason)
		}
		return nil
	})
}

// words splits a command that has no spaces in its arguments.
func words(command string) []string { return strings.Fields(command) }

// expect sends a command and checks how its reply begins.
func expect(t *testing.T, c *testbed.Conn, command, want string) {
	t.Helper()
	send(t, c, command)
	expectReply(t, c, want)
}

func send(t *testing.T, c *testbed.Conn, command string) {
	t.Helper()
	check(t, c.Send(words(command)...))
}

func expectReply(t *testing.T, c *testbed.Conn, want string) {
	t.Helper()
	if reply, err := c.Receive(); err != nil || !strings.HasPrefix(reply.String(), want) {
		t.Fatalf("got %.200s, %v; want %.200s", reply, err, want)
	}
}

func expectClosed(t *testing.T, c *testbed.Conn, what string) {
	t.Helper()
	if reply, err := c.Receive(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("%s: got %.200s, %v; want a closed connection", what, reply, err)
	}
}

// expectOn checks which process a connection leads to.
func expectOn(t *testing.T, c *testbed.Conn, server *testbed.Server) {
	t.Helper()
	if !strings.Contains(c.Must("INFO", "server").Text, "run_id:"+server.Info("run_id")) {
		t.Fatalf("the connection does not lead to %s", server.Addr)
	}
}

// client returns a connection that has been through to Redis.
func client(t *testing.T, b *testbed.Baton, commands ...string) *testbed.Conn {
	t.Helper()
	c := b.Dial()
	if len(commands) == 0 {
		c.Must("PING")
	}
	for _, command := range commands {
		c.Must(words(command)...)
	}
	return c
}

func waitBlocked(t *testing.T, server *testbed.Server, n int) {
	t.Helper()
	until(t, fmt.Sprint(n, " clients are blocked"), func() bool { return server.Info("blocked_clients") == fmt.Sprint(n) })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func ip(text string) netip.Addr { return netip.MustParseAddr(text) }

// nameSentinels gives each Sentinel a name in dns, and returns the list for --sentinel.
func nameSentinels(cluster *testbed.Cluster, dns *testbed.DNS) string {
	var names []string
	for i, s := range cluster.Sentinels {
		name := fmt.Sprintf("sentinel-%d.baton.test", i)
		dns.Set(name, ip(s.IP))
		names = append(names, name+":"+portOf(s.Addr))
	}
	for name, address := range cluster.Names() {
		dns.Set(name, ip(address))
	}
	return strings.Join(names, ",")
}

func startWith(t *testing.T, args ...string) *testbed.Baton {
	t.Helper()
	return testbed.StartBaton(t, testbed.BatonOptions{Args: args})
}

// pattern is n bytes that repeat only every 251, so that a slip of any power of two shows.
func pattern(n int) string {
	unit := make([]byte, 251)
	for i := range unit {
		unit[i] = byte(i)
	}
	return strings.Repeat(string(unit), n/len(unit)+1)[:n]
}

// probeLinks returns the ids of the links that poll a node and are at least that many seconds old.
// Sentinel's have names. The testbed's own may be among them, but does not come back unless it is used.
func probeLinks(admin *testbed.Conn, seconds int) (ids []string) {
	link := regexp.MustCompile(`(?m)^id=(\d+) .* name= age=(\d+) .* cmd=info `)
	for _, match := range link.FindAllStringSubmatch(admin.Must("CLIENT", "LIST").Text, -1) {
		if age, _ := strconv.Atoi(match[2]); age >= seconds {
			ids = append(ids, match[1])
		}
	}
	return ids
}

// dropProbe closes baton's own link to a node, so that it must log in again.
func dropProbe(t *testing.T, admin *testbed.Conn) {
	t.Helper()
	ids := probeLinks(admin, 0)
	if len(ids) == 0 {
		t.Fatal("baton has no link to drop")
	}
	for _, id := range ids {
		admin.Must("CLIENT", "KILL", "ID", id)
	}
}

// waitLoggedIn waits, after dropProbe, until a new link has lasted through some polls.
func waitLoggedIn(t *testing.T, admin *testbed.Conn) {
	t.Helper()
	until(t, "baton has logged in again", func() bool { return len(probeLinks(admin, 2)) > 0 })
}
