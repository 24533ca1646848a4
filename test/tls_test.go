package test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

const serviceName = "proxy.baton.test"

// trust is the flags that have baton speak TLS to both kinds of server.
func trust(authority, own *testbed.Certificate, serverName string) []string {
	var args []string
	for _, peer := range []string{"--redis-tls-", "--sentinel-tls-"} {
		args = append(args, peer+"ca-file", authority.File, peer+"cert-file", own.File, peer+"key-file", own.Bundle, peer+"server-name", serverName)
	}
	return args
}

func TestPlannedFailoverWithTLSOnBothLegsLosesNothing(t *testing.T) {
	calm(t)
	options := argoCD("")
	options.Authority = testbed.NewAuthority(t)
	own := options.Authority.Issue(t, time.Hour, serviceName)
	options.Certificate = own
	cluster := testbed.StartCluster(t, options)
	b := plainBaton(t, cluster, append(trust(options.Authority, own, serviceName), "--tls-cert-file", own.Bundle, "--tls-client-ca-file", options.Authority.File)...)
	goroutines, descriptors := b.Metric("go_goroutines"), b.Descriptors()
	writers := mixedWriters(b)
	for i := range writers {
		writers[i].TLS = options.Authority.Trusting(serviceName, own.Pair)
	}
	expectFlawless(t, handOver(t, cluster, writers))
	until(t, "the tunnels are gone", func() bool { return b.Metric("go_goroutines") <= goroutines+2 && b.Descriptors() <= descriptors+2 })
}

func TestTLSFaultsTowardsServersNameTheirCause(t *testing.T) {
	t.Parallel()
	authority, stranger := testbed.NewAuthority(t), testbed.NewAuthority(t)
	own, expired := authority.Issue(t, time.Hour, serviceName), authority.Issue(t, -time.Hour, serviceName)
	options := single()
	options.Authority, options.Certificate = authority, own
	secure, plain := testbed.StartCluster(t, options), testbed.StartCluster(t, single())
	waitUnready(t, secure.StartBaton(trust(stranger, own, serviceName)...), "unknown authority")
	waitUnready(t, secure.StartBaton(trust(authority, own, "other.baton.test")...), "wrong name: certificate is valid for "+serviceName)
	waitUnready(t, secure.StartBaton("--sentinel-tls-ca-file", authority.File), "wrong name")
	waitUnready(t, secure.StartBaton(), "TLS port")
	waitUnready(t, plain.StartBaton("--sentinel-tls"), "plain")
	secure.Nodes[0].Dial().Must("CONFIG", "SET", "tls-cert-file", expired.File, "tls-key-file", expired.Bundle)
	waitUnready(t, secure.StartBaton(trust(authority, own, serviceName)...), "has expired")
}

func TestTLSFaultsOfClientsNameTheirCauseAndStallNobody(t *testing.T) {
	authority, stranger := testbed.NewAuthority(t), testbed.NewAuthority(t)
	own := authority.Issue(t, time.Hour, serviceName)
	_, b := start(t, single(), "--tls-cert-file", own.Bundle, "--tls-client-ca-file", authority.File)
	var stalled *testbed.Conn
	for range 50 {
		stalled = b.Dial()
		check(t, stalled.SendRaw("\x16\x03"))
	}
	expect(t, b.Dial(), "PING", "ERR this port requires TLS")
	b.WaitLog("plain text")
	for said, c := range map[string]*testbed.Conn{
		"didn't provide a certificate": b.Dial().StartTLS(authority.Trusting(serviceName)),
		"has expired":                  b.Dial().StartTLS(authority.Trusting(serviceName, authority.Issue(t, -time.Hour, "client").Pair)),
		"it refuses baton":             b.Dial().StartTLS(stranger.Trusting(serviceName)),
	} {
		if reply, err := c.Do("PING"); err == nil {
			t.Errorf("%s: got %v", said, reply)
		}
		b.WaitLog(said)
	}
	good := b.Dial().StartTLS(authority.Trusting(serviceName, own.Pair))
	expect(t, good, "PING", "PONG")
	expectClosed(t, stalled, "a handshake past its deadline")
	waitMetric(t, b, 1, "baton_connections")
	if lines := strings.Count(b.Log(), "in time"); lines != 1 {
		t.Errorf("%d lines for the stalled clients", lines)
	}
	value := pattern(4 << 20)
	good.Must("SET", "k", value)
	send(t, good, "GET k")
	until(t, "the reply is under way", func() bool { return b.Metric("baton_bytes_total", "direction", "reply") > 1000 })
	b.Signal(syscall.SIGTERM)
	expectReply(t, good, value)
	if code := b.Wait(); code != 0 {
		t.Errorf("exit %d", code)
	}
}

func TestTLSClientsThatLeaveAreGone(t *testing.T) {
	authority := testbed.NewAuthority(t)
	cluster, b := start(t, single(), "--tls-cert-file", authority.Issue(t, time.Hour, serviceName).Bundle)
	dial := func() *testbed.Conn {
		c := b.Dial().StartTLS(authority.Trusting(serviceName))
		c.Must("PING")
		return c
	}
	waitMetric(t, b, 1, "baton_sentinel_subscribed")
	descriptors := b.Descriptors()
	for range 20 {
		dial().Must("QUIT") // and the socket stays open
	}
	waitMetric(t, b, 0, "baton_connections")
	if now := b.Descriptors(); now > descriptors+2 {
		t.Errorf("%d descriptors, after %d", now, descriptors)
	}

	leaving, staying := dial(), dial()
	cluster.Nodes[0].Kill()
	waitState(t, b, "holding")
	// More writes than the socket pair takes, so that the close is stuck behind them.
	for range 500 {
		send(t, leaving, "INCR n")
	}
	check(t, leaving.Close())
	cluster.Nodes[0].Restart()
	waitMetric(t, b, 1, "baton_connections")
	expect(t, staying, "GET n", "(nil)")
}

func TestACertificateThatRedisRefusesAfterRotationIsSaid(t *testing.T) {
	t.Parallel()
	options := single()
	options.Authority = testbed.NewAuthority(t)
	own := options.Authority.Issue(t, time.Hour, serviceName)
	options.Certificate = own
	file := newMount(t, own.PEM)
	b := ready(testbed.StartCluster(t, options).StartBaton(append(trust(options.Authority, own, serviceName), "--redis-tls-cert-file", file.path, "--redis-tls-key-file", file.path)...))
	old := client(t, b)
	file.swap(testbed.NewAuthority(t).Issue(t, time.Hour, serviceName).PEM)
	b.WaitLog("reloaded")
	// Redis's reset can overtake its alert.
	until(t, "the refusal is logged", func() bool {
		_, err := b.Dial().Do("PING")
		return err != nil && strings.Contains(b.Log(), "it refuses baton")
	})
	expect(t, old, "PING", "PONG")
}

// mount is a file that is replaced as the kubelet does it, by swapping a link to its folder.
type mount struct {
	t    *testing.T
	path string
}

func newMount(t *testing.T, content string) mount {
	m := mount{t, filepath.Join(t.TempDir(), "secret")}
	m.swap(content)
	check(t, os.Symlink("..data/secret", m.path))
	return m
}

func (m mount) swap(content string) {
	data := filepath.Join(filepath.Dir(m.path), "..data")
	check(m.t, os.Symlink(filepath.Dir(testbed.WriteFile(m.t, "secret", content)), data+"_tmp"))
	check(m.t, os.Rename(data+"_tmp", data))
}

func TestRotatingACertificateDropsNoClient(t *testing.T) {
	first, second := testbed.NewAuthority(t), testbed.NewAuthority(t)
	file := newMount(t, first.Issue(t, time.Hour, serviceName).PEM)
	_, b := start(t, single(), "--tls-cert-file", file.path)
	old := b.Dial().StartTLS(first.Trusting(serviceName))
	old.Must("PING")
	for said, content := range map[string]string{"PEM data": "half a fi", "expired on": second.Issue(t, -time.Hour, serviceName).PEM} {
		file.swap(content)
		b.WaitLog(said)
		b.Dial().StartTLS(first.Trusting(serviceName)).Must("PING")
	}
	file.swap(second.Issue(t, time.Hour, serviceName).PEM)
	b.WaitLog("reloaded")
	b.Dial().StartTLS(second.Trusting(serviceName)).Must("PING")
	old.Must("PING")
}

func TestRotatingThePasswordDropsNoClient(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"file first", "server first", "overlapping"} {
		t.Run(order, func(t *testing.T) {
			options, file := single(), newMount(t, password+"\n")
			options.Password = password
			cluster, b := start(t, options, "--password-file", file.path)
			c, subscriber, admin := login(b.Dial()), client(t, b, "AUTH "+password, "SUBSCRIBE news"), cluster.Nodes[0].Dial()
			switch order {
			case "file first":
				file.swap("")
				b.WaitLog("the old contents stay in force")
				file.swap("hunter3")
				b.WaitLog("reloaded")
				dropProbe(t, admin)
				until(t, "the new password has been tried", func() bool { return len(admin.Must("ACL", "LOG").Elems) > 0 })
				waitLoggedIn(t, admin)
				admin.Must(words("CONFIG SET requirepass hunter3")...)
				dropProbe(t, admin)
			case "server first":
				admin.Must(words("CONFIG SET requirepass hunter3")...)
				dropProbe(t, admin)
				b.WaitLog("wrong password")
				file.swap("hunter3")
			default:
				admin.Must(words("ACL SETUSER default >hunter3")...)
				file.swap("hunter3")
				b.WaitLog("reloaded")
				// One that starts meanwhile knows only the new password.
				ready(cluster.StartBaton("--password-file", file.path)).Kill()
				admin.Must("ACL", "SETUSER", "default", "<"+password)
				dropProbe(t, admin)
			}
			// Only the new password lets it in now.
			waitLoggedIn(t, admin)
			waitMetric(t, b, 1, "baton_node_up")
			expect(t, c, "PUBLISH news hi", "1")
			expectReply(t, subscriber, "[message news hi]")
			expect(t, b.Dial(), "AUTH hunter3", "OK")
			expectNone(t, b, "baton_holds_total")
			expectNoSecret(t, b, "hunter")
		})
	}
}
