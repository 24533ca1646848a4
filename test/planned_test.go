package test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

const password = "hunter2"

func argoCD(flavor testbed.Flavor) testbed.ClusterOptions {
	return testbed.ClusterOptions{Flavor: flavor, ArgoCD: true, Password: password, DownAfter: 10 * time.Second}
}

// failovers is how many each handover test makes. `make handover` raises it.
func failovers(t *testing.T) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv("FAILOVERS"), "1"))
	check(t, err)
	return n
}

// plainBaton is the static build. A handover is a race against Sentinel, which gives 100 ms.
func plainBaton(t *testing.T, cluster *testbed.Cluster, args ...string) *testbed.Baton {
	options := cluster.BatonOptions(args...)
	options.Plain = true
	b := ready(testbed.StartBaton(t, options))
	waitMetric(t, b, float64(len(cluster.Sentinels)), "baton_sentinel_subscribed")
	return b
}

// handOver makes planned failovers under writers, and adds up what they saw.
func handOver(t *testing.T, cluster *testbed.Cluster, writers []testbed.Writer, mode ...string) testbed.Outcome {
	return handOverBy(t, cluster, writers, func() { cluster.StartFailover(mode...) })
}

// fullResyncs returns the reason that a master logged for each.
func fullResyncs(cluster *testbed.Cluster) (reasons []string) {
	for _, node := range cluster.Nodes {
		reasons = append(reasons, regexp.MustCompile(`(?m)\S+ . (Partial resynchronization not accepted|Unable to partial resync).*$`).FindAllString(node.Log(), -1)...)
	}
	return reasons
}

func handOverBy(t *testing.T, cluster *testbed.Cluster, writers []testbed.Writer, start func()) testbed.Outcome {
	var total testbed.Outcome
	var pauses []time.Duration
	random := rand.New(rand.NewPCG(3, 0))
	for round := range failovers(t) {
		cluster.WaitSettled()
		if round > 0 {
			// Settling follows the 10 s clocks of Sentinel and of replication. This meets them at any phase.
			time.Sleep(time.Duration(random.Int64N(int64(10 * time.Second))))
		}
		old, running := cluster.Master(), testbed.StartWriters(t, writers...)
		start()
		master := cluster.WaitNewMaster(old)
		running.WaitProgress(5)
		seen := running.Stop(master)
		total.Acknowledged += seen.Acknowledged
		total.Lost += seen.Lost
		total.Doubled += seen.Doubled
		total.Errors += seen.Errors
		total.Reconnects += seen.Reconnects
		pauses = append(pauses, seen.Pause)
	}
	slices.Sort(pauses)
	total.Pause = pauses[len(pauses)/2]
	t.Logf("%d failovers: %d acknowledged, %d lost, %d doubled, %d errors, %d closed; median pause %v, nine in ten within %v, longest %v; full resyncs: %q",
		len(pauses), total.Acknowledged, total.Lost, total.Doubled, total.Errors, total.Reconnects, total.Pause, pauses[(len(pauses)*9+9)/10-1], slices.Max(pauses), fullResyncs(cluster))
	return total
}

func mixedWriters(proxies ...*testbed.Baton) []testbed.Writer {
	writers := []testbed.Writer{{}, {}, {}, {}, {}, {Pipeline: 16}, {Pipeline: 16}, {Large: 1 << 20}}
	for i := range writers {
		writers[i].Addr, writers[i].Password = proxies[i%len(proxies)].Addr, password
	}
	return writers
}

func expectFlawless(t *testing.T, seen testbed.Outcome) {
	t.Helper()
	if seen.Lost+seen.Doubled+seen.Errors+seen.Reconnects > 0 {
		t.Errorf("the writers saw %+v", seen)
	}
}

// calm is the first line of a test that needs CPU to spare: without it, baton can stall in a failover, and
// close clients. Such tests run alone, or with CALM set, beside one another. make test finds them by that line.
func calm(t *testing.T) {
	if os.Getenv("CALM") != "" {
		t.Parallel()
	}
}

func TestPlannedFailoverLosesNothing(t *testing.T) {
	calm(t)
	for _, c := range []struct {
		flavor testbed.Flavor
		mode   []string
	}{{testbed.Redis7, nil}, {testbed.Redis8, nil}, {testbed.Valkey9, nil}, {testbed.Valkey9, []string{"COORDINATED"}}} {
		for _, count := range []int{1, 3} {
			t.Run(fmt.Sprint(c.flavor, c.mode, " with ", count), func(t *testing.T) {
				cluster := testbed.StartCluster(t, argoCD(c.flavor))
				expectFlawless(t, handOver(t, cluster, mixedWriters(plainBatons(t, cluster, count)...), c.mode...))
			})
		}
	}
}

func TestPlannedFailoverLosesNothingWithOneReplicaAway(t *testing.T) {
	calm(t)
	for _, flavor := range []testbed.Flavor{testbed.Redis7, testbed.Redis8, testbed.Valkey9} {
		for _, count := range []int{1, 3} {
			t.Run(fmt.Sprint(flavor, " with ", count), func(t *testing.T) {
				cluster := testbed.StartCluster(t, argoCD(flavor))
				cluster.Nodes[2].Kill()
				expectFlawless(t, handOver(t, cluster, mixedWriters(plainBatons(t, cluster, count)...)))
			})
		}
	}
}

func plainBatons(t *testing.T, cluster *testbed.Cluster, count int) (proxies []*testbed.Baton) {
	for range count {
		proxies = append(proxies, plainBaton(t, cluster))
	}
	return proxies
}

// startBehindRelays starts a baton whose links to the Sentinels can be disturbed.
func startBehindRelays(t *testing.T, cluster *testbed.Cluster, args ...string) (*testbed.Baton, []*testbed.Relay) {
	var relays []*testbed.Relay
	for _, s := range cluster.Sentinels {
		relays = append(relays, testbed.StartRelay(t, s.Addr))
		args = append(args, "--sentinel", relays[len(relays)-1].Addr)
	}
	b := ready(testbed.StartBaton(t, testbed.BatonOptions{Args: args, Env: []string{"AUTH=" + password}, Plain: true}))
	waitMetric(t, b, 3, "baton_sentinel_subscribed")
	return b, relays
}

func TestAProxyThatHearsLateLosesNothing(t *testing.T) {
	calm(t)
	cluster := testbed.StartCluster(t, argoCD(testbed.Redis8))
	late, relays := startBehindRelays(t, cluster)
	for _, relay := range relays {
		relay.Delay(50 * time.Millisecond)
	}
	// Whether its clients keep their connections is a matter of milliseconds, and only logged.
	if seen := handOver(t, cluster, mixedWriters(late, plainBaton(t, cluster), plainBaton(t, cluster))); seen.Lost+seen.Doubled > 0 {
		t.Errorf("the writers saw %+v", seen)
	}
}

func TestACommandCaughtByAnotherBatonsDemotionIsSentAgain(t *testing.T) {
	calm(t)
	cluster := testbed.StartCluster(t, withoutPings(argoCD("")))
	plainBaton(t, cluster)
	unaware, relays := startBehindRelays(t, cluster, "--discover=false")
	relays[0].Cut() // the leader's
	expectFlawless(t, handOver(t, cluster, mixedWriters(unaware)[:5]))
	if resent := unaware.Metric("baton_requests_resent_total"); resent == 0 {
		t.Error("no write was caught")
	}
}

func TestACommandCaughtByAnotherFenceIsNeverAcknowledged(t *testing.T) {
	calm(t)
	options := argoCD("")
	options.ArgoCD = false // so that the old master would take the write
	cluster := testbed.StartCluster(t, options)
	// A demotion would have the write refused, and sent again.
	plainBaton(t, cluster, "--demote=false")
	unaware, relays := startBehindRelays(t, cluster, "--discover=false")
	relays[0].Cut() // the leader's
	writers := testbed.StartWriters(t, mixedWriters(unaware)[:6]...)
	master := cluster.Failover()
	writers.WaitProgress(5)
	if seen := writers.Stop(master); seen.Lost+seen.Doubled > 0 || seen.Reconnects != 6 {
		t.Errorf("the writers saw %+v; want each closed once and nothing lost", seen)
	}
}

// waitAfterHandover sends WAIT for a write that was made before a planned failover.
func waitAfterHandover(t *testing.T, args ...string) (c *testbed.Conn, lossless bool) {
	options := argoCD("")
	// A replication PING that the candidate missed would leave baton unable to tell that nothing was lost.
	options.RedisConfig = []string{"repl-ping-replica-period 3600"}
	cluster := testbed.StartCluster(t, options)
	b := plainBaton(t, cluster, args...)
	c = client(t, b, "AUTH "+password, "SET k v")
	master := cluster.Failover()
	waitMaster(t, b, master)
	waitMetric(t, b, 1, "baton_failovers_total")
	expectOn(t, c, master)
	send(t, c, "WAIT 1 0")
	return c, status(t, b).Failovers[0].Lossless
}

func TestWaitStillWorksAfterALosslessHandover(t *testing.T) {
	calm(t)
	c, lossless := waitAfterHandover(t)
	if !lossless {
		t.Fatal("the handover is not known to be lossless")
	}
	// The demoted master and the other replica come at almost the same time.
	reply, err := c.Receive()
	if err != nil || reply.Text != "1" && reply.Text != "2" {
		t.Errorf("WAIT gave %v, %v; want one replica or both", reply, err)
	}
}

func TestWaitIsClosedAfterAHandoverNotKnownToBeLossless(t *testing.T) {
	t.Parallel()
	c, lossless := waitAfterHandover(t, "--fence=false")
	if lossless {
		t.Fatal("a handover without a fence is called lossless")
	}
	expectClosed(t, c, "WAIT for a write that may be gone")
}
