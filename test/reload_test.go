package test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

// startReplaceable starts a ready baton from a binary of its own.
func startReplaceable(t *testing.T, options testbed.BatonOptions) (*testbed.Baton, string) {
	options.Binary = testbed.OwnBinary(t, options.Plain)
	return ready(testbed.StartBaton(t, options)), options.Binary
}

// installWrapper replaces a binary by a script that runs a command, and then baton.
func installWrapper(t *testing.T, binary, command string) {
	testbed.NeedsProgram(t, "sh")
	testbed.Install(t, testbed.WriteFile(t, "wrapper", "#!/bin/sh\n"+command+"\nexec "+testbed.BatonBinary(t, false)+` "$@"`), binary)
}

func TestReloadsCloseRefuseAndLoseNothing(t *testing.T) {
	t.Parallel()
	options := single()
	options.Password = password
	cluster := testbed.StartCluster(t, options)
	b, binary := startReplaceable(t, cluster.BatonOptions())
	const auth = "AUTH " + password
	direct, large := cluster.Nodes[0].Dial(), pattern(8<<20)
	direct.Must("SET", "large", large)

	idle := make([]*testbed.Conn, 200)
	for i := range idle {
		idle[i] = client(t, b, auth, fmt.Sprint("SELECT ", i%16), fmt.Sprint("CLIENT SETNAME idle-", i))
	}
	silent, watcher, transaction := b.Dial(), client(t, b, auth, "WATCH w"), client(t, b, auth, "MULTI", "INCR n")
	worker, halfSent, slowReader, pinned := client(t, b, auth), client(t, b, auth), client(t, b, auth), client(t, b, auth, "CLIENT REPLY ON")
	send(t, worker, "BLPOP jobs 0")
	send(t, slowReader, "GET large")
	request := testbed.Encode("SET", "half", large)
	check(t, halfSent.SendRaw(request[:len(request)/2]))
	a := startAudience(t, b)
	a.publish(client(t, b, auth))
	writers := testbed.StartWriters(t, mixedWriters(b)...)
	links := direct.Must("CLIENT", "LIST", "TYPE", "pubsub").Text

	pid, descriptors := b.Pid(), b.Descriptors()
	const reloads = 4
	for i := range reloads {
		if i%2 == 0 {
			testbed.Install(t, testbed.BatonBinary(t, false), binary)
		}
		b.Reload([]syscall.Signal{syscall.SIGHUP, syscall.SIGUSR2}[i/2%2])
		running, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		if code, body := b.Get("/readyz"); running != binary || code != 200 && !strings.Contains(body, "yet") {
			t.Fatalf("after reload %d, %q runs, and /readyz is %d %q", i+1, running, code, body)
		}
		client(t, b, auth).Close()
		writers.WaitProgress(2)
	}
	if closed := a.waitHearing(); closed > 0 {
		t.Errorf("%d subscribers were closed", closed)
	}
	expectFlawless(t, writers.Stop(cluster.Nodes[0]))
	for line := range strings.Lines(links) {
		contains(t, direct.Must("CLIENT", "LIST", "TYPE", "pubsub").Text, strings.Fields(line)[0]+" ")
	}
	for i, c := range idle {
		contains(t, c.Must("CLIENT", "INFO").Text, fmt.Sprintf(" name=idle-%d ", i), fmt.Sprintf(" db=%d ", i%16))
	}
	expect(t, silent, auth, "OK")
	expect(t, pinned, "PING", "PONG")
	expect(t, transaction, "EXEC", "[1]")
	direct.Must("SET", "w", "changed")
	watcher.Must("MULTI")
	watcher.Must("PING")
	if reply := watcher.Must("EXEC"); len(reply.Elems) > 0 {
		t.Errorf("the WATCH was forgotten: %s", reply)
	}
	direct.Must("RPUSH", "jobs", "first")
	expectReply(t, worker, "[jobs first]")
	expectReply(t, slowReader, large)
	check(t, halfSent.SendRaw(request[len(request)/2:]))
	expectReply(t, halfSent, "OK")
	expect(t, direct, "GET half", large)
	waitMetric(t, b, reloads, "baton_reloads_total", "result", "done")
	until(t, "no descriptor is left over", func() bool { return b.Descriptors() <= descriptors })
}

func TestClientsSurviveAFailoverAfterAReload(t *testing.T) {
	calm(t)
	cluster := testbed.StartCluster(t, withoutPings(argoCD("")))
	b := plainBaton(t, cluster)
	const auth = "AUTH " + password
	named, worker := client(t, b, "HELLO 3 AUTH default "+password+" SETNAME kept", "SELECT 3"), client(t, b, auth)
	sum := named.Must("SCRIPT", "LOAD", "return 7").Text
	send(t, worker, "BLPOP jobs 0")
	a := startAudience(t, b)
	a.publish(client(t, b, auth))
	b.Reload(syscall.SIGHUP)
	waitMetric(t, b, 3, "baton_sentinel_subscribed")

	// The second reload arrives in the failover, and its successor finds a master that it has not seen promoted.
	writers, old, before := testbed.StartWriters(t, mixedWriters(b)...), cluster.Master(), len(b.Log())
	cluster.StartFailover()
	b.Signal(syscall.SIGHUP)
	contains(t, b.AwaitReload(before), "the reload is done", `"cut":0`)
	master := cluster.WaitNewMaster(old)
	if log := b.Log()[before:]; !strings.Contains(log[:strings.Index(log, "the reload is done")], `"lossless":true`) {
		t.Errorf("the reload did not wait for the failover:\n%s", log)
	}
	writers.WaitProgress(5)
	expectFlawless(t, writers.Stop(master))
	if closed := a.waitHearing(); closed > 0 {
		t.Errorf("%d subscribers were closed", closed)
	}
	expect(t, named, "EVALSHA "+sum+" 0", "7")
	contains(t, named.Must("CLIENT", "INFO").Text, " name=kept ", " db=3 ", " resp=3")
	master.Dial().Must("RPUSH", "jobs", "first")
	expectReply(t, worker, "[jobs first]")
	if s := status(t, b); len(s.Failovers) != 1 {
		t.Errorf("the history is %+v", s.Failovers)
	}
}

func TestASuccessorThatFindsAnotherMasterHidesNoGap(t *testing.T) {
	t.Parallel()
	first, second := testbed.StartCluster(t, single()), testbed.StartCluster(t, single())
	file := testbed.WriteFile(t, "baton.env", "BATON_SENTINEL="+first.Sentinels[0].Addr)
	b := ready(startWith(t, "--env-file", file))
	idle, subscriber, transaction := client(t, b, "SELECT 2"), client(t, b, "SUBSCRIBE news"), client(t, b, "MULTI")
	check(t, os.WriteFile(file, []byte("BATON_SENTINEL="+second.Sentinels[0].Addr), 0o600))
	b.Reload(syscall.SIGHUP)
	expectOn(t, idle, second.Nodes[0])
	contains(t, idle.Must("CLIENT", "INFO").Text, " db=2 ")
	expectClosed(t, subscriber, "subscriber")
	expectClosed(t, transaction, "transaction")
}

func TestAClientThatDoesNotReadFromAFormerMasterHoldsUpNoReload(t *testing.T) {
	t.Parallel()
	first, second := testbed.StartCluster(t, single()), testbed.StartCluster(t, single())
	file := testbed.WriteFile(t, "baton.env", "BATON_SENTINEL="+first.Sentinels[0].Addr)
	b := ready(startWith(t, "--env-file", file, "--hold-timeout=2s"))
	large := pattern(16 << 20)
	first.Nodes[0].Dial().Must("SET", "large", large)
	reader, writer := client(t, b), client(t, b)
	send(t, reader, "GET large")
	check(t, writer.SendRaw("GET large\r\nSET k lost\r\n"))
	until(t, "the write has run", func() bool { return strings.HasPrefix(first.Nodes[0].Info("db0"), "keys=2") })
	check(t, os.WriteFile(file, []byte("BATON_SENTINEL="+second.Sentinels[0].Addr), 0o600))
	b.Reload(syscall.SIGHUP)
	b.Reload(syscall.SIGHUP)
	expectReply(t, reader, large)
	expectOn(t, reader, second.Nodes[0])
	_, _ = writer.Receive() // the value, or a part of it
	expectClosed(t, writer, "a client whose write the master lacks")
}

// Clients that bypass baton learn of a demotion only by the kill that follows it, which a successor knows nothing of.
func TestAFailoverDuringTheTrialIsFinishedFirst(t *testing.T) {
	calm(t)
	cluster := testbed.StartCluster(t, withoutPings(argoCD("")))
	options := cluster.BatonOptions()
	options.Plain = true
	b, binary := startReplaceable(t, options)
	waitMetric(t, b, 3, "baton_sentinel_subscribed")
	bypassing, gate := cluster.Master().Dial(), testbed.WriteFile(t, "gate", "")
	installWrapper(t, binary, "while [ -e "+gate+" ]; do sleep 0.02; done")
	b.Signal(syscall.SIGHUP)
	b.WaitLog(`"reloading"`)
	cluster.StartFailover()
	b.WaitLog(`"lossless"`)
	check(t, os.Remove(gate))
	contains(t, b.AwaitReload(0), "the reload is done")
	if reply, err := bypassing.Do("PING"); err == nil {
		t.Errorf("a client of the demoted master is still served: %s", reply)
	}
}

func TestAReloadIsRefusedIfAFileWasAPipe(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, single())
	listen := testbed.FreeAddr(t)
	file := testbed.WriteFile(t, "haproxy.cfg", "listen master\n bind "+listen+"\n option tcp-check\n tcp-check send info\\ replication\\r\\n\n"+
		" tcp-check expect string role:master\n server a "+cluster.Nodes[0].Addr+" check\n")
	testbed.NeedsProgram(t, "bash")
	piped := filepath.Join(t.TempDir(), "piped")
	testbed.Install(t, testbed.WriteFile(t, "piped", "#!/bin/bash\nexec "+testbed.BatonBinary(t, false)+` "$@" -f <(printf 'global\n maxconn 5\n')`), piped)
	b := ready(testbed.StartBaton(t, testbed.BatonOptions{Binary: piped, Args: []string{"-f", file, "--listen", listen}}))
	contains(t, b.TryReload(syscall.SIGHUP), "refused", "cannot be read again")
}

func TestABadFileOrBinaryChangesNothing(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, single())
	listen := testbed.FreeAddr(t)
	good := "BATON_SENTINEL=" + cluster.Sentinels[0].Addr + "\nBATON_REPLICA_LISTEN=" + listen + "\n"
	file := testbed.WriteFile(t, "baton.env", good)
	b, binary := startReplaceable(t, testbed.BatonOptions{Args: []string{"--env-file", file}})
	c, descriptors := client(t, b, "MULTI"), b.Descriptors()
	program := func(content string) func() {
		return func() { testbed.Install(t, testbed.WriteFile(t, "program", content), binary) }
	}
	settings := func(content string) func() { return func() { check(t, os.WriteFile(file, []byte(content), 0o600)) } }
	for _, bad := range []struct {
		cause string
		make  func()
	}{
		{"is not a duration", settings(good + "BATON_HOLD_TIMEOUT=soon")},
		{"address already in use", settings(strings.Replace(good, listen, cluster.Nodes[0].Addr, 1))},
		{"lead to no master", settings("BATON_SENTINEL=" + testbed.FreeAddr(t))},
		{"exec format error", program("half a download")},
		{"does not answer as baton", program("#!/bin/sh\n")},
		{"no such file", func() { check(t, os.Remove(binary)) }},
	} {
		bad.make()
		contains(t, b.TryReload(syscall.SIGHUP), "the reload was refused", bad.cause)
		contains(t, b.Status().Body, "the latest reload was refused", bad.cause)
		expect(t, c, "INCR n", "QUEUED")
		client(t, b).Close()
		settings(good)()
	}
	until(t, "no descriptor is left over", func() bool { return b.Descriptors() <= descriptors })
	testbed.Install(t, testbed.BatonBinary(t, false), binary)
	b.Reload(syscall.SIGHUP)
	expect(t, c, "EXEC", "[1 2 3 4 5 6]")
	waitMetric(t, b, 6, "baton_reloads_total", "result", "refused")
	if body := b.Status().Body; strings.Contains(body, "reload was refused") {
		t.Errorf("the problem outlives its cause:\n%s", body)
	}
}

func TestChangedSettingsTakeEffectAtAReload(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Nodes: 1, Sentinels: 2, DownAfter: time.Minute})
	first, second, replicas, socket := testbed.FreeAddr(t), testbed.FreeAddr(t), testbed.FreeAddr(t), filepath.Join(t.TempDir(), "s")
	file := filepath.Join(t.TempDir(), "baton.env")
	write := func(lines ...string) {
		check(t, os.WriteFile(file, []byte("BATON_DISCOVER=false\n"+strings.Join(lines, "\n")), 0o600))
	}
	write("BATON_SENTINEL="+cluster.Sentinels[0].Addr, "BATON_LISTEN="+first+",unix:"+socket, "BATON_REPLICA_LISTEN="+replicas, "BATON_REPLICA_FALLBACK=true")
	b := ready(testbed.StartBaton(t, testbed.BatonOptions{Args: []string{"--env-file", file}, Env: []string{"BATON_LISTEN=" + first}}))
	kept, reader, outsider, busyOutsider := client(t, b), testbed.Dial(t, replicas), dialAs(t, "127.0.2.1", first), dialAs(t, "127.0.2.1", first)
	reader.Must("PING")
	expectLine(t, outsider, "PING", "+PONG")
	expectLine(t, busyOutsider, "MULTI", "+OK")
	local, err := net.Dial("unix", socket)
	check(t, err)
	defer local.Close()
	expectLine(t, local, "PING", "+PONG")

	write("BATON_SENTINEL="+cluster.Sentinels[1].Addr, "BATON_LISTEN="+second+",unix:"+socket, "BATON_SOCKET_MODE=640", "BATON_MAX_CONNECTIONS=3", "BATON_ALLOW=127.0.0.1")
	b.Reload(syscall.SIGHUP)
	expect(t, kept, "PING", "PONG")
	expectLine(t, local, "PING", "+PONG")
	expectClosed(t, reader, "a client of a port that is gone")
	expectLine(t, busyOutsider, "EXEC", "*0")
	waitMetric(t, b, 2, "baton_connections")
	for _, c := range []net.Conn{outsider, busyOutsider, dialAs(t, "127.0.2.1", second)} {
		expectLine(t, c, "PING", "")
	}
	for _, gone := range []string{first, replicas} {
		if _, err := testbed.TryDial(t, gone); err == nil {
			t.Errorf("%s still listens", gone)
		}
	}
	expect(t, testbed.Dial(t, second), "PING", "PONG")
	expectReply(t, testbed.Dial(t, second), "ERR max number of clients")
	if s := status(t, b); len(s.Sentinels) != 1 || s.Sentinels[0].Name != cluster.Sentinels[1].Addr {
		t.Errorf("the Sentinels are %+v", s.Sentinels)
	}
	if info, err := os.Stat(socket); err != nil || info.Mode().Perm() != 0o640 {
		t.Errorf("the socket is %v, %v", info.Mode(), err)
	}

	// Another spelling of the address is another listener, which overlaps the first for a moment.
	write("BATON_SENTINEL="+cluster.Sentinels[1].Addr, "BATON_LISTEN="+strings.Replace(second, ":", ":0", 1))
	b.Reload(syscall.SIGHUP)
	expect(t, testbed.Dial(t, second), "PING", "PONG")
	expect(t, kept, "PING", "PONG")
}

func TestAnExecThatFailsAfterTheFreezeChangesNothing(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, single())
	b, binary := startReplaceable(t, cluster.BatonOptions())
	c, descriptors := client(t, b, "MULTI"), b.Descriptors()
	// It is gone after its second trial.
	installWrapper(t, binary, `if [ -e "$0.tried" ]; then rm "$0"; else : >"$0.tried"; fi`)
	contains(t, b.TryReload(syscall.SIGHUP), "refused", "cannot run")
	expect(t, c, "EXEC", "[]")
	client(t, b).Close()
	b.WaitReady()
	until(t, "no descriptor is left over", func() bool { return b.Descriptors() <= descriptors })
	b.Signal(syscall.SIGUSR1)
	if code := b.Wait(); code != 0 {
		t.Errorf("exit %d", code)
	}
}

func TestAReloadKeepsWhatWasLearnedOfTheSentinels(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Nodes: 1, DownAfter: time.Minute})
	given, searching := ready(startWith(t, "--sentinel", cluster.Sentinels[0].Addr)), ready(startWith(t, "--redis", cluster.Nodes[0].Addr))
	for _, b := range []*testbed.Baton{given, searching} {
		waitMetric(t, b, 3, "baton_sentinel_subscribed")
	}
	cluster.Sentinels[0].Kill()
	// No hello reaches baton from now on.
	cluster.Nodes[0].Dial().Must("ACL", "SETUSER", "default", "-subscribe")
	for _, b := range []*testbed.Baton{given, searching} {
		c := client(t, b, "MULTI")
		b.Reload(syscall.SIGHUP)
		expect(t, c, "EXEC", "[]")
		waitMetric(t, b, 2, "baton_sentinel_subscribed")
	}
}

func TestASuccessorThatCannotReadTheStateTakesTheListeners(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, single())
	b, binary := startReplaceable(t, cluster.BatonOptions())
	c, descriptors := client(t, b), b.Descriptors()
	installWrapper(t, binary, `[ -z "$BATON_RELOAD_FD" ] || printf '{"format":9' 1<>"/proc/self/fd/$BATON_RELOAD_FD"`)
	contains(t, b.TryReload(syscall.SIGHUP), "format 9")
	expectClosed(t, c, "a client whose state is unknown")
	client(t, b)
	until(t, "no descriptor is left over", func() bool { return b.Descriptors() <= descriptors })
}

func TestSystemdIsToldOfEachState(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, single())
	path := filepath.Join(t.TempDir(), "notify")
	systemd, err := net.ListenPacket("unixgram", path)
	check(t, err)
	defer systemd.Close()
	expectNotice := func(want string) {
		t.Helper()
		check(t, systemd.SetDeadline(time.Now().Add(patience)))
		notice := make([]byte, 100)
		if n, _, err := systemd.ReadFrom(notice); !strings.HasPrefix(string(notice[:n]), want) {
			t.Fatalf("got %q, %v; want %q", notice[:n], err, want)
		}
	}
	options := cluster.BatonOptions()
	options.Env = append(options.Env, "NOTIFY_SOCKET="+path)
	b, binary := startReplaceable(t, options)
	expectNotice("READY=1")
	for _, change := range []func(string) error{func(string) error { return nil }, os.Remove} {
		check(t, change(binary))
		b.TryReload(syscall.SIGHUP)
		expectNotice("RELOADING=1\nMONOTONIC_USEC=")
		expectNotice("READY=1")
	}
	b.Stop()
	expectNotice("STOPPING=1")
}
