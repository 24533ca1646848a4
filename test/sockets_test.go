package test

import (
	"bufio"
	"crypto/tls"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

// socketPath is short, whatever the test's name, since Linux allows 107 bytes.
func socketPath(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "baton")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "redis.sock")
}

func dialSocket(t *testing.T, path string) net.Conn {
	t.Helper()
	c, err := net.Dial("unix", path)
	check(t, err)
	t.Cleanup(func() { c.Close() })
	check(t, c.SetDeadline(time.Now().Add(patience)))
	return c
}

// replyLine returns the first line of the answer to an inline command, or nothing if the connection is closed.
func replyLine(t *testing.T, c net.Conn, command string) string {
	t.Helper()
	check(t, c.SetDeadline(time.Now().Add(patience)))
	_, _ = io.WriteString(c, command+"\r\n")
	line, err := bufio.NewReader(c).ReadString('\n')
	if os.IsTimeout(err) {
		t.Fatalf("%s: %v", command, err)
	}
	return strings.TrimSpace(line)
}

func expectLine(t *testing.T, c net.Conn, command, want string) {
	t.Helper()
	if got := replyLine(t, c, command); !strings.HasPrefix(got, want) {
		t.Fatalf("%s: got %q, want %q", command, got, want)
	}
}

func TestUnixSocketsServeThroughAFailoverAndARestart(t *testing.T) {
	master, replica := socketPath(t), socketPath(t)
	// --allow is for addresses, and these clients have none.
	cluster, b := start(t, testbed.ClusterOptions{DownAfter: patience},
		"--listen", "unix:"+master, "--replica-listen", "unix:"+replica, "--socket-mode", "662", "--allow", "127.9.9.9")
	for _, path := range []string{master, replica} {
		if info, err := os.Stat(path); err != nil || info.Mode() != fs.ModeSocket|0o662 {
			t.Fatalf("%s: %v, %v", path, info, err)
		}
	}
	writer := dialSocket(t, master)
	expectLine(t, writer, "SELECT 3", "+OK")
	expectLine(t, dialSocket(t, replica), "SET k v", "-READONLY")

	promoted := cluster.Failover()
	waitMaster(t, b, promoted)
	expectLine(t, writer, "SET k v", "+OK")
	admin := promoted.Dial()
	admin.Must("SELECT", "3")
	expect(t, admin, "GET k", "v")

	b.Restart() // by SIGKILL, which leaves the files
	expectLine(t, dialSocket(t, master), "PING", "+PONG")
}

func TestAPathThatIsNotAStaleSocketIsLeftAlone(t *testing.T) {
	t.Parallel()
	live, file, link, absent := socketPath(t), socketPath(t), socketPath(t), filepath.Join(socketPath(t), "below")
	listener, err := net.Listen("unix", live)
	check(t, err)
	defer listener.Close()
	check(t, os.WriteFile(file, []byte("data"), 0o600))
	check(t, os.Symlink(live, link))
	for path, want := range map[string]string{live: "already in use", file: "not a socket", link: "not a socket", absent: "a directory that exists"} {
		before, _ := os.Lstat(path)
		code, output := testbed.RunBaton(t, testbed.BatonOptions{
			Args: []string{"--sentinel", testbed.FreeAddr(t), "--listen", "unix:" + path, "--health-listen=off", "--metrics-listen=off"},
		})
		if after, _ := os.Lstat(path); code != 1 || before != nil && !os.SameFile(before, after) {
			t.Errorf("%s: exit %d, and the file is %v", want, code, after)
		}
		contains(t, output, "--listen", path, want)
	}
}

func TestAUnixClientThatSendsAndClosesIsStillHeard(t *testing.T) {
	path := socketPath(t)
	cluster, b := start(t, single(), "--listen", "unix:"+path)
	node := cluster.Nodes[0]
	c := dialSocket(t, path)
	expectLine(t, c, "PING", "+PONG")
	// So the request and the close arrive together.
	b.Freeze()
	_, err := io.WriteString(c, testbed.Encode("SET", "k", pattern(100<<10)))
	check(t, err)
	c.Close()
	b.Thaw()
	admin := node.Dial()
	until(t, "Redis has the value", func() bool { return admin.Must("STRLEN", "k").Text == "102400" })
	waitMetric(t, b, 0, "baton_connections")

	blocked := dialSocket(t, path)
	_, err = io.WriteString(blocked, "BLPOP list 0\r\n")
	check(t, err)
	waitBlocked(t, node, 1)
	blocked.Close()
	waitBlocked(t, node, 0)
	waitMetric(t, b, 0, "baton_connections")
}

func TestAUnixSocketTerminatesTLS(t *testing.T) {
	authority, path := testbed.NewAuthority(t), socketPath(t)
	start(t, single(), "--listen", "unix:"+path, "--tls-cert-file", authority.Issue(t, time.Hour, "proxy.baton.test").Bundle)
	expectLine(t, tls.Client(dialSocket(t, path), authority.Trusting("proxy.baton.test")), "PING", "+PONG")
}
