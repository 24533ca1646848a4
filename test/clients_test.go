package test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/test/testbed"
)

// library is a client that appends 1, 2, 3 and so on to the list of its name,
// and listens on the channel of its name.
type library struct {
	name  string
	heard func(message string) bool
	// stop returns how many writes were acknowledged, and fails the test if the client saw an error.
	stop func() int
}

// startGoRedis sets what Argo CD sets. The rest, RESP3 and the pool too, is go-redis's default.
func startGoRedis(t *testing.T, b *testbed.Baton) library {
	const name = "go-redis"
	var (
		client     = redis.NewClient(&redis.Options{Addr: b.Addr, Password: password, MaxRetries: 3})
		subscriber = client.Subscribe(t.Context(), name)
		running    sync.WaitGroup
		stopping   atomic.Bool
		latest     atomic.Value
		written    int
	)
	running.Go(func() {
		for message := range subscriber.Channel() {
			latest.Store(message.Payload)
		}
	})
	running.Go(func() {
		for ; !stopping.Load(); written++ {
			if err := client.RPush(t.Context(), name, written+1).Err(); err != nil {
				t.Errorf("go-redis: %v", err)
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
	stop := sync.OnceValue(func() int {
		stopping.Store(true)
		_ = subscriber.Close()
		running.Wait()
		_ = client.Close()
		return written
	})
	t.Cleanup(func() { stop() })
	return library{name, func(message string) bool { return latest.Load() == message }, stop}
}

// startClientScript runs a script of testdata/clients with the tool of that name.
func startClientScript(t *testing.T, b *testbed.Baton, name, interpreter, script string) library {
	p := testbed.Start(t, testbed.Command{
		Name: name, Path: testbed.InstalledProgram(t, name, interpreter),
		Args: []string{absolute(t, "testdata/clients/"+script), name, portOf(b.Addr), password},
	})
	heard := func(message string) bool { return strings.Contains(p.Log(), "heard "+message) }
	return library{name, heard, func() int {
		if code := p.Stop(); code != 0 || strings.Contains(strings.ToLower(p.Log()), "error") {
			t.Fatalf("%s exited with %d, and said:\n%s", name, code, p.Log())
		}
		_, count, _ := strings.Cut(p.Log(), "wrote ")
		written, err := strconv.Atoi(strings.TrimSpace(count))
		check(t, err)
		return written
	}}
}

// waitWorking waits until the library has written to master, and has heard a message published there.
func (l library) waitWorking(t *testing.T, master *testbed.Server, message string) {
	t.Helper()
	c := master.Dial()
	before := c.Must("LLEN", l.name).Text
	until(t, l.name+" writes", func() bool { return c.Must("LLEN", l.name).Text != before })
	until(t, l.name+" subscribes", func() bool { return c.Must("PUBLISH", l.name, message).Text == "1" })
	until(t, l.name+" hears "+message, func() bool { return l.heard(message) })
}

// Like the tests of planned_test.go, this one does not run beside others.
func TestClientLibrariesComeThroughAPlannedFailover(t *testing.T) {
	options := argoCD("")
	// A replication PING just after the promotion forces a full resync, which outlasts go-redis's timeout.
	options.RedisConfig = []string{"repl-ping-replica-period 3600"}
	cluster := testbed.StartCluster(t, options)
	b := plainBaton(t, cluster)
	libraries := []library{
		startGoRedis(t, b),
		startClientScript(t, b, "ioredis", "node", "ioredis.js"),
		startClientScript(t, b, "redis-py", "python3", "redis_py.py"),
	}
	for _, l := range libraries {
		l.waitWorking(t, cluster.Master(), "before")
	}
	master := cluster.Failover()
	for _, l := range libraries {
		l.waitWorking(t, master, "after")
	}

	// Two of the libraries would hide a closed writer, by connecting again.
	waitMetric(t, b, 1, "baton_failovers_total")
	failover := status(t, b).Failovers[0]
	t.Logf("%+v", failover)
	if failover.Closed != uint64(len(libraries)) {
		t.Errorf("%d connections were closed; want only the %d subscribers", failover.Closed, len(libraries))
	}
	for _, l := range libraries {
		written := l.stop()
		list := master.Dial().Must("LRANGE", l.name, "0", "-1").Elems
		if len(list) != written {
			t.Errorf("%s wrote %d values, and the master has %d", l.name, written, len(list))
		}
		for i, value := range list {
			if value.Text != fmt.Sprint(i+1) {
				t.Fatalf("%s: value %d is %s", l.name, i+1, value)
			}
		}
	}
}
