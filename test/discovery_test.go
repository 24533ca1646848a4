package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

// givenOnly starts the static build with one address for --sentinel, and waits until it hears all three.
func givenOnly(t *testing.T, address string, args ...string) *testbed.Baton {
	b := ready(testbed.StartBaton(t, testbed.BatonOptions{Args: append(args, "--sentinel", address), Env: []string{"AUTH=" + password, "SENTINELAUTH=" + password}, Plain: true}))
	waitMetric(t, b, 3, "baton_sentinel_subscribed")
	return b
}

// The first Sentinel leads.

func TestGivenOneSentinelAFailoverLedByAnotherLosesNothing(t *testing.T) {
	calm(t)
	withAndWithoutMinReplicas(t, func(t *testing.T, options testbed.ClusterOptions) {
		options.SentinelPassword = password
		cluster := testbed.StartCluster(t, options)
		b := givenOnly(t, cluster.Sentinels[2].Addr)
		if options.ArgoCD {
			cluster.Sentinels[2].Kill()
		}
		expectFlawless(t, handOver(t, cluster, mixedWriters(b)))
	})
}

func TestGivenOneBalancedAddressAFailoverLosesNothing(t *testing.T) {
	calm(t)
	withAndWithoutMinReplicas(t, func(t *testing.T, options testbed.ClusterOptions) {
		cluster := testbed.StartCluster(t, options)
		service := testbed.StartRelayAt(t, testbed.FreeAddr(t), cluster.SentinelAddrs()...)
		b := givenOnly(t, service.Addr)
		// The links are made again, and reach other Sentinels.
		service.Cut()
		b.WaitLog("Sentinel " + service.Addr)
		service.Resume()
		waitMetric(t, b, 1, "baton_sentinel_subscribed", "address", service.Addr)
		until(t, "each Sentinel is heard once", func() bool {
			for _, s := range cluster.Sentinels {
				if s.Dial().Must("CLIENT", "LIST", "TYPE", "pubsub").Text == "" {
					return false
				}
			}
			return b.Metric("baton_sentinel_subscribed") == 3
		})
		expectFlawless(t, handOver(t, cluster, mixedWriters(b)))
	})
}

func TestSentinelsAreLearnedOverTLS(t *testing.T) {
	t.Parallel()
	options := argoCD("")
	options.Authority, options.SentinelPassword = testbed.NewAuthority(t), password
	options.Certificate = options.Authority.Issue(t, time.Hour, serviceName)
	cluster := testbed.StartCluster(t, options)
	b := givenOnly(t, cluster.Sentinels[0].Addr, trust(options.Authority, options.Certificate, serviceName)...)
	for _, s := range status(t, b).Sentinels {
		if s.Learned != (s.Name != cluster.Sentinels[0].Addr) {
			t.Errorf("%+v", s)
		}
	}
}

func TestALearnedSentinelIsAProblemOnlyIfItLivesAndCannotBeHeard(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Nodes: 1, Sentinels: 4, HostNames: true, DownAfter: patience})
	given, hidden, dead := cluster.Sentinels[0], cluster.Sentinels[1], cluster.Sentinels[2]
	dns := testbed.StartDNS(t)
	for name, address := range cluster.Names() {
		dns.Set(name, ip(address))
	}
	dns.Set(hidden.Host, ip(testbed.FreeIP(t))) // as behind NAT
	dead.Kill()
	args := []string{"--sentinel", given.Addr, "--dns-server", dns.Addr()}
	b := ready(startWith(t, args...))
	expect(t, b.Dial(), "SET k v", "OK")
	b.WaitLog("Sentinel " + hidden.AnnouncedAddr() + ", which its peers can reach, cannot be heard, so a failover that it leads may lose writes: connection refused")
	until(t, "that is the only problem", func() bool { return len(status(t, b).Problems) == 1 })
	if s := status(t, b); s.State != "serving" || len(s.Sentinels) != 3 || strings.Contains(b.Log(), dead.Host) {
		t.Errorf("%+v\n%s", s, b.Log())
	}
	if code, output := runCheck(t, args...); code != 0 || !strings.Contains(output, "cannot be heard") {
		t.Errorf("exit %d:\n%s", code, output)
	}

	// Given at an address that works, it is heard.
	mended := ready(startWith(t, append(args, "--sentinel", hidden.Addr)...))
	until(t, "the Sentinels that live are heard once each", func() bool {
		s := status(t, mended)
		return len(s.Sentinels) == 3 && len(s.Problems) == 0 && mended.Metric("baton_sentinel_subscribed") == 3
	})
}

func TestWithoutDiscoveryOnlyTheGivenSentinelsAreDialled(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Nodes: 1})
	b := ready(startWith(t, "--sentinel", cluster.Sentinels[0].Addr, "--discover=false"))
	b.WaitLog("given 1 of 3 Sentinels")
	if heard := status(t, b).Sentinels; len(heard) != 1 {
		t.Errorf("%+v", heard)
	}
}

func TestAForgottenSentinelWithAHigherEpochIsNamedAndNotFollowed(t *testing.T) {
	t.Parallel()
	cluster, port := testbed.StartCluster(t, testbed.ClusterOptions{DownAfter: patience}), testbed.FreePort(t)
	address := fmt.Sprint("127.0.0.1:", port)
	b := ready(cluster.StartBaton("--sentinel", address))
	subscriber := client(t, b, "SUBSCRIBE news")
	config := fmt.Sprintf("bind 127.0.0.1\nport %d\nsentinel monitor %s 127.0.0.1 %d 2\nsentinel config-epoch %[2]s 50\n", port, cluster.Group, testbed.FreePort(t))
	testbed.Start(t, testbed.Command{Path: testbed.RedisProgram(t, "redis-server"), Args: []string{testbed.WriteFile(t, "sentinel.conf", config), "--sentinel"}})
	waitMetric(t, b, 50, "baton_sentinel_epoch", "address", address)
	if s := status(t, b); s.State != "serving" {
		t.Fatalf("baton is %s: %s", s.State, s.Reason)
	}
	b.WaitLog("Sentinel " + address + " is a stray")
	expect(t, b.Dial(), "PUBLISH news hi", "1")
	expectReply(t, subscriber, "[message news hi]")

	contains(t, b.Log(), "SENTINEL REMOVE, and SENTINEL MONITOR")
	stray := testbed.Dial(t, address)
	stray.Must("SENTINEL", "REMOVE", cluster.Group)
	stray.Must("SENTINEL", "MONITOR", cluster.Group, "127.0.0.1", portOf(cluster.Nodes[0].Addr), "2")
	waitMetric(t, b, 4, "baton_sentinel_agrees")
	waitMetric(t, b, 0, "baton_problems")
	waitMetric(t, b, 0, "baton_holds_total")
}

// Overlapping failovers can leave Sentinels so, and no hello of the same epoch changes a Sentinel's mind.
func TestSentinelsThatDisagreeAtOneEpochAreMendedByAFailover(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{DownAfter: patience})
	b := ready(cluster.StartBaton())
	waitMetric(t, b, 3, "baton_sentinel_agrees")
	old, replica, odd := cluster.Master(), cluster.Replicas()[0], cluster.Sentinels[2].Dial()
	odd.Must("SENTINEL", "REMOVE", cluster.Group)
	odd.Must("SENTINEL", "MONITOR", cluster.Group, replica.Host, portOf(replica.Addr), "2")

	b.WaitLog("the Sentinels disagree")
	contains(t, b.Log(), "send SENTINEL FAILOVER to one that names the present master")
	writer := client(t, b, "SET before 1")
	cluster.StartFailover()
	cluster.WaitNewMaster(old)
	waitMetric(t, b, 3, "baton_sentinel_agrees")
	expect(t, writer, "INCR before", "2")
}

func TestTheDownFlagOfASentinelInTiltIsNotBelieved(t *testing.T) {
	options := single()
	options.DownAfter = time.Second
	cluster, b := start(t, options)
	node, sentinel := cluster.Nodes[0], cluster.Sentinels[0]
	// With no quorum it starts no failover.
	sentinel.Dial().Must("SENTINEL", "SET", cluster.Group, "quorum", "2")
	node.Freeze()
	b.WaitLog("Sentinel says it is down")
	sentinel.Freeze()
	waitMetric(t, b, 0, "baton_sentinel_up")
	node.Thaw()
	sentinel.Thaw()
	waitMetric(t, b, 1, "baton_sentinel_agrees")
	contains(t, sentinel.Dial().Must("SENTINEL", "MASTER", cluster.Group).String(), "s_down")
	if s := status(t, b).Sentinels[0]; s.MasterDown {
		t.Fatalf("its stale flag is believed: %+v", s)
	}
	b.WaitLog("is in TILT")
}
