package test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

func TestADrainEndsBlockedCommandsAndLosesNoJob(t *testing.T) {
	t.Parallel()
	for name, acl := range map[string]string{"unblocked": "+@all", "CLIENT UNBLOCK is forbidden": "-client|unblock"} {
		t.Run(name, func(t *testing.T) {
			cluster, b := start(t, single(), "--drain-timeout=5m")
			direct := cluster.Nodes[0].Dial()
			direct.Must("ACL", "SETUSER", "default", acl)
			bystander, brief := cluster.Nodes[0].Dial(), client(t, b)
			var workers []*testbed.Conn
			for _, command := range []string{"BLPOP jobs 0", "BLMOVE jobs taken LEFT LEFT 3600", "XREAD BLOCK 0 STREAMS events $"} {
				workers = append(workers, client(t, b, "HELLO 2"), client(t, b, "HELLO 3"))
				send(t, workers[len(workers)-2], command)
				send(t, workers[len(workers)-1], command)
			}
			send(t, bystander, "BLPOP other 0")
			waitBlocked(t, cluster.Nodes[0], len(workers)+1)
			send(t, brief, "BLPOP brief 2.5")
			if code := b.Stop(); code != 0 {
				t.Errorf("exit %d", code)
			}
			for i, worker := range workers {
				expectClosed(t, worker, fmt.Sprint("worker ", i))
			}
			if _, err := brief.Receive(); err != nil {
				t.Errorf("a short timeout was not left to run out: %v", err)
			}
			expect(t, direct, "RPUSH jobs first", "1")
			expect(t, direct, "LLEN jobs", "1")
			expect(t, direct, "RPUSH other first", "1")
			expectReply(t, bystander, "[other first]")
			if warned := strings.Contains(b.Log(), "ended by closing"); warned != strings.HasPrefix(acl, "-") {
				t.Errorf("the log is:\n%s", b.Log())
			}
		})
	}
}

// Jobs arrive more slowly than the workers are unblocked, and at every phase of that.
func TestEveryJobPoppedInADrainIsDelivered(t *testing.T) {
	cluster, b := start(t, single())
	const workers = 100
	delivered := make(chan int, workers)
	for range workers {
		c := client(t, b)
		send(t, c, "BLPOP jobs 0")
		go func() {
			reply, _ := c.Receive()
			delivered <- len(reply.Elems) / 2
		}()
	}
	waitBlocked(t, cluster.Nodes[0], workers)
	direct, pushed := cluster.Nodes[0].Dial(), 0
	b.Signal(syscall.SIGTERM)
	for pace := time.Tick(20 * time.Millisecond); b.Running() && pushed < 1000; <-pace {
		direct.Must("RPUSH", "jobs", "job")
		pushed++
	}
	for range workers {
		pushed -= <-delivered
	}
	expect(t, direct, "LLEN jobs", fmt.Sprint(pushed))
}

func TestAReloadClosesTLSClientsOnlyAtRest(t *testing.T) {
	t.Parallel()
	authority := testbed.NewAuthority(t)
	own := authority.Issue(t, time.Hour, serviceName)
	cluster := testbed.StartCluster(t, single())
	b := ready(cluster.StartBaton("--tls-cert-file", own.Bundle))
	secure := func(command string) *testbed.Conn {
		c := b.Dial().StartTLS(authority.Trusting(serviceName))
		c.Must(words(command)...)
		return c
	}
	idle, transaction, halfSent, worker := secure("PING"), secure("MULTI"), secure("PING"), secure("PING")
	request := testbed.Encode("SET", "k", "whole")
	check(t, halfSent.SendRaw(request[:10]))
	send(t, worker, "BLPOP jobs 0")
	waitBlocked(t, cluster.Nodes[0], 1)

	b.Signal(syscall.SIGHUP)
	expectClosed(t, idle, "idle")
	expectClosed(t, worker, "worker")
	b.WaitLog("the reload waits for connections")
	// New clients are served while it waits.
	meanwhile := secure("PING")
	check(t, halfSent.SendRaw(request[10:]))
	expectReply(t, halfSent, "OK")
	expect(t, transaction, "GET k", "QUEUED")
	expect(t, transaction, "EXEC", "[whole]")
	contains(t, b.AwaitReload(0), "the reload is done", `"cut":0`)
	for _, c := range []*testbed.Conn{transaction, halfSent, meanwhile} {
		expectClosed(t, c, "at rest")
	}
	expect(t, secure("RPUSH jobs first"), "LLEN jobs", "1")
}

func TestAReloadKeepsPlainClientsWhoseLinksAreTLS(t *testing.T) {
	t.Parallel()
	options := single()
	options.Password, options.Authority = password, testbed.NewAuthority(t)
	options.Certificate = options.Authority.Issue(t, time.Hour, serviceName)
	cluster := testbed.StartCluster(t, options)
	b := ready(cluster.StartBaton(trust(options.Authority, options.Certificate, serviceName)...))
	const auth = "AUTH " + password
	idle, worker, subscriber := client(t, b, auth, "SELECT 5"), client(t, b, auth), client(t, b, auth, "SUBSCRIBE news")
	send(t, worker, "BLPOP jobs 0")
	waitBlocked(t, cluster.Nodes[0], 1)
	writers := testbed.StartWriters(t, mixedWriters(b)...)
	for range 2 {
		b.Reload(syscall.SIGHUP)
		writers.WaitProgress(2)
	}
	expectFlawless(t, writers.Stop(cluster.Nodes[0]))
	contains(t, idle.Must("CLIENT", "INFO").Text, " db=5 ")
	expectClosed(t, subscriber, "a subscriber, which has missed what was published between two links")
	cluster.Nodes[0].Dial().Must("RPUSH", "jobs", "first")
	expectReply(t, worker, "[jobs first]")
}

func TestASignalToStopOvertakesAReload(t *testing.T) {
	t.Parallel()
	own := testbed.NewAuthority(t)
	cluster := testbed.StartCluster(t, single())
	b := ready(cluster.StartBaton("--tls-cert-file", own.Issue(t, time.Hour, serviceName).Bundle, "--drain-timeout=5m"))
	c := b.Dial().StartTLS(own.Trusting(serviceName))
	c.Must("MULTI")
	b.Signal(syscall.SIGHUP)
	b.WaitLog("the reload waits for connections")
	b.Signal(syscall.SIGTERM)
	waitUnready(t, b, "draining")
	expect(t, c, "EXEC", "[]")
	if code := b.Wait(); code != 0 || strings.Contains(b.Log(), "the reload is done") {
		t.Errorf("exit %d:\n%s", code, b.Log())
	}
}

// Redis 7 panics at a CLIENT UNBLOCK of a client that a pause is holding, and lists such a client as blocked.
func TestADrainUnblocksNoClientThatAPauseHolds(t *testing.T) {
	t.Parallel()
	for _, acl := range []string{"+@all", "-multi", "-pfcount"} {
		t.Run(acl, func(t *testing.T) {
			options := single()
			options.Flavor = testbed.Redis7
			cluster, b := start(t, options, "--drain-timeout=2s")
			direct, worker, pipeline := cluster.Nodes[0].Dial(), client(t, b), client(t, b)
			direct.Must("ACL", "SETUSER", "default", acl)
			direct.Must("CLIENT", "PAUSE", "60000", "WRITE")
			send(t, worker, "BLPOP jobs 0")
			check(t, pipeline.SendRaw("EVAL return 0\r\nPING\r\n"))
			until(t, "both are held", func() bool { return strings.Count(direct.Must("CLIENT", "LIST").Text, "flags=b") >= 2 })
			b.Stop()
			expect(t, direct, "CLIENT UNPAUSE", "OK")
		})
	}
}

func TestAShortDrainStillUnblocks(t *testing.T) {
	cluster, b := start(t, single(), "--drain-timeout=1s")
	send(t, client(t, b), "BLPOP jobs 0")
	waitBlocked(t, cluster.Nodes[0], 1)
	b.Stop()
	contains(t, cluster.Nodes[0].Dial().Must("INFO", "commandstats").Text, "unblock:calls=1,")
}

// Redis counts the replicas that have the writes of one connection, and a new link has made none.
func TestWaitIsNotAnsweredForALinkThatAReloadReplaced(t *testing.T) {
	t.Parallel()
	options := testbed.ClusterOptions{Nodes: 2, Sentinels: 1, DownAfter: time.Minute, Authority: testbed.NewAuthority(t)}
	options.Certificate = options.Authority.Issue(t, time.Hour, serviceName)
	cluster := testbed.StartCluster(t, options)
	b := ready(cluster.StartBaton(trust(options.Authority, options.Certificate, serviceName)...))
	cluster.Nodes[1].Freeze()
	writer := client(t, b, "SET k unreplicated")
	b.Reload(syscall.SIGHUP)
	if reply, err := writer.Do("WAIT", "1", "100"); err == nil && reply.String() != "0" {
		t.Errorf("WAIT says that %s replicas have the write", reply)
	}
}

func TestSettingsThatGoBadWhileAReloadWaitsAreRefused(t *testing.T) {
	t.Parallel()
	own := testbed.NewAuthority(t)
	cluster := testbed.StartCluster(t, single())
	file := testbed.WriteFile(t, "baton.env", "BATON_SENTINEL="+cluster.Sentinels[0].Addr)
	b := ready(startWith(t, "--env-file", file, "--tls-cert-file", own.Issue(t, time.Hour, serviceName).Bundle))
	c := b.Dial().StartTLS(own.Trusting(serviceName))
	c.Must("MULTI")
	b.Signal(syscall.SIGHUP)
	b.WaitLog("the reload waits for connections")
	check(t, os.WriteFile(file, []byte("BATON_SENTINEL="+testbed.FreeAddr(t)), 0o600))
	expect(t, c, "EXEC", "[]")
	contains(t, b.AwaitReload(0), "refused", "lead to no master")
	expect(t, b.Dial().StartTLS(own.Trusting(serviceName)), "PING", "PONG")
}

func TestAReloadDoesNotWaitLongForAHandshakeThatNeverComes(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, single())
	b := ready(cluster.StartBaton("--tls-cert-file", testbed.NewAuthority(t).Issue(t, time.Hour, serviceName).Bundle))
	silent := b.Dial()
	waitMetric(t, b, 1, "baton_connections")
	b.Reload(syscall.SIGHUP)
	expectClosed(t, silent, "silent")
	if strings.Contains(b.Log(), "the reload waits") {
		t.Errorf("the log is:\n%s", b.Log())
	}
}

// It is the stop signal of HAProxy's image, and Go drops one that nothing listens for.
func TestASIGUSR1DuringTheExecIsObeyed(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, single())
	b, binary := startReplaceable(t, cluster.BatonOptions())
	c := client(t, b, "MULTI")
	installWrapper(t, binary, `[ -z "$BATON_RELOAD_FD" ] || kill -USR1 $$`)
	b.Reload(syscall.SIGHUP)
	waitUnready(t, b, "draining")
	expect(t, c, "EXEC", "[]")
	if code := b.Wait(); code != 0 {
		t.Errorf("exit %d", code)
	}
}
