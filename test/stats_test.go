package test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

// hostile would leave the title, an attribute or an element, and add to the page.
// It has no space, which a group's name cannot hold.
const hostile = `</title>"'><img/src=x/onerror=alert(1)><script>document.title=1</script>&amp;{{.}}`

func TestStatsPageAfterAFailover(t *testing.T) {
	t.Parallel()
	cluster, dns := testbed.StartCluster(t, testbed.ClusterOptions{FixedPorts: true}), testbed.StartDNS(t)
	b := ready(startWith(t, "--sentinel", nameSentinels(cluster, dns), "--dns-server", dns.Addr()))
	for range 12 {
		client(t, b)
	}
	old, master := cluster.Master(), cluster.Failover()
	// Sentinel would take ten seconds to do this.
	old.Dial().Must("REPLICAOF", master.IP, fmt.Sprint(master.Port))

	page := openPage(t)
	page.waitFor(b, map[string][]string{
		"#state":                {"Master " + master.Addr, "Replicas linked 2 of 2", "Sentinels agree 3 of 3", "Clients 12"},
		"#state.good h1":        {"Serving"},
		"#group":                {"mymaster"},
		"#nodes li:first-child": {master.Addr + " master"},
		"#nodes":                {old.Addr + " replica", "bytes behind"},
		"#sentinels":            {"sentinel-2.baton.test:26379 agrees at " + cluster.Sentinels[2].IP + " names " + master.Addr},
		"#names":                {"sentinel-0.baton.test resolves " + cluster.Sentinels[0].IP},
		"#ports":                {"master port 12 of ", "Moved 12"},
		"#failovers li":         {old.Addr + " → " + master.Addr, "12 moved 0 closed"},
	})
	page.expect(`document.querySelector("#problems")`, "null")
	page.inspect("healthy")

	page.eval(`document.querySelector("header a").click()`)
	until(t, "the page is resumed", func() bool { return page.text("header a") == "Pause updates" })
	client(t, b)
	until(t, "the page has reloaded itself", func() bool { return strings.Contains(page.text("#state"), "Clients 13") })
}

func TestStatsPageWhenDegradedWithHostileNames(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Nodes: 2, Group: hostile, DownAfter: time.Minute})
	// This Sentinel's error lists the group that it has.
	stranger := testbed.StartCluster(t, testbed.ClusterOptions{Nodes: 1, Sentinels: 1, Group: "<h1>other</h1>"}).Sentinels[0]
	dns := testbed.StartDNS(t)
	// The first Sentinel is listed twice, and has an address at which it does not listen. It counts once.
	sentinels := strings.Join([]string{nameSentinels(cluster, dns), cluster.Sentinels[0].Addr, "gone.baton.test", stranger.Addr}, ",")
	dns.Set("sentinel-0.baton.test", ip("127.0.0.1"), ip("::1"))
	b := ready(startWith(t, "--sentinel", sentinels,
		"--dns-server", dns.Addr(), "--master-name", hostile, "--hold-timeout", "1s", "--max-connections", "1"))
	client(t, b)
	waitMetric(t, b, 2, "baton_node_up")
	waitMetric(t, b, 4, "baton_sentinel_up")
	master, replica := cluster.Nodes[0], cluster.Nodes[1]
	replica.Kill()
	cluster.Sentinels[2].Kill()
	dns.SetNameMode("sentinel-1.baton.test", testbed.DNSServFail)

	page, dead := openPage(t), "sentinel-2.baton.test:"+portOf(cluster.Sentinels[2].Addr)
	page.waitFor(b, map[string][]string{
		"#state.warn": {"Serving, with 6 problems", "Master " + master.Addr, "Replicas linked 0 of 1", "Sentinels agree 2 of 4"},
		"title":       {hostile},
		"#group":      {hostile},
		"#problems": {
			"Redis " + replica.Addr + ": connection refused Remedy: ", dead, "gone.baton.test", dns.Addr(), "<h1>other</h1>", "limit is reached",
		},
		"#nodes":     {master.Addr + " master", replica.Addr + " failing"},
		"#sentinels": {dead + " failing at 127.0.0.1 connection refused", stranger.Addr + " failing", "<h1>other</h1>", "unused address at ::1"},
		"#names":     {"gone.baton.test failing", "sentinel-1.baton.test last answer kept 127.0.0.1"},
		"#failovers": {"None since baton started"},
	})
	page.inspect("degraded")

	// The policy holds even if escaping should fail.
	page.expect(`document.body.append(Object.assign(document.createElement("script"), {text: "window.ran = true"})), window.ran`, "undefined")

	cluster.Sentinels[0].Kill()
	cluster.Sentinels[1].Kill()
	page.waitFor(b, map[string][]string{"#state.warn": {"Degraded", "Master " + master.Addr, "Sentinels agree 0 of 4"}})

	master.Kill()
	waitState(t, b, "down")
	page.waitFor(b, map[string][]string{"#state.bad": {"No master", status(t, b).Reason, "Master none"}})
	page.inspect("down")
}

// browserPage is a tab of headless Chromium, driven over its DevTools pipe.
type browserPage struct {
	t        *testing.T
	commands *os.File
	replies  *os.File
	reader   *bufio.Reader
	session  string
	lastID   int
}

// devToolsResult has the fields that these tests read, of all the methods that they call.
type devToolsResult struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value string }
}

func openPage(t *testing.T) *browserPage {
	t.Helper()
	program, home := testbed.FindProgram(t, "chromium", "chromium"), t.TempDir()
	cmd := exec.Command(program, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--user-data-dir="+t.TempDir(),
		// Chromium looks up its maker's hosts at every start, and a test may query no outside DNS server.
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	theirCommands, commands, err := os.Pipe()
	check(t, err)
	defer theirCommands.Close()
	replies, theirReplies, err := os.Pipe()
	check(t, err)
	defer theirReplies.Close()

	var log strings.Builder
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}
	cmd.ExtraFiles, cmd.Stderr, cmd.WaitDelay = []*os.File{theirCommands, theirReplies}, &log, patience
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; run scripts/install-tool chromium", err)
	}
	t.Cleanup(func() {
		// Chromium ends when its pipe closes, and then removes its files.
		commands.Close()
		stuck := time.AfterFunc(patience, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
		defer stuck.Stop()
		if err := cmd.Wait(); t.Failed() {
			t.Logf("Chromium: %v\n%s", err, &log)
		}
		replies.Close()
	})
	p := &browserPage{t: t, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	target := p.must("Target.createTarget", `{"url": "about:blank"}`).TargetID
	p.session = p.must("Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, target)).SessionID
	return p
}

func (p *browserPage) call(method, params string) (devToolsResult, error) {
	p.t.Helper()
	p.lastID++
	_, err := fmt.Fprintf(p.commands, `{"id": %d, "sessionId": %q, "method": %q, "params": %s}`+"\x00", p.lastID, p.session, method, params)
	check(p.t, err)
	check(p.t, p.replies.SetReadDeadline(time.Now().Add(patience)))
	for {
		message, err := p.reader.ReadBytes(0)
		check(p.t, err)
		var reply struct {
			ID     int
			Result devToolsResult
			Error  json.RawMessage
		}
		check(p.t, json.Unmarshal(message[:len(message)-1], &reply))
		switch {
		case reply.ID != p.lastID: // an event
		case reply.Error != nil:
			return reply.Result, fmt.Errorf("%s: %s", method, reply.Error)
		default:
			return reply.Result, nil
		}
	}
}

func (p *browserPage) must(method, params string) devToolsResult {
	p.t.Helper()
	result, err := p.call(method, params)
	check(p.t, err)
	return result
}

// eval returns the value of a JavaScript expression as text. While the page loads, that may be an error's.
func (p *browserPage) eval(expression string) string {
	p.t.Helper()
	result, err := p.call("Runtime.evaluate", fmt.Sprintf(`{"expression": %q}`, "String(("+expression+"))"))
	if err != nil {
		return err.Error()
	}
	return result.Result.Value
}

func (p *browserPage) expect(expression, want string) {
	p.t.Helper()
	if got := p.eval(expression); got != want {
		p.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

// text is what a reader sees of an element, with one space between words.
func (p *browserPage) text(selector string) string {
	p.t.Helper()
	return strings.Join(strings.Fields(p.eval(fmt.Sprintf("document.querySelector(%q).innerText", selector))), " ")
}

// waitFor loads the paused page until the element of each selector shows its texts.
func (p *browserPage) waitFor(b *testbed.Baton, want map[string][]string) {
	p.t.Helper()
	testbed.Eventually(p.t, patience, func() error {
		query := fmt.Sprint("?paused&load=", p.lastID)
		p.must("Page.navigate", fmt.Sprintf(`{"url": "http://%s/stats%s"}`, b.MetricsAddr, query))
		until(p.t, "the page has loaded", func() bool { return p.eval("location.search + document.readyState") == query+"complete" })
		for selector, parts := range want {
			text := p.text(selector)
			if i := slices.IndexFunc(parts, func(part string) bool { return !strings.Contains(text, part) }); i >= 0 {
				return fmt.Errorf("%s lacks %q in:\n%s", selector, parts[i], p.text("body"))
			}
		}
		return nil
	})
}

// inspect checks what must hold of every page, on a desktop and a phone, light and dark.
// If STATS_SCREENSHOTS names a folder, it saves a picture of each there.
func (p *browserPage) inspect(name string) {
	p.t.Helper()
	p.expect(`document.querySelectorAll("script, img, link, iframe, [src], [style], [onerror], [http-equiv]").length`, "0")
	p.expect(`document.querySelectorAll("h1").length`, "1")
	p.expect(`performance.getEntriesByType("resource").length`, "0")
	for _, width := range []int{1100, 320} {
		p.must("Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width": %d, "height": 600, "deviceScaleFactor": 1, "mobile": %t}`, width, width < 600))
		p.expect("document.documentElement.scrollWidth <= "+fmt.Sprint(width), "true")
		// The colours also show that the policy lets the style sheet in.
		for scheme, background := range map[string]string{"light": "rgb(244, 245, 247)", "dark": "rgb(17, 20, 24)"} {
			p.must("Emulation.setEmulatedMedia", fmt.Sprintf(`{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme))
			p.expect("getComputedStyle(document.body).backgroundColor", background)
			if folder := os.Getenv("STATS_SCREENSHOTS"); folder != "" {
				picture := p.must("Page.captureScreenshot", fmt.Sprintf(
					`{"captureBeyondViewport": true, "clip": {"x": 0, "y": 0, "width": %d, "height": %s, "scale": 1}}`, width, p.eval("document.body.offsetHeight")))
				check(p.t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture.Data, 0o644))
			}
		}
	}
}
