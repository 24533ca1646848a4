package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

// withAndWithoutMinReplicas runs a test with Argo CD's settings, and again where a deposed master goes on taking writes.
func withAndWithoutMinReplicas(t *testing.T, test func(*testing.T, testbed.ClusterOptions)) {
	for _, replicas := range []string{"1", "0"} {
		t.Run("min-replicas-to-write "+replicas, func(t *testing.T) {
			options := argoCD("")
			options.ArgoCD = replicas == "1"
			test(t, options)
		})
	}
}

// expectKeptOrClosed takes the reply to a SET of key.
func expectKeptOrClosed(t *testing.T, c *testbed.Conn, master *testbed.Conn, key string) {
	t.Helper()
	if reply, err := c.Receive(); err == nil && (reply.Text != "OK" || master.Must("EXISTS", key).Text != "1") {
		t.Errorf("SET %s got %s, and the new master has %s", key, reply, master.Must("GET", key))
	}
}

// waitLasting lets a fault last. Its length is what is being tested.
func waitLasting(t *testing.T, since time.Time, length time.Duration) {
	until(t, fmt.Sprint(length, " have passed"), func() bool { return time.Since(since) > length })
}

func TestABatonThatSleepsThroughAFailoverSendsNothingToTheOldMaster(t *testing.T) {
	t.Parallel()
	withAndWithoutMinReplicas(t, func(t *testing.T, options testbed.ClusterOptions) {
		cluster, b := start(t, options)
		var clients []*testbed.Conn
		for range 50 {
			clients = append(clients, client(t, b, "AUTH "+password))
		}
		b.Freeze()
		master := cluster.Failover()
		for i, c := range clients {
			send(t, c, fmt.Sprint("SET k", i, " v"))
		}
		waitLasting(t, time.Now(), 3*time.Second)
		b.Thaw()
		for _, c := range clients {
			expectReply(t, c, "OK")
		}
		expect(t, master.Dial(), "DBSIZE", "50")
	})
}

func TestAWriteThatRunsWhenAStalledBatonsFenceEndsIsNeverAcknowledged(t *testing.T) {
	calm(t)
	withAndWithoutMinReplicas(t, func(t *testing.T, options testbed.ClusterOptions) {
		cluster := testbed.StartCluster(t, options)
		// A demotion would end the fence before the stall began.
		settings := cluster.BatonOptions()
		settings.Plain, settings.Env = true, append(settings.Env, "BATON_DEMOTE=false")
		b, old := ready(testbed.StartBaton(t, settings)), cluster.Nodes[0]
		waitMetric(t, b, 3, "baton_sentinel_subscribed")
		c, direct := client(t, b, "AUTH "+password), old.Dial()
		check(t, c.SendRaw("XREAD BLOCK 450 STREAMS s $\r\nSET k v\r\n"))
		waitBlocked(t, old, 1)
		cluster.StartFailover()
		// By the third pause, baton has seen that the candidate has everything, and lets replies pass.
		renewed := regexp.MustCompile(`client\|pause:calls=([3-9]|\d\d)`)
		for began := time.Now(); !renewed.MatchString(direct.Must("INFO", "commandstats").Text); {
			if time.Since(began) > patience {
				t.Fatal("no fence went up")
			}
		}
		b.Freeze()
		master := cluster.WaitNewMaster(old)
		until(t, "the SET has been answered", func() bool { return old.Info("cmdstat_set") != "" })
		ran := old.Info("db0") != ""
		b.Thaw()
		if _, err := c.Receive(); err == nil {
			expectKeptOrClosed(t, c, master.Dial(), "k")
		}
		waitMetric(t, b, 1, "baton_failovers_total")
		if ran && master.Info("db0") == "" && status(t, b).Failovers[0].Lossless {
			t.Error("a failover that left a write behind is called lossless")
		}
	})
}

func TestAStallWithNoFailoverCostsOnlyTheStall(t *testing.T) {
	cluster, b := start(t, testbed.ClusterOptions{DownAfter: patience}, "--max-connections=100")
	waitMetric(t, b, 3, "baton_sentinel_subscribed")
	subscriber, blocked, transaction, leaving := client(t, b, "SUBSCRIBE news"), client(t, b), client(t, b, "MULTI"), client(t, b)
	send(t, blocked, "BLPOP queue 0")
	waitBlocked(t, cluster.Nodes[0], 1)
	stalls := b.Metric("baton_stalls_total")
	b.Freeze()
	direct := cluster.Nodes[0].Dial()
	direct.Must("PUBLISH", "news", "hi")
	direct.Must("LPUSH", "queue", "job")
	send(t, transaction, "EXEC")
	send(t, leaving, "INCR n")
	check(t, leaving.CloseWrite())
	// Longer than a poll's deadline, and than an answer's life.
	waitLasting(t, time.Now(), 4*time.Second)
	b.Thaw()
	expectReply(t, subscriber, "[message news hi]")
	expectReply(t, blocked, "[queue job]")
	expectReply(t, transaction, "[]")
	expectReply(t, leaving, "1")
	until(t, "the stall is counted", func() bool { return b.Metric("baton_stalls_total") > stalls })
	if log := b.Log(); strings.Count(log, "\n") != 2 || b.Metric("baton_holds_total") != 0 {
		t.Errorf("want no hold, and only the lines started and serving:\n%s", log)
	}
}

func TestClientsAreServedWithEverySentinelFrozenAlsoAfterAStall(t *testing.T) {
	cluster, b := start(t, testbed.ClusterOptions{DownAfter: patience})
	c := client(t, b)
	for _, s := range cluster.Sentinels {
		s.Freeze()
	}
	expect(t, c, "INCR n", "1")
	b.Freeze()
	waitLasting(t, time.Now(), 200*time.Millisecond)
	b.Thaw()
	expect(t, c, "INCR n", "2")
	waitState(t, b, "degraded")
	expect(t, b.Dial(), "INCR n", "3")
}

// stalledCandidate starts a failover whose order to promote lies in a frozen replica's socket.
func stalledCandidate(t *testing.T, options testbed.ClusterOptions, args ...string) (*testbed.Cluster, *testbed.Baton, *testbed.Conn) {
	options.Nodes, options.FailoverTimeout = 2, 3*time.Minute
	cluster, b := start(t, options, args...)
	waitMetric(t, b, 3, "baton_sentinel_subscribed")
	c := client(t, b, "AUTH "+password)
	cluster.Nodes[1].Freeze()
	cluster.StartFailover()
	waitState(t, b, "holding")
	return cluster, b, c
}

func TestAStalledCandidateIsWaitedFor(t *testing.T) {
	t.Parallel()
	withAndWithoutMinReplicas(t, func(t *testing.T, options testbed.ClusterOptions) {
		cluster, _, c := stalledCandidate(t, options)
		send(t, c, "SET k v")
		waitLasting(t, time.Now(), 12*time.Second)
		if stat := cluster.Nodes[0].Info("cmdstat_set"); stat != "" {
			t.Errorf("the old master was reopened: %s", stat)
		}
		// The new master will have no other replica, and is not to refuse the write for that.
		cluster.Nodes[1].Thaw()
		until(t, "the candidate is promoted", func() bool { return cluster.Nodes[1].Info("role") == "master" })
		cluster.Nodes[1].Dial().Must(words("CONFIG SET min-replicas-to-write 0")...)
		expectReply(t, c, "OK")
		expect(t, cluster.Nodes[1].Dial(), "GET k", "v")
	})
}

func TestAtTheHoldTimeoutClientsReturnToTheOldMasterAndTheRiskIsSaid(t *testing.T) {
	options := argoCD("")
	options.ArgoCD = false
	cluster, b, c := stalledCandidate(t, options, "--hold-timeout=5s")
	expect(t, c, "SET k v", "OK")
	expectOn(t, c, cluster.Nodes[0])
	b.WaitLog("still waits to promote " + cluster.Nodes[1].Addr)
}

func TestAMasterThatRestartsEmptyIsSaidToHaveLostTheData(t *testing.T) {
	cluster, b := start(t, single())
	node := cluster.Nodes[0]
	// Redis closes a connection on purpose only after baton has polled the node again.
	write := func() {
		c := client(t, b, "SET k v")
		node.Dial().Must("CLIENT", "KILL", "ID", c.Must("CLIENT", "ID").Text)
		expectClosed(t, c, "CLIENT KILL")
	}
	write()
	node.Dial().Must("SAVE")
	node.Restart()
	waitMetric(t, b, 1, "baton_master_restarts_total")
	if problems := fmt.Sprint(status(t, b).Problems); strings.Contains(problems, "data") {
		t.Errorf("a master that kept its data: %s", problems)
	}

	write()
	node.Kill()
	check(t, os.Remove(filepath.Join(filepath.Dir(node.ConfigPath), "dump.rdb")))
	node.Restart()
	b.WaitLog("the data is gone")
	until(t, "it is a problem", func() bool { return strings.Contains(fmt.Sprint(status(t, b).Problems), "the data is gone") })
}
