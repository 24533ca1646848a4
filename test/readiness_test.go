package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton/health"
	"github.com/baton/baton/test/testbed"
)

// steady is a group that no test's fault makes fail over.
func steady(nodes int, config ...string) testbed.ClusterOptions {
	return testbed.ClusterOptions{Nodes: nodes, DownAfter: time.Minute, RedisConfig: config}
}

func waitOutlook(t *testing.T, b *testbed.Baton, verdict string, risks ...string) {
	t.Helper()
	testbed.Eventually(t, patience, func() error {
		if s := status(t, b); s.NextFailover.Verdict != verdict || !slices.Equal(s.NextFailover.Risks, risks) {
			return fmt.Errorf("the next failover is %+v, want %s %q; problems: %+v", s.NextFailover, verdict, risks, s.Problems)
		}
		return nil
	})
}

// waitProblem returns the first problem whose cause has the text.
func waitProblem(t *testing.T, b *testbed.Baton, cause string) (found health.ProblemStatus) {
	t.Helper()
	testbed.Eventually(t, patience, func() error {
		all := status(t, b).Problems
		i := slices.IndexFunc(all, func(p health.ProblemStatus) bool { return strings.Contains(p.Cause, cause) })
		if i < 0 {
			return fmt.Errorf("no problem says %q: %+v", cause, all)
		}
		found = all[i]
		return nil
	})
	return found
}

// expectRisk looks for it in /status, the log, the metrics and baton status, which must still exit with 0.
func expectRisk(t *testing.T, b *testbed.Baton, verdict, risk, cause, remedy string) {
	t.Helper()
	waitOutlook(t, b, verdict, risk)
	problem := waitProblem(t, b, cause)
	contains(t, problem.Remedy, remedy)
	if first := status(t, b).Problems[0]; problem.Risk != risk || first.Risk != risk {
		t.Errorf("the problem is %+v and the first is %+v; want the risk %s in both", problem, first, risk)
	}
	b.WaitLog(cause)
	waitMetric(t, b, 1, "baton_failover_risk", "risk", risk)
	waitMetric(t, b, 0, "baton_failover_ready")
	code, output := testbed.RunBaton(t, testbed.BatonOptions{Args: []string{"status", "--health-listen", b.HealthAddr}})
	expectAnswer(t, code, output, 0, verdict, cause, remedy)
}

func expectAnswer(t *testing.T, code int, output string, wantCode int, verdict string, parts ...string) {
	t.Helper()
	if code != wantCode || !strings.HasPrefix(output, "next failover: "+strings.ReplaceAll(verdict, "_", " ")+": ") {
		t.Errorf("exit %d, want %d and the verdict %s first:\n%s", code, wantCode, verdict, output)
	}
	contains(t, output, parts...)
}

func TestALostQuorumIsNamed(t *testing.T) {
	t.Parallel()
	// Without the list of peers, baton has Sentinel's own word, which waits for down-after.
	for discover, cause := range map[string]string{"true": "it reaches 1 of the 3 Sentinels", "false": "NOQUORUM"} {
		t.Run("discover="+discover, func(t *testing.T) {
			cluster, b := start(t, testbed.ClusterOptions{Nodes: 2}, "--discover="+discover)
			waitOutlook(t, b, "ready")
			waitMetric(t, b, 1, "baton_failover_ready")
			cluster.Sentinels[2].Kill()
			if discover == "true" {
				waitProblem(t, b, cluster.Sentinels[2].Addr)
				waitOutlook(t, b, "ready")
			}
			cluster.Sentinels[1].Kill()
			problem := waitProblem(t, b, cause)
			if s := status(t, b); s.NextFailover.Verdict != "impossible" || s.Problems[0] != problem || problem.Risk != "quorum" || !s.Ready {
				t.Errorf("%+v", s)
			}
			b.WaitLog(cause)
			waitMetric(t, b, 1, "baton_failover_risk", "risk", "quorum")
			code, output := runCheck(t, sentinelsOf(cluster), "--discover="+discover)
			expectAnswer(t, code, output, 1, "impossible", "\nfail  quorum", cause, "bring Sentinels back")

			cluster.Sentinels[1].Restart()
			cluster.Sentinels[2].Restart()
			waitOutlook(t, b, "ready")
		})
	}
}

func TestAMasterWithNoReplicaIsNamedAndStaysReady(t *testing.T) {
	t.Parallel()
	for cause, c := range map[string]struct {
		options testbed.ClusterOptions
		remedy  string
	}{
		"no replica is linked":        {single(), "start a replica"},
		"Sentinel would promote none": {steady(2, "replica-priority 0"), "replica-priority above 0"},
	} {
		t.Run(cause, func(t *testing.T) {
			cluster, b := start(t, c.options)
			code, output := runCheck(t, sentinelsOf(cluster))
			expectAnswer(t, code, output, 0, "impossible", cause, c.remedy, "\nhealthy\n")
			expectRisk(t, b, "impossible", "replica", cause, c.remedy)
		})
	}
}

func TestAMasterWithNoSentinelHasNoProblem(t *testing.T) {
	t.Parallel()
	code, output := runCheck(t, "--redis", testbed.StartRedis(t, testbed.RedisOptions{}).Addr, "--discover=false")
	if expectAnswer(t, code, output, 0, "manual"); strings.Contains(output, "remedy") {
		t.Error(output)
	}
}

func lagIsOnlyWhatAReplicaLacks(t *testing.T, page *browserPage) {
	cluster := testbed.StartCluster(t, steady(2))
	b := ready(cluster.StartBaton())
	waitOutlook(t, b, "ready")
	writer, replica := client(t, b), cluster.Nodes[1]

	// Each write has reached the replica before the next, so it never lacks more than one.
	const size, writes = 20_000, 150
	pace := time.NewTicker(20 * time.Millisecond)
	defer pace.Stop()
	for range writes {
		<-pace.C
		writer.Must("SET", "k", pattern(size))
		expect(t, writer, "WAIT 1 0", "1")
		for _, n := range status(t, b).Nodes {
			if n.LagBytes > 2*size {
				t.Fatalf("a replica that is in step is shown %d bytes behind", n.LagBytes)
			}
		}
	}

	// It still answers, and applies nothing.
	admin := replica.Dial()
	admin.Must("CLIENT", "PAUSE", "60000", "WRITE")
	for range 40 {
		writer.Must("SET", "k", pattern(1e6))
	}
	waitProblem(t, b, "40.0 MB and ")
	expectRisk(t, b, "at_risk", "lag", "replica "+replica.Addr+" lags", "replica-priority 0")
	if bytes, seconds := b.Metric("baton_node_lag_bytes"), b.Metric("baton_node_lag_seconds"); bytes < 40e6 || bytes > 41e6 || seconds < 1 {
		t.Errorf("the metrics say %v bytes and %v s", bytes, seconds)
	}
	code, output := runCheck(t, sentinelsOf(cluster))
	expectAnswer(t, code, output, 0, "at_risk", "lags: it is 40.0 MB")
	page.waitFor(b, map[string][]string{"#next.warn": {"At risk"}, "#state.warn": {"1 problem"}, "#nodes li.warn": {replica.Addr + " replica, lags 40.0 MB and "}})
	page.inspect("lagging")

	admin.Must("CLIENT", "UNPAUSE")
	waitOutlook(t, b, "ready")
}

func TestASentinelThatOnlyBatonMissesIsARisk(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, steady(2))
	relay := testbed.StartRelay(t, cluster.Sentinels[2].Addr)
	first, mapped := "--sentinel="+cluster.Sentinels[0].Addr, "--address-map="+cluster.Sentinels[2].Addr+"="+relay.Addr
	learned, given := ready(startWith(t, first, mapped)), ready(startWith(t, first+","+relay.Addr, mapped))
	waitOutlook(t, learned, "ready")
	waitOutlook(t, given, "ready")
	relay.Cut()
	expectRisk(t, learned, "at_risk", "unheard", "cannot be heard", "--address-map")
	expectRisk(t, given, "at_risk", "unheard", "Sentinel "+relay.Addr, "check that it is running")
}

func TestARefusalIsKnownBeforeTheFailover(t *testing.T) {
	t.Parallel()
	const user = "user default on nopass ~* &* +@all "
	for _, c := range []struct {
		flavor                      testbed.Flavor
		config, risk, cause, remedy string
	}{
		{testbed.Redis7, user + "-client|pause", "fence", "would refuse the fence", "allow the user CLIENT PAUSE"},
		{testbed.Redis8, user + "-client|kill", "demotion", "would refuse CLIENT KILL", "allow the user CLIENT KILL"},
		{testbed.Valkey9, `rename-command REPLICAOF ""`, "demotion", "would refuse REPLICAOF", "remove the rename-command line for REPLICAOF"},
		{testbed.Redis7, user + "-replicaof -multi -discard", "demotion", "would refuse REPLICAOF", "allow the user REPLICAOF"},
		{testbed.Redis8, user + "-client|pause -discard", "fence", "would refuse the fence", "allow the user CLIENT PAUSE"},
	} {
		t.Run(string(c.flavor)+" "+strings.TrimPrefix(c.config, user), func(t *testing.T) {
			t.Parallel()
			options := steady(2)
			options.Flavor, options.Sentinels = c.flavor, 1
			if !strings.HasPrefix(c.config, user) {
				options.RedisConfig = []string{c.config}
			}
			cluster := testbed.StartCluster(t, options)
			admin := cluster.Nodes[0].Dial()
			if rules, found := strings.CutPrefix(c.config, user); found {
				admin.Must(words("ACL SETUSER default " + rules)...)
			}
			b := ready(cluster.StartBaton())
			expectRisk(t, b, "at_risk", c.risk, c.cause, c.remedy)
			code, output := runCheck(t, sentinelsOf(cluster))
			expectAnswer(t, code, output, 0, "at_risk", c.cause, c.remedy)
			expect(t, client(t, b), "SET k v", "OK")
			expectNone(t, b, "baton_holds_total")
			if options.RedisConfig == nil {
				admin.Must("ACL", "SETUSER", "default", "+@all")
				waitOutlook(t, b, "ready")
			}
		})
	}
}

func TestAskingWhatWouldBeRefusedRunsNothing(t *testing.T) {
	cluster, b := start(t, steady(2))
	waitOutlook(t, b, "ready")
	master := cluster.Nodes[0]
	for _, stat := range []string{"cmdstat_client|pause", "cmdstat_client|kill", "cmdstat_replicaof", "errorstat_ERR"} {
		if count := master.Info(stat); count != "" {
			t.Errorf("%s is %s", stat, count)
		}
	}
	// An operator's pause neither holds it up nor is ended by it.
	admin := master.Dial()
	admin.Must("CLIENT", "PAUSE", "60000", "WRITE")
	send(t, master.Dial(), "SET k v")
	admin.Must("ACL", "SETUSER", "default", "-replicaof")
	waitOutlook(t, b, "at_risk", "demotion")
	expect(t, admin, "EXISTS k", "0")
	expectNone(t, b, "baton_node_retries_total")
}

func TestMinReplicasIsFollowedAtRunTime(t *testing.T) {
	cluster, b := start(t, steady(2, "min-replicas-to-write 1"))
	waitOutlook(t, b, "ready")
	admin := cluster.Nodes[0].Dial()
	writable := func() bool { return strings.Contains(b.Status().Body, `"writable": true`) }
	admin.Must("CONFIG", "SET", "min-replicas-to-write", "2")
	until(t, "the master is seen to refuse writes", func() bool { return !writable() })
	_, page := b.Get("/stats")
	contains(t, page, "Serving reads only", "master, refuses writes")
	expect(t, client(t, b), "SET k v", "NOREPLICAS")
	admin.Must("CONFIG", "SET", "min-replicas-to-write", "1")
	until(t, "the master is seen to take writes", writable)
}

func historyTellsARestartAndAnOutage(t *testing.T, page *browserPage) {
	options := single()
	options.Relays = true
	cluster := testbed.StartCluster(t, options)
	master := cluster.Nodes[0]
	master.Relay.Cut()
	b := cluster.StartBaton("--hold-timeout=1s")
	waitState(t, b, "down")
	master.Relay.Resume()
	b.WaitReady()
	master.Restart()
	waitMetric(t, b, 1, "baton_master_restarts_total")
	b.WaitLog("the master restarted")

	master.Relay.Cut()
	waitState(t, b, "down")
	master.Relay.Resume()
	until(t, "the outage is in the history", func() bool { return len(status(t, b).History) == 3 })
	s := status(t, b)
	if outage := s.History[0]; outage.Kind != "outage" || outage.HoldSeconds < 1 || s.History[1].Kind != "restart" || len(s.Failovers) > 0 {
		t.Errorf("the history is %+v, and the failovers %+v", s.History, s.Failovers)
	}
	expectNone(t, b, "baton_failovers_total")
	_, output := testbed.RunBaton(t, testbed.BatonOptions{Args: []string{"status", "--health-listen", b.HealthAddr}})
	contains(t, output, "\noutage ", "\nrestart ")
	page.waitFor(b, map[string][]string{"#latest": {"Outage, ended on " + master.Addr, "is gone"}, "#history": {"Restart of " + master.Addr, "at the start", "cannot be verified"}})
	page.inspect("history")
}
