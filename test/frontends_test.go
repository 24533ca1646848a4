package test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/baton/baton/test/testbed"
)

// listenSection asks each server one question, if there is one. A server's options follow it in lines.
func listenSection(name, bind, ask, want string, lines ...string) string {
	text := fmt.Sprintf("listen %s\n bind %s\n", name, bind)
	if ask != "" {
		text += fmt.Sprintf(" option tcp-check\n tcp-check send %s\\r\\n\n tcp-check expect string %s\n", ask, want)
	}
	return text + " " + strings.Join(lines, "\n ") + "\n"
}

func roleSection(name, bind, role string, lines ...string) string {
	return listenSection(name, bind, `info\ replication`, "role:"+role, lines...)
}

func checkedServers(servers ...*testbed.Server) string {
	var lines []string
	for _, s := range servers {
		lines = append(lines, fmt.Sprintf("server s%d %s check", s.Port, s.Addr))
	}
	return strings.Join(lines, "\n ")
}

func dialSeveral(t *testing.T, address string, count int) (clients []*testbed.Conn) {
	t.Helper()
	for range count {
		clients = append(clients, testbed.Dial(t, address))
	}
	return clients
}

func TestEveryPortOfAFileLeadsWhereItSays(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Sentinels: 1, DownAfter: patience})
	master, one, two := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	at := map[string]string{}
	for _, name := range words("apps jobs ordered spare any sentinels") {
		at[name] = testbed.FreeAddr(t)
	}
	nodes := checkedServers(cluster.Nodes...)
	path := testbed.WriteFile(t, "haproxy.cfg", "defaults\n mode tcp\n"+
		roleSection("apps", at["apps"], "master", nodes)+
		roleSection("jobs", at["jobs"], "master", "tcp-request connection reject if !{ src 127.0.1.0/24 }", nodes)+
		roleSection("ordered", at["ordered"], "slave", "balance first", checkedServers(two, one))+
		roleSection("spare", at["spare"], "slave", checkedServers(one)+" backup", checkedServers(two))+
		listenSection("any", at["any"], "PING", "+PONG", "balance roundrobin", checkedServers(master, one))+
		listenSection("sentinels", at["sentinels"], `SENTINEL\ get-master-addr-by-name\ `+cluster.Group, master.IP, checkedServers(cluster.Sentinels...)))
	b := ready(startWith(t, "-f", path, "--listen", at["apps"], "--sentinel", cluster.Sentinels[0].Addr))
	waitMetric(t, b, 2, "baton_node_linked")

	job := dialAs(t, "127.0.1.1", at["jobs"])
	expectLine(t, job, "SET k v", "+OK")
	if got := replyLine(t, dialAs(t, "127.0.0.1", at["jobs"]), "PING"); got != "" {
		t.Errorf("an outsider got %q", got)
	}
	waitMetric(t, b, 1, "baton_connections_denied_total", "port", "jobs")
	expectOn(t, b.Dial(), master)
	expectOn(t, testbed.Dial(t, at["sentinels"]), cluster.Sentinels[0])
	anyNode := dialSeveral(t, at["any"], 4)
	waitShares(t, anyNode, map[*testbed.Server]int{master: 2, one: 2})
	readers := append(dialSeveral(t, at["ordered"], 2), dialSeveral(t, at["spare"], 2)...)
	waitShares(t, readers, map[*testbed.Server]int{two: 4})

	relink := unlink(two)
	waitShares(t, readers, map[*testbed.Server]int{one: 4})
	relink()
	waitShares(t, readers, map[*testbed.Server]int{two: 4})

	cluster.WaitSettled()
	promoted := cluster.Failover()
	waitMaster(t, b, promoted)
	expectLine(t, job, "SET k after", "+OK")
	expect(t, promoted.Dial(), "GET k", "after")
}

// visit returns the code of an answer, or 0 if the connection is closed, and its header and body as text.
func visit(t *testing.T, source, url string) (int, string) {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}
	browser := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true, DialContext: dialer.DialContext}}
	response, err := browser.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, fmt.Sprint(response.Header, string(body))
}

func TestAGuardedPageIsNotShownByAnyOtherRoute(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, single())
	node, listen, page := cluster.Nodes[0], testbed.FreeAddr(t), testbed.FreeAddr(t)
	path := testbed.WriteFile(t, "haproxy.cfg", "defaults\n mode tcp\n"+roleSection("cache", listen, "master", checkedServers(node))+
		listenSection("console", page, "", "", "mode http", "tcp-request connection reject if { src 127.0.2.0/24 }", "monitor-uri /alive",
			"stats enable", "stats uri /page", `stats realm Night\ shift`, "stats auth ops:"+password, "stats auth dev:pass:word", "stats admin if TRUE"))
	args := []string{"-f", path, "--listen", listen, "--health-listen", page, "--metrics-listen", page, "--sentinel", cluster.Sentinels[0].Addr}
	b := ready(startWith(t, args...))

	shown := b.Log()
	for _, c := range []struct {
		login, paths string
		want         int
	}{
		{"", "/alive /healthz /readyz", 200},
		{"", "/page /page/ /page;csv /stats /status /metrics / //status /alive/../status /%73tatus", 401},
		{"ops:wrong@", "/page /status", 401},
		{"ops:@", "/page", 401},
		{"dev:" + password + "@", "/page", 401},
		{"ops:" + password + "@", "/page /page/ /stats /status /metrics", 200},
		{"dev:pass%3Aword@", "/page", 200},
	} {
		for _, route := range words(c.paths) {
			code, text := visit(t, "127.0.0.1", "http://"+c.login+page+route)
			open := c.login != "" && c.want == 200
			if code != c.want || strings.Contains(text, node.Addr) != open {
				t.Errorf("%s%s: %d, want %d:\n%.300s", c.login, route, code, c.want, text)
			}
			if code == 401 {
				contains(t, text, `Basic realm="Night shift"`)
			}
			shown += text
		}
	}
	if code, _ := visit(t, "127.0.2.1", "http://ops:"+password+"@"+page+"/page"); code != 0 {
		t.Errorf("a rejected source got %d", code)
	}
	for _, command := range []string{"-c", "status"} {
		code, output := testbed.RunBaton(t, testbed.BatonOptions{Args: append([]string{command}, args...)})
		if code != 0 {
			t.Errorf("%s: exit %d: %s", command, code, output)
		}
		shown += output
	}
	if strings.Contains(shown+b.Log(), password) {
		t.Error("the password is shown")
	}
}

func TestTheReadmesFileLoads(t *testing.T) {
	t.Parallel()
	file := matches("(?s)```\n(listen .*?)```", readDoc(t, "../README.md"))
	if len(file) != 1 {
		t.Fatalf("the README has %d files", len(file))
	}
	code, output := testbed.RunBaton(t, testbed.BatonOptions{Args: []string{"-c", "-f", testbed.WriteFile(t, "haproxy.cfg", file[0])}})
	if code != 0 {
		t.Errorf("exit %d", code)
	}
	contains(t, output, ":6379 leads to the master")
}

func TestAFailoverLosesNoWriteThatCameThroughAnotherKindOfPort(t *testing.T) {
	calm(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{DownAfter: patience})
	old := cluster.Nodes[0]
	listen, anyNode, fallback := testbed.FreeAddr(t), testbed.FreeAddr(t), testbed.FreeAddr(t)
	// Each of these ports leads to whichever node is the master, until a replica is among its servers.
	// Without its balance, the last would stand for every replica.
	path := testbed.WriteFile(t, "haproxy.cfg", "defaults\n mode tcp\n"+
		roleSection("writes", listen, "master", checkedServers(cluster.Nodes...))+
		listenSection("any", anyNode, "PING", "+PONG", checkedServers(old))+
		roleSection("reads", fallback, "slave", "balance first", checkedServers(old)))
	plainBaton(t, cluster, "-f", path, "--listen", listen, "--replica-fallback")
	running := testbed.StartWriters(t, testbed.Writer{Addr: anyNode}, testbed.Writer{Addr: anyNode, Pipeline: 16},
		testbed.Writer{Addr: fallback}, testbed.Writer{Addr: fallback, Pipeline: 16})
	master := cluster.Failover()
	until(t, "the old master is a replica", func() bool { return old.Info("role") == "slave" })
	if seen := running.Stop(master); seen.Lost+seen.Doubled > 0 {
		t.Errorf("the writers saw %+v", seen)
	}
}
