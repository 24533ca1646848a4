package test

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

func TestWritesReachTheNewMaster(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testbed.Cluster){
		"planned": func(c *testbed.Cluster) { c.StartFailover() },
		"killed":  func(c *testbed.Cluster) { c.Nodes[0].Kill() },
		"frozen with its Sentinel": func(c *testbed.Cluster) {
			c.Sentinels[0].Freeze()
			c.Nodes[0].Freeze()
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, b := start(t, testbed.ClusterOptions{ArgoCD: true})
			idle, owed, subscriber := client(t, b, "SELECT 2"), client(t, b), client(t, b, "SUBSCRIBE news")
			send(t, owed, "BLPOP queue 0")
			if name == "planned" {
				// A handover moves both as they are. These it cannot.
				send(t, owed, "SET behind 1")
				expect(t, subscriber, "SUBSCRIBE __redis__:invalidate", "[subscribe")
			}
			waitBlocked(t, cluster.Nodes[0], 1)

			fail(cluster)
			master := cluster.WaitNewMaster(cluster.Nodes[0])
			waitMaster(t, b, master)
			expect(t, b.Dial(), "SET fresh 1", "OK")
			expect(t, idle, "SET kept 1", "OK")
			direct := master.Dial()
			expect(t, direct, "GET fresh", "1")
			expect(t, direct, "SELECT 2", "OK")
			expect(t, direct, "GET kept", "1")
			expectClosed(t, owed, "owed a reply")
			expectClosed(t, subscriber, "subscriber")
			if blocked := master.Info("blocked_clients"); blocked != "0" {
				t.Errorf("BLPOP was sent again: %s blocked", blocked)
			}

			waitMetric(t, b, 1, "baton_failovers_total")
			f := status(t, b).Failovers[0]
			if f.From != cluster.Nodes[0].Addr || f.To != master.Addr || f.Moved != 1 || f.Closed != 2 || f.Why == "" || f.HoldSeconds <= 0 {
				t.Errorf("recorded %+v", f)
			}
			b.WaitLog(fmt.Sprintf(`"msg":"failover","from":%q,"to":%q`, f.From, f.To))
		})
	}
}

func TestClientsThatComeAtStartWaitAndNeverReachAReplica(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	master := cluster.Failover() // the old one still says master
	dns := testbed.StartDNS(t)
	dns.SetMode(testbed.DNSServFail)
	b := startWith(t, "--sentinel", nameSentinels(cluster, dns), "--dns-server", dns.Addr())
	var early []*testbed.Conn
	for range 20 {
		early = append(early, b.Dial())
		send(t, early[len(early)-1], "ROLE")
	}
	waitMetric(t, b, 20, "baton_connections_held")
	dns.SetMode(testbed.DNSAnswer)
	for _, c := range early {
		expectReply(t, c, "[master")
		expectOn(t, c, master)
	}
}

func TestNoConnectionStaysOnTheDemotedNodeEvenIfSentinelMayNotKill(t *testing.T) {
	cluster, b := start(t, testbed.ClusterOptions{RedisConfig: []string{"user default on nopass ~* &* +@all -client|kill"}, Nodes: 2})
	c := client(t, b)
	// Sentinel's own transaction would be refused whole, so the roles are swapped by hand.
	old, next := cluster.Nodes[0], cluster.Nodes[1]
	next.Dial().Must("REPLICAOF", "NO", "ONE")
	old.Dial().Must("REPLICAOF", next.IP, portOf(next.Addr))
	waitMaster(t, b, next)
	expectOn(t, c, next)
	b.WaitLog("says it is a replica")
	for _, s := range cluster.Sentinels {
		admin := s.Dial()
		admin.Must("SENTINEL", "REMOVE", cluster.Group)
		admin.Must("SENTINEL", "MONITOR", cluster.Group, next.IP, portOf(next.Addr), "2")
	}
	expectOn(t, c, next)
}

func TestOfTwoMastersOneIsUsedAndTheOtherReported(t *testing.T) {
	cluster, b := start(t, testbed.ClusterOptions{})
	cluster.Nodes[2].Dial().Must("REPLICAOF", "NO", "ONE")
	b.WaitLog(fmt.Sprintf("two masters: %s is used, and %s also", cluster.Nodes[0].Addr, cluster.Nodes[2].Addr))
	expectOn(t, b.Dial(), cluster.Nodes[0])
	waitMetric(t, b, 2, "baton_masters")
}

func TestRecoversWhenEveryPodIsReplacedAndEpochsReturnToZero(t *testing.T) {
	cluster, b := start(t, testbed.ClusterOptions{Nodes: 2})
	c, first := client(t, b), cluster.Nodes[0]
	second := cluster.Failover()
	waitMaster(t, b, second)
	waitMetric(t, b, 1, "baton_master_epoch")
	for _, s := range append(cluster.Sentinels, first, second) {
		s.Kill()
	}
	testbed.StartRedis(t, testbed.RedisOptions{Port: first.Port})
	for _, s := range cluster.Sentinels {
		config := testbed.WriteFile(t, "sentinel.conf", fmt.Sprintf("bind 127.0.0.1\nport %d\nsentinel monitor %s 127.0.0.1 %d 2\n", s.Port, cluster.Group, first.Port))
		testbed.Start(t, testbed.Command{Path: testbed.RedisProgram(t, "redis-server"), Args: []string{config, "--sentinel"}})
	}
	waitMaster(t, b, first)
	expect(t, c, "SET k v", "OK")
	waitMetric(t, b, 0, "baton_master_epoch")
}

func TestAStallDropsNothing(t *testing.T) {
	cluster, b := start(t, single())
	idle, busy, subscriber := client(t, b), client(t, b), client(t, b, "SUBSCRIBE news")
	cluster.Nodes[0].Freeze()
	send(t, busy, "INCR n")
	waitMetric(t, b, 0, "baton_node_up")
	cluster.Nodes[0].Thaw()
	waitMetric(t, b, 1, "baton_node_up")
	expectReply(t, busy, "1")
	expect(t, idle, "PUBLISH news hi", "1")
	expectReply(t, subscriber, "[message news hi]")
	expectNone(t, b, "baton_holds_total")
	waitMetric(t, b, 1, "baton_node_flaps_total")
}

func TestOnlyARedisReplyCountsAsHealthy(t *testing.T) {
	t.Parallel()
	options := single()
	options.Relays = true
	cluster := testbed.StartCluster(t, options)
	cluster.Nodes[0].Relay.Stall()
	b := cluster.StartBaton()
	waitUnready(t, b, "accepts the connection but does not answer")
	cluster.Nodes[0].Relay.Resume()
	expect(t, b.Dial(), "PING", "PONG")
}

func TestAFrozenSentinelIsNoticedAndTakenBack(t *testing.T) {
	cluster, b := start(t, single())
	waitMetric(t, b, 1, "baton_sentinel_subscribed")
	cluster.Sentinels[0].Freeze()
	waitMetric(t, b, 0, "baton_sentinel_up")
	waitMetric(t, b, 0, "baton_sentinel_subscribed")
	waitState(t, b, "degraded")
	expect(t, b.Dial(), "PING", "PONG")
	cluster.Sentinels[0].Thaw()
	waitMetric(t, b, 1, "baton_sentinel_subscribed")
	waitState(t, b, "serving")
}

func TestAfterTheHoldTimeoutClientsGetMasterdown(t *testing.T) {
	cluster, b := start(t, single(), "--hold-timeout=2s")
	waiting, idle := client(t, b), client(t, b)
	cluster.Nodes[0].Kill()
	until(t, "the master is missed", func() bool { return b.Status().Master == "" })
	reason := "MASTERDOWN master " + cluster.Nodes[0].Addr + " is gone: connection refused"
	expect(t, waiting, "PING", reason)
	expectClosed(t, waiting, "after the error")
	expectReply(t, b.Dial(), reason)
	waitUnready(t, b, "connection refused")
	if code, _ := b.Get("/healthz"); code != 200 {
		t.Errorf("/healthz is %d", code)
	}
	cluster.Nodes[0].Restart()
	b.WaitReady()
	expectOn(t, idle, cluster.Nodes[0])
}

func TestWorksOverIPv6AndBothFamiliesWithNoSetting(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{IPv6: true})
	dns := testbed.StartDNSAt(t, "[::1]:0")
	names := nameSentinels(cluster, dns)
	dns.Set("sentinel-0.baton.test", ip("::1"), ip("127.0.0.1")) // nothing listens on the second
	port := fmt.Sprint(testbed.FreePort(t))
	b := ready(startWith(t, "--sentinel", names, "--dns-server", dns.Addr(), "--listen", ":"+port))
	four, six := testbed.Dial(t, net.JoinHostPort("127.0.0.1", port)), testbed.Dial(t, net.JoinHostPort("::1", port))
	expectOn(t, four, cluster.Nodes[0])
	master := cluster.Failover()
	waitMaster(t, b, master)
	expectOn(t, four, master)
	expectOn(t, six, master)
	if log := b.Log(); strings.Contains(log, `"warn"`) {
		t.Errorf("the unused family was complained of:\n%s", log)
	}
}

func TestHealthyMeansSilence(t *testing.T) {
	_, b := start(t, testbed.ClusterOptions{}, "--max-connections=100")
	until(t, "several polls have passed", func() bool {
		check(t, client(t, b).Close())
		return time.Since(b.Started) > 5*time.Second
	})
	if log := b.Log(); strings.Count(log, "\n") != 2 {
		t.Errorf("want only the lines started and serving:\n%s", log)
	}
}

func TestAFullRedisIsNotTakenForADeadOne(t *testing.T) {
	cluster, b := start(t, single())
	c, admin := client(t, b), cluster.Nodes[0].Dial()
	admin.Must(words("CONFIG SET maxclients 1")...)
	dropProbe(t, admin)
	b.WaitLog("max number of clients")
	until(t, "baton has been turned away again and again", func() bool { return b.Metric("baton_node_retries_total") >= 4 })
	expect(t, c, "PING", "PONG")
	expectNone(t, b, "baton_holds_total")
}

func TestASentinelThatLeavesDNSIsStillHeardWhileItLeads(t *testing.T) {
	t.Parallel()
	cluster, dns := testbed.StartCluster(t, testbed.ClusterOptions{FixedPorts: true, DownAfter: patience}), testbed.StartDNS(t)
	dns.Set("all.baton.test", ip(cluster.Sentinels[0].IP), ip(cluster.Sentinels[1].IP), ip(cluster.Sentinels[2].IP))
	b := ready(startWith(t, "--sentinel=all.baton.test", "--dns-server", dns.Addr()))
	waitMetric(t, b, 3, "baton_sentinel_subscribed")
	dns.Set("all.baton.test", ip(cluster.Sentinels[1].IP), ip(cluster.Sentinels[2].IP))
	waitMetric(t, b, 2, "baton_dns_addresses")
	cluster.Failover()
	waitMetric(t, b, 1, "baton_failovers_total")
	contains(t, status(t, b).Failovers[0].Why, cluster.Sentinels[0].IP+") is failing")
	cluster.Sentinels[0].Kill()
	until(t, "it is forgotten", func() bool { return len(status(t, b).Sentinels) == 2 })
}
