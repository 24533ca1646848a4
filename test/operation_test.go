package test

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baton/baton/test/testbed"
)

func TestDrainClosesConnectionsAsTheyComeToRest(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGUSR1} {
		t.Run(signal.String(), func(t *testing.T) {
			cluster, b := start(t, single(), "--drain-timeout=5m")
			idle, subscriber, reader, transaction := client(t, b), client(t, b, "SUBSCRIBE news"), client(t, b), client(t, b, "MULTI", "INCR n")
			value := pattern(8 << 20)
			send(t, reader, "BLPOP queue 0")
			waitBlocked(t, cluster.Nodes[0], 1)
			cluster.Nodes[0].Dial().Must("LPUSH", "queue", value)
			b.Signal(signal)
			waitUnready(t, b, "draining")
			expectClosed(t, idle, "idle")
			expectClosed(t, subscriber, "subscriber")
			expect(t, transaction, "EXEC", "[1]")
			expectClosed(t, transaction, "after EXEC")
			expectReply(t, reader, "[queue "+value+"]")
			if code := b.Wait(); code != 0 {
				t.Errorf("exit %d", code)
			}
		})
	}
}

func TestDrainTimeoutEndsTheWait(t *testing.T) {
	_, b := start(t, single(), "--drain-timeout=500ms")
	c, began := client(t, b, "MULTI"), time.Now()
	if code := b.Stop(); code != 0 {
		t.Errorf("exit %d", code)
	}
	const byDefault = 25 * time.Second
	if took := time.Since(began); took < 500*time.Millisecond || took >= byDefault {
		t.Errorf("the drain took %v, so the timeout given did not end it", took)
	}
	expectClosed(t, c, "after the timeout")
}

// The failover's line waits for the last connection to move, which here is one that does not read its reply.
func TestAStopJustAfterAFailoverStillLogsIt(t *testing.T) {
	cluster, b := start(t, testbed.ClusterOptions{}, "--drain-timeout=100ms")
	slow := client(t, b, "SETRANGE huge 50000000 x")
	send(t, slow, "GET huge")
	_, err := io.ReadFull(slow, make([]byte, 1))
	check(t, err)
	old := cluster.Master()
	cluster.StartFailover()
	until(t, "baton serves another master", func() bool {
		master := b.Status().Master
		return master != "" && master != old.Addr && client(t, b).Must("PING").Text == "PONG"
	})
	b.Stop()
	beforeTheEnd, _, _ := strings.Cut(b.Log(), `"msg":"stopped"`)
	contains(t, beforeTheEnd, `"msg":"failover"`)
}

func TestWhenFullItAnswersAsRedisDoes(t *testing.T) {
	_, b := start(t, single(), "--max-connections=2")
	first, second := client(t, b), client(t, b)
	expectReply(t, b.Dial(), "ERR max number of clients reached")
	check(t, first.Close())
	waitMetric(t, b, 1, "baton_connections")
	expect(t, b.Dial(), "PING", "PONG")
	expect(t, second, "PING", "PONG")
}

func TestTheConnectionLimitFitsTheOpenFilesLimit(t *testing.T) {
	t.Parallel()
	options := testbed.StartCluster(t, single()).BatonOptions()
	options.OpenFiles = 256
	b := ready(testbed.StartBaton(t, options))
	b.WaitLog("--max-connections is lowered")
	before, limit := b.Descriptors(), int(b.Metric("baton_connections_limit"))
	for range limit {
		client(t, b)
	}
	expectReply(t, b.Dial(), "ERR max number of clients")
	// An HTTP connection or two may come and go.
	if each := float64(b.Descriptors()-before) / float64(limit); each > 2.05 || limit < 80 {
		t.Errorf("%v descriptors for each of %d connections", each, limit)
	}
}

func TestRunningOutOfDescriptorsNeitherSpinsNorEnds(t *testing.T) {
	_, b := start(t, single())
	served := client(t, b)
	var original unix.Rlimit
	check(t, unix.Prlimit(b.Pid(), unix.RLIMIT_NOFILE, nil, &original))
	check(t, unix.Prlimit(b.Pid(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: original.Max}, nil))
	began := time.Now()
	late := b.Dial()
	send(t, late, "PING")
	b.WaitLog("too many open files")
	// No pipe can be made either, so this is copied.
	value := pattern(4 << 20)
	if served.Must("ECHO", value).Text != value {
		t.Error("the value changed")
	}
	check(t, unix.Prlimit(b.Pid(), unix.RLIMIT_NOFILE, &original, nil))
	expectReply(t, late, "PONG")
	if failures := b.Metric("baton_accept_failures_total"); failures > 2+10*time.Since(began).Seconds() {
		t.Errorf("%v failed accepts", failures)
	}
	expectNone(t, b, "baton_bytes_total", "path", "spliced")
}

func TestIdleTimeoutSparesSubscribersAndBlockedClients(t *testing.T) {
	cluster, b := start(t, single(), "--idle-timeout=1s")
	subscriber, blocked := client(t, b, "SUBSCRIBE news"), b.Dial()
	send(t, blocked, "BLPOP queue 0")
	waitBlocked(t, cluster.Nodes[0], 1)
	for range 2 {
		expectClosed(t, client(t, b), "idle")
	}
	direct := cluster.Nodes[0].Dial()
	expect(t, direct, "PUBLISH news hi", "1")
	expect(t, direct, "LPUSH queue job", "1")
	expectReply(t, subscriber, "[message news hi]")
	expectReply(t, blocked, "[queue job]")
}

func TestBothLegsHaveKeepalive(t *testing.T) {
	_, b := start(t, single())
	c := client(t, b)
	_, link, _ := strings.Cut(strings.Fields(c.Must("CLIENT", "INFO").Text)[1], "addr=")
	hexPort := func(address string) string {
		port, _ := strconv.Atoi(portOf(address))
		return fmt.Sprintf(":%04X", port)
	}
	for _, leg := range [][2]string{{b.Addr, c.LocalAddr().String()}, {link, ""}} {
		until(t, "the socket at "+leg[0]+" has a keepalive timer", func() bool {
			table, err := os.ReadFile("/proc/net/tcp")
			check(t, err)
			for line := range strings.Lines(string(table)) {
				f := strings.Fields(line)
				if strings.HasSuffix(f[1], hexPort(leg[0])) && (leg[1] == "" || strings.HasSuffix(f[2], hexPort(leg[1]))) && strings.HasPrefix(f[5], "02:") {
					return true
				}
			}
			return false
		})
	}
}

func TestChurnLeavesNothingBehind(t *testing.T) {
	cluster, b := start(t, single())
	waitMetric(t, b, 1, "baton_sentinel_subscribed")
	goroutines, descriptors := b.Metric("go_goroutines"), b.Descriptors()
	request := testbed.Encode("SET", "k", pattern(1<<20))
	for round := range 200 {
		c := client(t, b)
		check(t, c.SendRaw([]string{"GET k\r\n", request, request[:len(request)/2], "SUBSCRIBE c\r\n"}[round%4]))
		check(t, c.SetLinger(round%3-1))
		check(t, c.Close())
		if round%50 == 0 {
			cluster.Nodes[0].Restart()
			cluster.Sentinels[0].Restart()
			until(t, "the restart is seen", func() bool { return b.Metric("baton_master_restarts_total") == float64(1+round/50) })
		}
	}
	waitMetric(t, b, 0, "baton_connections")
	until(t, "goroutines and descriptors are as they were", func() bool {
		return b.Metric("go_goroutines") <= goroutines+1 && b.Descriptors() <= descriptors+1
	})
}
