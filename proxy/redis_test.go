package proxy

import (
	"context"
	"io"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/baton/baton/test/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Wherever a session is at rest, Redis owes it nothing, holds no transaction for
// it, and has the same settings as a new connection that they are replayed on.
func TestAtRestAgreesWithRedis(t *testing.T) {
	commands := strings.Split("PING|GET k|SET k v|NOSUCH|GET||MULTI|multi x|EXEC|EXEC x|DISCARD|DISCARD x|WATCH k|WATCH|UNWATCH|RESET|RESET x|"+
		"SELECT 1|SELECT 99|AUTH app pw|AUTH app no|AUTH no|HELLO|HELLO 2|HELLO 3|HELLO 4|HELLO 3 AUTH app pw SETNAME a|HELLO 2 AUTH app no SETNAME b|"+
		"CLIENT SETNAME c|CLIENT SETNAME é|CLIENT NO-EVICT on|CLIENT NO-TOUCH on|CLIENT SETINFO lib-name x|CLIENT ID|CLIENT CACHING yes|READONLY|"+
		"DEBUG PROTOCOL attrib|DEBUG PROTOCOL map|DEBUG PROTOCOL verbatim|DEBUG PROTOCOL bignum|BLPOP none 0.001|SCAN 0|WAIT 0 0|ECHO \"a b\"|SCRIPT EXISTS x", "|")
	state := regexp.MustCompile(` (name|flags|db|watch|user|resp|lib-name)=\S*`)
	for _, flavor := range []testbed.Flavor{testbed.Redis7, testbed.Redis8, testbed.Valkey9} {
		server := testbed.StartRedis(t, testbed.RedisOptions{Flavor: flavor, Config: []string{"user app on >pw ~* &* +@all", "enable-debug-command yes", "hz 500"}})
		random, rested := rand.New(rand.NewPCG(4, 0)), 0
		for range 400 {
			var s session
			var input string
			c, buffer := server.Dial(), make([]byte, 1+random.IntN(50))
			c.Timeout = 10 * time.Second
			await := func() {
				for !s.pinned && s.owed() {
					n, err := c.Read(buffer)
					if err != nil {
						t.Fatalf("%s: still owed a reply to %q: %v", flavor, input, err)
					}
					s.fromServer(buffer[:n])
				}
			}
			for range 1 + random.IntN(10) {
				command := commands[random.IntN(len(commands))]
				request := command + "\r\n"
				if random.IntN(2) == 0 && command != "" {
					request = testbed.Encode(strings.Fields(command)...)
				}
				// Redis 8 gives no reply to a wrong password while other replies are pending. Such a
				// connection is owed one for ever, so it never rests, and there is nothing to compare.
				if strings.Contains(command, " no") {
					await()
				}
				input += request
				s.fromClient([]byte(request))
				must(t, c.SendRaw(request))
			}
			await()
			if s.atRest() {
				rested++
				fresh := server.Dial()
				if s.settings != nil {
					requests, r := s.settings.replay()
					for must(t, fresh.SendRaw(string(requests))); r.owed > 0; {
						if n, err := fresh.Read(buffer); err != nil || !r.swallow(buffer[:n]) {
							t.Fatalf("%s: %q could not be replayed", flavor, input)
						}
					}
				}
				got, want := state.FindAllString(fresh.Must("CLIENT", "INFO").Text, -1), state.FindAllString(c.Must("CLIENT", "INFO").Text, -1)
				if len(want) < 5 || strings.Join(got, "") != strings.Join(want, "") {
					t.Fatalf("%s: after %q\nRedis has %s\nand the replay gives %s", flavor, input, want, got)
				}
				must(t, fresh.Close())
			}
			must(t, c.Close())
		}
		if rested < 200 {
			t.Errorf("%s: only %d of the conversations came to rest", flavor, rested)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve runs a proxy to a real Redis until the test ends.
func serve(t *testing.T) (*Proxy, *testbed.Conn) {
	server := testbed.StartRedis(t, testbed.RedisOptions{})
	p, err := New(Config{Listen: []string{"127.0.0.1:0"}, Loops: 2, Pipes: 2})
	must(t, err)
	p.SetRoute(Route{Gate: Open, Targets: []Target{{ID: "only", Addr: netip.MustParseAddrPort(server.Addr)}}})
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- p.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		must(t, <-ended)
	})
	return p, testbed.Dial(t, p.Addrs()[0].String())
}

func TestRelayingAllocatesNothingForARequest(t *testing.T) {
	_, c := serve(t)
	large := strings.Repeat("v", 200<<10)
	request := []byte(testbed.Encode("ECHO", "small") + "MULTI\r\nEXEC\r\n" + testbed.Encode("ECHO", large))
	reply := make([]byte, len("$5\r\nsmall\r\n+OK\r\n*0\r\n$204800\r\n\r\n")+len(large))
	const rounds = 2000
	var before, after runtime.MemStats
	for round := -10; round < rounds; round++ {
		if round == 0 {
			runtime.ReadMemStats(&before)
		}
		_, err := c.Write(request)
		must(t, err)
		_, err = io.ReadFull(c, reply)
		must(t, err)
	}
	// The runtime itself may allocate a few times meanwhile.
	if runtime.ReadMemStats(&after); after.Mallocs-before.Mallocs > rounds/10 {
		t.Errorf("%d allocations in %d rounds", after.Mallocs-before.Mallocs, rounds)
	}
}
