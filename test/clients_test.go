package test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

func cachedReader() library {
	return library{"rueidis-cache", "go-clients", "clients", "", []string{"reads"}}
}

func celery(name string, ledgers ...string) library {
	return library{name, "python-clients", "python3", "celery_app.py", ledgers}
}

func everyLibrary() []library {
	return []library{
		celery("celery-worker", "jobs"),
		celery("celery-caller", "results"),
		cachedReader(),
		{"rueidis", "go-clients", "clients", "", []string{"writes", "messages"}},
		{"go-redis", "go-clients", "clients", "", []string{"writes", "messages"}},
		{"redis-py", "python-clients", "python3", "redis_py.py", []string{"writes", "messages"}},
		{"socket.io", "node-clients", "node", "socketio.js", []string{"messages"}},
		{"bullmq", "node-clients", "node", "bullmq.js", []string{"jobs", "events"}},
		{"ioredis", "node-clients", "node", "ioredis.js", []string{"writes", "scripts", "messages"}},
	}
}

// endedConnections counts those that baton accepted and no longer has, whoever closed them.
func endedConnections(t *testing.T, b *testbed.Baton) (ended float64) {
	until(t, "no client connects between two scrapes", func() bool {
		accepted := b.Metric("baton_connections_accepted_total")
		ended = accepted - b.Metric("baton_connections")
		return accepted == b.Metric("baton_connections_accepted_total")
	})
	return ended
}

// handOverFully makes a planned failover, and waits until the old master's clients are killed.
// A connection that baton had left there would work until then.
func handOverFully(t *testing.T, cluster *testbed.Cluster, b *testbed.Baton, mode ...string) (master *testbed.Server) {
	cluster.WaitSettled()
	old := cluster.Master()
	bystander := old.Dial()
	cluster.StartFailover(mode...)
	master = cluster.WaitNewMaster(old)
	waitMaster(t, b, master)
	expectClosed(t, bystander, "a client of the old master")
	return master
}

func logMoves(t *testing.T, b *testbed.Baton) {
	_, page := b.Get("/metrics")
	t.Logf("baton moved %v connections, and closed %v %s", b.Metric("baton_connections_moved_total"),
		b.Metric("baton_connections_dropped_total"), matches(`(?m)^baton_connections_dropped_by_reason_total(.* [1-9].*)$`, page))
	for _, failover := range status(t, b).Failovers {
		t.Logf("%+v", failover)
	}
}

func TestClientLibrariesNoticeNothingOfAPlannedFailover(t *testing.T) {
	calm(t)
	cluster := testbed.StartCluster(t, withoutPings(argoCD("")))
	b := plainBaton(t, cluster)
	running := startLibraries(t, b, everyLibrary()...)
	defer logMoves(t, b)
	before := endedConnections(t, b)
	for range failovers(t) {
		handOverFully(t, cluster, b)
		waitWorking(t, running)
	}
	// Most libraries would hide a close, by connecting again.
	if ended := endedConnections(t, b) - before; ended > 0 {
		t.Errorf("%v connections ended", ended)
	}
	expectNone(t, b, "baton_connections_dropped_total")
	expectUndisturbed(t, running)
}

func TestClientLibrariesGetTheirNextJobAfterACoordinatedFailover(t *testing.T) {
	calm(t)
	cluster := testbed.StartCluster(t, withoutPings(argoCD(testbed.Valkey9)))
	b := plainBaton(t, cluster)
	running := startLibraries(t, b, celery("celery-lone-worker", "jobs"), celery("celery-sender"))
	worker, sender := running[0], running[1]
	defer logMoves(t, b)
	for range failovers(t) {
		// The failover finds the worker in BRPOP, with no job coming.
		sender.Freeze()
		old := cluster.Master()
		admin := old.Dial()
		until(t, "every job is done", func() bool { return admin.Must("EXISTS", "celery", "unacked").Text == "0" })
		waitBlocked(t, old, 1)
		admin = handOverFully(t, cluster, b, "COORDINATED").Dial()
		until(t, "the worker has subscribed, or exited", func() bool { return !worker.Running() || admin.Must("PUBSUB", "NUMPAT").Text != "0" })
		sender.Thaw()
		waitWorking(t, running)
	}
	worker.expectWholeLedgers(t)
	expectUndisturbed(t, []runningLibrary{sender})
	if log := worker.Log(); strings.Contains(log, "ResponseError") || strings.Contains(log, "ReadOnlyError") {
		t.Errorf("the worker got an error reply:\n%s", log)
	}
	// Sentinel kills the subscribers of both nodes at once, so nothing can show that they missed no message.
	// The worker has some. It logs their loss, and connects again.
	subscribers, _ := b.LookupMetric("baton_connections_dropped_by_reason_total", "reason", "subscriber")
	if closed := b.Metric("baton_connections_dropped_total"); closed != subscribers {
		t.Errorf("%v connections were closed, of which only %v were subscribers", closed, subscribers)
	}
}

func TestClientLibrariesReadNothingStaleAfterACrash(t *testing.T) {
	options := argoCD("")
	options.DownAfter = 2 * time.Second
	t.Parallel()
	cluster := testbed.StartCluster(t, withoutPings(options))
	b := plainBaton(t, cluster)
	running := startLibraries(t, b, cachedReader())
	for range failovers(t) {
		cluster.WaitSettled()
		old := cluster.Master()
		// The crash finds the reader at rest. Otherwise it would be closed, and begin with an empty cache.
		running[0].Freeze()
		client(t, b, "AUTH "+password, "PING").Close()
		old.Kill()
		waitMaster(t, b, cluster.WaitNewMaster(old))
		running[0].Thaw()
		waitWorking(t, running)
		old.Restart()
	}

	expectNone(t, b, "baton_connections_dropped_total")
	// The reader reports a write that the crash undid, and may time out while frozen. Neither is a stale read.
	running[0].expectWholeLedgers(t)
	_, complaints := running[0].read()
	if i := slices.IndexFunc(complaints, func(line string) bool { return !strings.HasPrefix(line, "error: ") }); i >= 0 {
		t.Error(complaints[i])
	}
	t.Logf("errors: %q", complaints)
	logMoves(t, b)
}
