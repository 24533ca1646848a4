package test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

// listener is a subscriber that expects the numbers 1, 2, 3 and so on, and nothing else.
type listener struct {
	name   string
	conn   *testbed.Conn
	heard  atomic.Int64
	closed atomic.Bool
}

// audience is a publisher, on a channel and a shard channel, and those who listen to it.
type audience struct {
	t         *testing.T
	published atomic.Int64
	listeners []*listener
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// startAudience subscribes in each way, on both protocols, through each of the batons.
func startAudience(t *testing.T, batons ...*testbed.Baton) *audience {
	a := &audience{t: t, stop: func() {}}
	t.Cleanup(func() {
		a.stop()
		for _, l := range a.listeners {
			l.conn.Close()
		}
		a.running.Wait()
	})
	for i, b := range batons {
		for _, protocol := range []string{"2", "3"} {
			for _, command := range []string{"SUBSCRIBE news", "PSUBSCRIBE n*", "SSUBSCRIBE news"} {
				l := &listener{name: fmt.Sprint(command, " on RESP", protocol, " of baton ", i)}
				l.conn = client(t, b, "HELLO "+protocol+" AUTH default "+password, command)
				a.listeners = append(a.listeners, l)
				a.running.Go(func() { a.listen(l) })
			}
		}
	}
	return a
}

func (a *audience) listen(l *listener) {
	defer l.closed.Store(true)
	for {
		frame, err := l.conn.Receive()
		if err != nil {
			return
		}
		want := fmt.Sprint(l.heard.Add(1))
		if got := frame.String(); !strings.HasSuffix(got, " news "+want+"]") {
			a.t.Errorf("%s got %.100s in place of message %s", l.name, got, want)
			return
		}
	}
}

// publish ends at its first error, since it cannot know whether that message went out.
func (a *audience) publish(c *testbed.Conn) {
	ctx, stop := context.WithCancel(context.Background())
	a.stop = stop
	a.running.Go(func() {
		for pace := time.Tick(2 * time.Millisecond); ctx.Err() == nil; <-pace {
			number := strconv.FormatInt(a.published.Load()+1, 10)
			for _, command := range []string{"PUBLISH", "SPUBLISH"} {
				if reply, err := c.Do(command, "news", number); err != nil || reply.Err() != nil {
					return
				}
			}
			a.published.Add(1)
		}
	})
}

// waitHearing waits until each listener has had a message that is yet to be published, or is closed, and returns how many are.
func (a *audience) waitHearing() (closed int) {
	a.t.Helper()
	next := a.published.Load() + 5
	for _, l := range a.listeners {
		until(a.t, l.name+" hears or is closed", func() bool { return l.heard.Load() >= next || l.closed.Load() })
		if l.closed.Load() {
			closed++
		}
	}
	return closed
}

func TestSubscribersGetEveryMessageOnceAndInOrder(t *testing.T) {
	calm(t)
	for _, flavor := range []testbed.Flavor{testbed.Redis7, testbed.Redis8, testbed.Valkey9} {
		t.Run(string(flavor), func(t *testing.T) {
			cluster := testbed.StartCluster(t, withoutPings(argoCD(flavor)))
			publishing, prompt := plainBaton(t, cluster), plainBaton(t, cluster)
			late, relays := startBehindRelays(t, cluster)
			for _, relay := range relays {
				relay.Delay(50 * time.Millisecond)
			}
			a := startAudience(t, prompt, late)
			a.publish(client(t, publishing, "AUTH "+password))
			for round := range failovers(t) {
				cluster.WaitSettled()
				a.waitHearing()
				bystander := cluster.Master().Dial()
				cluster.Failover()
				expectClosed(t, bystander, "a client of the old master")
				if closed := a.waitHearing(); closed > 0 {
					t.Fatalf("failover %d closed %d subscribers", round+1, closed)
				}
			}
			t.Logf("%d failovers: each of %d subscribers got %d messages", failovers(t), len(a.listeners), a.published.Load())
		})
	}
}

func TestSubscribersSurviveWhenTheNewsOfAFailoverComesOutOfOrder(t *testing.T) {
	calm(t)
	t.Run("announced after the demotion", func(t *testing.T) {
		cluster := testbed.StartCluster(t, withoutPings(argoCD(testbed.Redis8)))
		late, relays := startBehindRelays(t, cluster)
		a := startAudience(t, late)
		a.publish(client(t, plainBaton(t, cluster), "AUTH "+password))
		a.waitHearing()
		for _, relay := range relays {
			relay.Stall()
		}
		cluster.StartFailover()
		waitMetric(t, late, float64(len(a.listeners)), "baton_connections_moved_total")
		for _, relay := range relays {
			relay.Resume()
		}
		cluster.Sentinels[0].WaitLog("+failover-end")
		if closed := a.waitHearing(); closed > 0 {
			t.Errorf("%d subscribers were closed", closed)
		}
	})
	t.Run("named by Sentinel before the demotion", func(t *testing.T) {
		cluster := testbed.StartCluster(t, withoutPings(argoCD(testbed.Redis8)))
		var relays []*testbed.Relay
		var args []string
		for _, replica := range cluster.Replicas() {
			relays = append(relays, testbed.StartRelay(t, replica.Addr))
			args = append(args, "--address-map="+replica.Addr+"="+relays[len(relays)-1].Addr)
		}
		b := plainBaton(t, cluster, args...)
		a := startAudience(t, b)
		a.publish(client(t, b, "AUTH "+password))
		a.waitHearing()
		events := cluster.Sentinels[0].Dial()
		events.Must("SUBSCRIBE", "+promoted-slave")
		for _, relay := range relays {
			relay.Stall()
		}
		cluster.StartFailover()
		if _, err := events.Receive(); err != nil {
			t.Fatal(err)
		}
		for _, relay := range relays {
			relay.Resume()
		}
		cluster.Sentinels[0].WaitLog("+failover-end")
		if closed := a.waitHearing(); closed > 0 {
			t.Errorf("%d subscribers were closed", closed)
		}
	})
}

func TestASubscriberThatMayHaveMissedAMessageIsClosed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		args []string
		fail func(*testbed.Cluster)
	}{
		"crash":       {nil, func(c *testbed.Cluster) { c.Nodes[0].Kill() }},
		"no demotion": {[]string{"--demote=false"}, func(c *testbed.Cluster) { c.StartFailover() }},
		"writable replica": {nil, func(c *testbed.Cluster) {
			c.Nodes[0].Dial().Must("CONFIG", "SET", "replica-read-only", "no")
			c.StartFailover()
		}},
		"full resync": {nil, func(c *testbed.Cluster) {
			// The new master has all the writes, and does not know the history that they are of.
			c.Nodes[1].Dial().Must("REPLICAOF", "NO", "ONE")
			c.Nodes[1].Dial().Must("DEBUG", "CHANGE-REPL-ID")
			c.Nodes[0].Dial().Must("REPLICAOF", c.Nodes[1].IP, portOf(c.Nodes[1].Addr))
			for _, s := range c.Sentinels {
				s.Dial().Must("SENTINEL", "REMOVE", c.Group)
				s.Dial().Must("SENTINEL", "MONITOR", c.Group, c.Nodes[1].IP, portOf(c.Nodes[1].Addr), "2")
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, b := start(t, testbed.ClusterOptions{Nodes: 2, Password: password, RedisConfig: []string{"enable-debug-command yes"}}, c.args...)
			a := startAudience(t, b)
			c.fail(cluster)
			waitMaster(t, b, cluster.Nodes[1])
			if closed := a.waitHearing(); closed != len(a.listeners) {
				t.Errorf("only %d of %d were closed", closed, len(a.listeners))
			}
			waitMetric(t, b, float64(len(a.listeners)), "baton_connections_dropped_by_reason_total", "reason", "subscriber")
			b.WaitLog(`"closed_for":{"subscriber":6}`)
		})
	}
}

func TestWhichSubscribersMoveAndWhatTheySee(t *testing.T) {
	calm(t)
	for _, events := range []string{`""`, "KEA"} {
		t.Run("keyspace events "+events, func(t *testing.T) {
			options := withoutPings(argoCD(""))
			options.RedisConfig = append(options.RedisConfig, "notify-keyspace-events "+events, "user narrow on >secret &news +@all")
			cluster := testbed.StartCluster(t, options)
			b, auth := plainBaton(t, cluster), "AUTH "+password
			everything, narrow := client(t, b, auth, "PSUBSCRIBE *"), client(t, b, "AUTH narrow secret", "SUBSCRIBE news")
			mixed := client(t, b, auth, "HELLO 3", "SELECT 2", "SUBSCRIBE news", "SUBSCRIBE old", "UNSUBSCRIBE old")
			master := cluster.Failover()
			waitMetric(t, b, 1, "baton_failovers_total")

			expectClosed(t, narrow, "a subscriber that may not use the marker's channel")
			expectOn(t, mixed, master)
			contains(t, mixed.Must("CLIENT", "INFO").Text, " db=2 sub=1 psub=0 ssub=0 ", " resp=3")
			direct := master.Dial()
			direct.Must("PUBLISH", "news", "hi")
			expectReply(t, mixed, "[message news hi]")
			expect(t, mixed, "UNSUBSCRIBE", "[unsubscribe news 0]")

			frame, err := everything.Receive()
			for err == nil && strings.Contains(frame.String(), "__sentinel__:hello") {
				frame, err = everything.Receive()
			}
			if moved := events != "KEA"; moved != (err == nil) || moved && frame.String() != "[pmessage * news hi]" {
				t.Errorf("the subscriber to everything got %s, %v", frame, err)
			}
		})
	}
}

// Celery subscribes to a task's result, and sends the task without waiting for the confirmation.
func TestAHeldSubscribeIsNotLeftBehindByOtherClients(t *testing.T) {
	calm(t)
	cluster := testbed.StartCluster(t, withoutPings(argoCD("")))
	b, auth := plainBaton(t, cluster), "AUTH "+password
	var subscribers, publishers []*testbed.Conn
	for range 10 {
		subscribers, publishers = append(subscribers, client(t, b, auth, "SUBSCRIBE old")), append(publishers, client(t, b, auth))
	}
	// As a Celery caller is between two tasks.
	subscribers[0].Must("UNSUBSCRIBE")
	events := cluster.WatchEvents()
	cluster.StartFailover()
	events.Wait("+selected-slave")
	for i, subscriber := range subscribers {
		send(t, subscriber, fmt.Sprint("SUBSCRIBE result", i))
	}
	for i, publisher := range publishers {
		send(t, publisher, fmt.Sprint("PUBLISH result", i, " done"))
	}
	for i, subscriber := range subscribers {
		expectReply(t, publishers[i], "1")
		expectReply(t, subscriber, fmt.Sprintf("[subscribe result%d %d]", i, min(i+1, 2)))
		expectReply(t, subscriber, fmt.Sprintf("[message result%d done]", i))
	}
}
