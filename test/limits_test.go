package test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baton/baton/test/testbed"
)

// capped starts the static build with 1,024 descriptors, and room for 32 MiB more than it starts with.
func capped(t *testing.T, options testbed.BatonOptions) *testbed.Baton {
	options.Plain, options.OpenFiles = true, 1024
	b := ready(testbed.StartBaton(t, options))
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.Pid()))
	check(t, err)
	kib, err := strconv.ParseUint(matches(`VmData:\s+(\d+)`, string(text))[0], 10, 64)
	check(t, err)
	limit := kib<<10 + 32<<20
	check(t, unix.Prlimit(b.Pid(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	return b
}

func TestBadClientsUnderACapLeaveTheOthersServed(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, single())
	b := capped(t, cluster.BatonOptions())
	good, value := client(t, b), pattern(6<<20)
	good.Must("SET", "large", value)
	served := func(after string) {
		t.Helper()
		if good.Must("GET", "large").Text != value {
			t.Fatalf("the value changed after %s", after)
		}
	}
	each := func(n int, input string) {
		for range n {
			c := client(t, b)
			check(t, c.SetReadBuffer(4096))
			check(t, c.SendRaw(input))
		}
	}
	// More of them than there are pipes.
	each(40, "GET large\r\n")
	served("clients that never read")
	each(40, "*2147483647\r\n$536870912\r\n")
	each(5, "*1\r\n$99999999999999\r\n")
	served("huge lengths")
	each(5, testbed.Encode("EVAL", "local t = {} for i = 1, 3000 do t = {t} end return t", "0"))
	each(5, strings.Repeat("*1\r\n", 5000))
	served("deep nesting")
	each(20, strings.Repeat("MULTI\r\nEXEC\r\n", 4000))
	served("long pipelines of transactions")

	trickler := client(t, b)
	for _, c := range []byte(testbed.Encode("ECHO", "slowly")) {
		check(t, trickler.SendRaw(string(c)))
		expect(t, good, "PING", "PONG")
	}
	expectReply(t, trickler, "slowly")

	var flood []*testbed.Conn
	for range 1500 {
		flood = append(flood, b.Dial())
	}
	expectReply(t, flood[len(flood)-1], "ERR max number of clients")
	served("a flood")
	for _, c := range flood {
		check(t, c.Close())
	}
	until(t, "there is room again", func() bool { return b.Metric("baton_connections") < 200 })
	client(t, b)
	expectNone(t, b, "baton_accept_failures_total")
}

// babble stands in for a Sentinel, since a real one cannot be made to say such things.
func babble(t *testing.T, reply string) string {
	listener, err := net.Listen("tcp", testbed.FreeAddr(t))
	check(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer conn.Close()
				_ = conn.SetDeadline(time.Now().Add(3 * time.Second))
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					if lines.Text() == "hello" {
						fmt.Fprint(conn, "*0\r\n")
					} else if lines.Text() == "info" || lines.Text() == "subscribe" {
						fmt.Fprint(conn, reply)
					}
				}
			})
		}
	})
	return listener.Addr().String()
}

func TestSentinelsThatSendNonsenseHarmNothing(t *testing.T) {
	t.Parallel()
	options := testbed.StartCluster(t, testbed.ClusterOptions{Nodes: 1, DownAfter: patience}).BatonOptions()
	nonsense := []string{
		"*2000000000\r\n", "$2000000000\r\n", "*0\r\n", "*1\r\n:1\r\n", "*3\r\n$7\r\nmessage\r\n:1\r\n:2\r\n",
		strings.Repeat("*1\r\n", 600_000), "HTTP/1.1 400 Bad Request\r\n\r\n", "-\x1b[2J\xff\r\n", "-" + strings.Repeat("x", 3<<20),
	}
	var babblers []string
	for _, reply := range nonsense {
		babblers = append(babblers, babble(t, reply))
	}
	options.Args = append(options.Args, "--sentinel", strings.Join(babblers, ","))
	b := capped(t, options)
	c := client(t, b)
	for _, address := range babblers {
		until(t, address+" has been retried", func() bool { return b.Metric("baton_sentinel_retries_total", "address", address) >= 2 })
	}
	until(t, "they have been retried often", func() bool { return b.Metric("baton_sentinel_retries_total") > float64(7*len(nonsense)) })
	expect(t, c, "PING", "PONG")
	waitMetric(t, b, 3, "baton_sentinel_up")
	if log := b.Log(); strings.Contains(log, "\x1b") || strings.Count(log, "\n") > 3*len(nonsense) {
		t.Errorf("the log is:\n%.5000s", log)
	}
}

func TestIdleMemoryDoesNotDependOnTheOpenFilesLimit(t *testing.T) {
	t.Parallel()
	var highest unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &highest))
	options := testbed.StartCluster(t, single()).BatonOptions("--max-connections=2000000000")
	options.Plain = true
	for _, limit := range []uint64{256, min(highest.Max, 1<<30)} {
		options.OpenFiles = int(limit)
		if used := ready(testbed.StartBaton(t, options)).RssAnon(); used > 10<<20 {
			t.Errorf("%d KiB with a limit of %d", used>>10, limit)
		}
	}
}
