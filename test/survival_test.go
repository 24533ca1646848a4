package test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

func TestACacheIsToldToDropEverythingAndIsTrackedAgain(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testbed.Cluster){
		"handover": func(c *testbed.Cluster) { c.StartFailover() },
		"crash":    func(c *testbed.Cluster) { c.Nodes[0].Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			cluster, b := start(t, testbed.ClusterOptions{})
			caches := map[string]*testbed.Conn{}
			read := func(mode string) {
				if mode == "OPTIN" {
					caches[mode].Must("CLIENT", "CACHING", "yes")
				}
				caches[mode].Must("GET", "k")
			}
			for _, mode := range []string{"", "BCAST", "BCAST PREFIX k", "OPTIN", "OPTOUT", "NOLOOP"} {
				caches[mode] = client(t, b, "HELLO 3", "CLIENT TRACKING on "+mode)
				read(mode)
			}
			caches["BCAST PREFIX k"].Must(words("CLIENT TRACKING on BCAST PREFIX other")...)
			fail(cluster)
			// Before there is a new master.
			for _, c := range caches {
				expectReply(t, c, "[invalidate (nil)]")
			}
			master := cluster.WaitNewMaster(cluster.Nodes[0])
			waitMaster(t, b, master)
			for mode, c := range caches {
				if strings.HasPrefix(mode, "BCAST") {
					// Other connections may have filled it since.
					expectReply(t, c, "[invalidate (nil)]")
				}
				read(mode)
				contains(t, c.Must("CLIENT", "TRACKINGINFO").String(), strings.ToLower(strings.Split(mode, " ")[0]))
			}
			master.Dial().Must("SET", "k", "v")
			for _, c := range caches {
				expectReply(t, c, "[invalidate [k]]")
			}
			expectNone(t, b, "baton_connections_dropped_total")
		})
	}
}

func TestBlockedCommandsGoOnWaitingOnTheNewMaster(t *testing.T) {
	calm(t)
	for name, c := range map[string]struct {
		flavor     testbed.Flavor
		args, mode []string
	}{
		"demotion":    {flavor: testbed.Redis7},
		"no demotion": {flavor: testbed.Redis8, args: []string{"--demote=false"}},
		"coordinated": {flavor: testbed.Valkey9, mode: []string{"COORDINATED"}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := testbed.StartCluster(t, withoutPings(argoCD(c.flavor)))
			b, old, auth := plainBaton(t, cluster, c.args...), cluster.Nodes[0], "AUTH "+password
			worker, timed, tail := client(t, b, auth), client(t, b, auth), client(t, b, auth)
			group, reader := client(t, b, auth, "XGROUP CREATE s g 0 MKSTREAM"), client(t, b, auth)
			send(t, worker, "BRPOP jobs 0")
			send(t, timed, "BLPOP none 600")
			send(t, group, "XREADGROUP GROUP g me BLOCK 0 STREAMS s >")
			send(t, reader, "XREAD BLOCK 600000 STREAMS s 0")
			send(t, tail, "XREAD BLOCK 0 STREAMS s $")
			waitBlocked(t, old, 5)
			for _, node := range cluster.Nodes {
				node.Dial().Must(words("CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 100000")...)
			}

			cluster.StartFailover(c.mode...)
			master := cluster.WaitNewMaster(old)
			expectClosed(t, tail, "a reader of whatever comes next")
			waitBlocked(t, master, 4)
			direct := master.Dial()
			direct.Must("LPUSH", "jobs", "one", "two")
			direct.Must("XADD", "s", "1-1", "f", "v")
			direct.Must("LPUSH", "none", "x")
			expectReply(t, worker, "[jobs one]")
			expectReply(t, group, "[[s [[1-1 [f v]]]]]")
			expectReply(t, reader, "[[s [[1-1 [f v]]]]]")
			expectReply(t, timed, "[none x]")
			expect(t, direct, "LRANGE jobs 0 -1", "[two]")
			// What it had waited is taken off its timeout.
			contains(t, direct.Must("SLOWLOG", "GET", "-1").String(), "[BLPOP none 59")
		})
	}
}

func TestARefusalThatNoChangeOfServerExplainsReachesTheClient(t *testing.T) {
	address := testbed.FreeAddr(t)
	cluster, b := start(t, testbed.ClusterOptions{Nodes: 2, DownAfter: patience}, "--replica-listen", address)
	reader := testbed.Dial(t, address)
	expect(t, reader, "SET k v", "READONLY")
	expect(t, reader, "GET k", "(nil)")
	blocked := client(t, b)
	id := blocked.Must("CLIENT", "ID").Text
	send(t, blocked, "BLPOP queue 0")
	waitBlocked(t, cluster.Nodes[0], 1)
	cluster.Nodes[0].Dial().Must("CLIENT", "UNBLOCK", id, "ERROR")
	expectReply(t, blocked, "UNBLOCKED")
	expectNone(t, b, "baton_requests_resent_total")
}

func TestReadersLeaveAReplicaThatBeginsAFullResyncWithoutAnError(t *testing.T) {
	address := testbed.FreeAddr(t)
	options := testbed.ClusterOptions{DownAfter: patience, RedisConfig: []string{"enable-debug-command yes", "key-load-delay 1000", "loading-process-events-interval-bytes 1024"}}
	cluster, b := start(t, options, "--replica-listen", address)
	direct := cluster.Nodes[0].Dial()
	direct.Must("EVAL", "for i = 1, 2000 do redis.call('set', 'k' .. i, i) end", "0")
	direct.Must("WAIT", "2", "0")
	waitMetric(t, b, 2, "baton_node_linked")
	readers := []*testbed.Conn{testbed.Dial(t, address), testbed.Dial(t, address)}
	for _, c := range readers {
		c.Must("PING")
	}
	// This loads as a full resync does, and closes no link, so baton has no notice.
	send(t, cluster.Nodes[1].Dial(), "DEBUG RELOAD")
	until(t, "a reader has been moved", func() bool {
		for _, c := range readers {
			expect(t, c, "GET k7", "7")
		}
		return b.Metric("baton_connections_moved_total") > 0
	})
	expectNone(t, b, "baton_connections_dropped_total")
}

func TestScriptsAreLoadedAgainAsTheClient(t *testing.T) {
	cluster, b := start(t, testbed.ClusterOptions{DownAfter: patience, RedisConfig: []string{"user caller on >secret ~* +@all -script"}})
	const increment = "return redis.call('incr', 'n')"
	large := "return 7 --" + strings.Repeat("x", 900<<10)
	loader, pooled, stranger := client(t, b), client(t, b), client(t, b)
	largeSum := loader.Must("SCRIPT", "LOAD", large).Text
	sum := cluster.Nodes[0].Dial().Must("SCRIPT", "LOAD", increment).Text
	loader.Must("EVAL", increment, "0")
	pooled.Must("EVALSHA", sum, "0")
	forbidden := client(t, b, "AUTH caller secret")
	forbidden.Must("EVAL", "return 1", "0")
	unseen := cluster.Nodes[0].Dial().Must("SCRIPT", "LOAD", "return 2").Text
	for _, command := range []string{"MULTI", "EVALSHA " + unseen + " 0", "EXEC"} {
		stranger.Must(words(command)...)
	}
	check(t, loader.Close())

	waitMaster(t, b, cluster.Failover())
	for _, command := range []string{"MULTI", "EVALSHA " + sum + " 0", "INCR n"} {
		pooled.Must(words(command)...)
	}
	expect(t, pooled, "EXEC", "[3 4]")
	expectClosed(t, forbidden, "a user who may not load scripts")
	expectClosed(t, stranger, "a transaction's script that baton never saw")

	// The body outlived the connection that loaded it.
	expect(t, pooled, "EVALSHA "+largeSum+" 0", "NOSCRIPT")
	cluster.WaitSettled()
	waitMaster(t, b, cluster.Failover())
	expect(t, pooled, "EVALSHA "+largeSum+" 0", "7")
}

func TestAnOldCursorIsNeverUsedOnTheNewMaster(t *testing.T) {
	cluster, b := start(t, testbed.ClusterOptions{DownAfter: patience})
	stale, fresh := client(t, b), client(t, b)
	stale.Must("EVAL", "for i = 1, 1000 do redis.call('set', i, i) end", "0")
	cursor := stale.Must("SCAN", "0").Elems[0].Text
	fresh.Must("SCAN", "0")
	waitMaster(t, b, cluster.Failover())
	stale.Must("HSCAN", "h", "0")
	send(t, stale, "SCAN "+cursor)
	expectClosed(t, stale, "a cursor of the old master")
	expect(t, fresh, "SCAN "+fresh.Must("SCAN", "0", "COUNT", "500").Elems[0].Text+" COUNT 5000", "[0 ")
	waitMetric(t, b, 1, "baton_connections_dropped_by_reason_total", "reason", "cursor")
}

func TestWhatIsUnderWayFinishesAndDelaysNobody(t *testing.T) {
	calm(t)
	cluster := testbed.StartCluster(t, withoutPings(argoCD("")))
	b, auth, value := plainBaton(t, cluster), "AUTH "+password, pattern(30<<20)
	slow, committing, other := client(t, b, auth), client(t, b, auth, "MULTI"), client(t, b, auth)
	slow.Must("SET", "large", value)
	slow.Must("WAIT", "2", "0")
	check(t, slow.SendRaw("GET large\r\nGET large\r\nSTRLEN large\r\n"))
	queued := strings.Repeat(testbed.Encode("RPUSH", "list", pattern(1000)), 100)
	check(t, committing.SendRaw(queued))
	for range 100 {
		expectReply(t, committing, "QUEUED")
	}
	until(t, "the replies are under way", func() bool { return b.Metric("baton_bytes_total", "direction", "reply") > 100<<10 })
	other.Must("PING")
	events := cluster.WatchEvents()

	cluster.StartFailover()
	events.Wait("+try-failover")
	check(t, committing.SendRaw(queued+"EXEC\r\n"))
	for range 100 {
		expectReply(t, committing, "QUEUED")
	}
	expectReply(t, committing, "[1 2 3 ")
	until(t, "another client has been moved", func() bool {
		return !strings.Contains(other.Must("CLIENT", "INFO").Text, " laddr="+cluster.Nodes[0].Addr+" ")
	})
	expect(t, committing, "LLEN list", "200")

	want := fmt.Sprintf("$%d\r\n%s\r\n", len(value), value)
	got := make([]byte, len(want))
	for range 2 {
		if _, err := io.ReadFull(slow, got); err != nil || string(got) != want {
			t.Fatalf("the reply is not whole: %v", err)
		}
	}
	expectReply(t, slow, fmt.Sprint(len(value)))
	expectOn(t, slow, cluster.WaitNewMaster(cluster.Nodes[0]))
	expectNone(t, b, "baton_connections_dropped_total")
}

func TestReadersBehindALongScriptAreAnsweredAndMoved(t *testing.T) {
	calm(t)
	cluster := testbed.StartCluster(t, withoutPings(argoCD("")))
	b, auth := plainBaton(t, cluster), "AUTH "+password
	reader, scripting := client(t, b, auth, "SET k v"), client(t, b, auth)
	const busy = "local function now() local t = redis.call('time') return t[1] * 1e6 + t[2] end local began = now() while now() - began < 6e5 do end return 1"
	before := b.Metric("baton_bytes_total", "direction", "request")
	check(t, scripting.Send("EVAL_RO", busy, "0"))
	until(t, "the script has been sent", func() bool { return b.Metric("baton_bytes_total", "direction", "request") > before })
	send(t, reader, "GET k")
	waitLasting(t, time.Now(), 10*time.Millisecond)
	master := cluster.Failover()
	expectReply(t, reader, "v")
	expectOn(t, reader, master)
	// The script may have published. If a Sentinel's hello waited behind it, the old master is ahead, and nothing shows that it did not.
	reply, err := scripting.Receive()
	if err != nil {
		waitMetric(t, b, 1, "baton_connections_dropped_by_reason_total", "reason", "unanswered")
		return
	}
	if reply.Text != "1" {
		t.Errorf("the script's reply is %v", reply)
	}
	expectOn(t, scripting, master)
}
