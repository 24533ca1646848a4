package test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

// disguise returns an address that leads to a real server, and rewrites its replies. The text must keep its length.
func disguise(t *testing.T, server *testbed.Server, text, as string) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", testbed.FreeAddr(t))
	check(t, err)
	var relaying sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		server.Kill()
		relaying.Wait()
	})
	relay := func(near net.Conn) {
		defer near.Close()
		far, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Addr)
		if err != nil {
			return
		}
		defer far.Close()
		relaying.Go(func() { _, _ = io.Copy(far, near) })
		for buffer := make([]byte, 64<<10); err == nil; {
			var n int
			n, err = far.Read(buffer)
			_, _ = near.Write(bytes.ReplaceAll(buffer[:n], []byte(text), []byte(as)))
		}
	}
	relaying.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			relaying.Go(func() { relay(near) })
		}
	})
	return listener.Addr().String()
}

func TestRedisAtMaxclientsIsTheCause(t *testing.T) {
	cluster, b := start(t, single())
	master := cluster.Nodes[0]
	admin := master.Dial()
	admin.Must("CONFIG", "SET", "maxclients", "2")
	// The links that baton has go on working, so only its clients meet the error.
	contains(t, waitProblem(t, b, "is at its maxclients of 2").Remedy, "raise that server's maxclients")
	code, output := runCheck(t, sentinelsOf(cluster))
	expectAnswer(t, code, output, 1, "unknown", "Redis "+master.Addr+": it is at its maxclients", "raise that server's maxclients")
	if strings.Contains(output, "--address-map") {
		t.Error(output)
	}
	admin.Must("CONFIG", "SET", "maxclients", "100")
	until(t, "the problem is over", func() bool { return !strings.Contains(b.Status().Body, "maxclients") })
}

func TestRedisAtMaxclientsIsTheCauseBehindAPassword(t *testing.T) {
	t.Parallel()
	redis := testbed.StartRedis(t, testbed.RedisOptions{Password: password})
	redis.Dial().Must("CONFIG", "SET", "maxclients", "1")
	b := startWith(t, "--redis", redis.Addr, "--password-file", testbed.WriteFile(t, "password", password))
	until(t, "baton has tried several times", func() bool {
		retries, _ := b.LookupMetric("baton_node_retries_total")
		return retries >= 6
	})
	if causes := captures(`"cause":"Redis [^"]*?: ([^"]*)"`, b.Log()); len(causes) != 1 || !strings.Contains(causes[0], "maxclients") {
		t.Errorf("the causes are %q", causes)
	}
}

func TestRedisAtMaxclientsIsSuspectedBehindTLS(t *testing.T) {
	t.Parallel()
	authority, address := testbed.NewAuthority(t), testbed.FreeAddr(t)
	own := authority.Issue(t, time.Hour, "127.0.0.1")
	redis := testbed.StartRedis(t, testbed.RedisOptions{Config: []string{"tls-port " + portOf(address), "tls-auth-clients no", "tls-key-file " + own.Bundle, "tls-cert-file " + own.File}})
	redis.Dial().Must("CONFIG", "SET", "maxclients", "1")
	waitProblem(t, startWith(t, "--redis", address, "--redis-tls-ca-file", authority.File), "at its maxclients")
}

// No Redis 6.0 is at hand, so a later one gives that version.
func TestARedisWithoutAWritePauseIsTheCause(t *testing.T) {
	t.Parallel()
	options := steady(2)
	options.Sentinels = 1
	cluster := testbed.StartCluster(t, options)
	master := cluster.Nodes[0]
	version := master.Info("redis_version")
	old := "6.0." + strings.Repeat("9", len(version)-len("6.0."))
	mapped := "--address-map=" + master.Addr + "=" + disguise(t, master, "redis_version:"+version, "redis_version:"+old)
	cause := "version " + old + " has no CLIENT PAUSE"
	expectRisk(t, ready(cluster.StartBaton(mapped)), "at_risk", "fence", cause, "upgrade to Redis 6.2")
	code, output := runCheck(t, sentinelsOf(cluster), mapped)
	expectAnswer(t, code, output, 0, "at_risk", cause, "upgrade to Redis 6.2")
}

func TestAServerWithoutARunIDIsTheCause(t *testing.T) {
	t.Parallel()
	b := startWith(t, "--redis", disguise(t, testbed.StartRedis(t, testbed.RedisOptions{}), "run_id:", "unused:"))
	contains(t, waitProblem(t, b, "its INFO has no run_id").Remedy, "Redis or Valkey itself")
}

func TestALowOpenFilesLimitIsTheCause(t *testing.T) {
	t.Parallel()
	options := testbed.StartCluster(t, single()).BatonOptions()
	options.OpenFiles = 128
	b := ready(testbed.StartBaton(t, options))
	for range int(b.Metric("baton_connections_limit")) {
		client(t, b)
	}
	expectReply(t, b.Dial(), "ERR max number of clients")
	const remedy = "raise the open-files limit, since 128 leaves room for no more"
	contains(t, waitProblem(t, b, "connection limit is reached").Remedy, remedy)
	b.WaitLog(remedy)
	if strings.Contains(b.Log(), "raise --max-connections") {
		t.Error(b.Log())
	}
}

func TestACertificateWithOnlyACommonNameIsTheCause(t *testing.T) {
	t.Parallel()
	authority := testbed.NewAuthority(t)
	good := authority.Issue(t, time.Hour, serviceName)
	leaf := good.Pair.Leaf
	template := &x509.Certificate{Subject: leaf.Subject, NotBefore: leaf.NotBefore, NotAfter: leaf.NotAfter}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Pair.Leaf, leaf.PublicKey, authority.Pair.PrivateKey.(*ecdsa.PrivateKey))
	check(t, err)
	address := testbed.FreeAddr(t)
	testbed.StartRedis(t, testbed.RedisOptions{Config: []string{
		"tls-port " + portOf(address), "tls-auth-clients no", "tls-key-file " + good.Bundle,
		"tls-cert-file " + testbed.WriteFile(t, "tls.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))),
	}})
	for _, name := range []string{"127.0.0.1", serviceName} {
		b := startWith(t, "--redis", address, "--redis-tls-ca-file", authority.File, "--redis-tls-server-name", name)
		contains(t, waitProblem(t, b, fmt.Sprintf("only a Common Name, %q", serviceName)).Remedy, "as a subjectAltName")
	}
}

func TestTheAdviceRetiresADeadReplica(t *testing.T) {
	t.Parallel()
	options := steady(3)
	options.Sentinels = 1
	cluster := testbed.StartCluster(t, options)
	b := ready(cluster.StartBaton())
	cluster.Nodes[2].Kill()
	advice := regexp.MustCompile(`send each Sentinel (SENTINEL RESET \w+)`)
	until(t, "baton says how to retire it", func() bool { return advice.MatchString(b.Status().Body) })
	code, output := runCheck(t, sentinelsOf(cluster))
	expectAnswer(t, code, output, 1, "ready", cluster.Nodes[2].Addr, "if it is gone for good")

	cluster.Sentinels[0].Dial().Must(words(advice.FindStringSubmatch(output)[1])...)
	until(t, "it is no problem", func() bool { return !strings.Contains(b.Status().Body, cluster.Nodes[2].Addr) })
	if code, output := runCheck(t, sentinelsOf(cluster)); code != 0 {
		t.Errorf("exit %d:\n%s", code, output)
	}
}

func TestSentinelsThatWatchTwoGroups(t *testing.T) {
	t.Parallel()
	cluster, other := testbed.StartCluster(t, single()), testbed.StartRedis(t, testbed.RedisOptions{})
	b := ready(startWith(t, sentinelsOf(cluster)))
	named := ready(cluster.StartBaton())
	cluster.Sentinels[0].Dial().Must("SENTINEL", "MONITOR", "cache", other.IP, fmt.Sprint(other.Port), "1")

	contains(t, waitProblem(t, b, "will find no master after its next start").Remedy, `set --master-name to "mymaster"`)
	b.WaitLog("has come to watch 2 groups")
	expectOn(t, client(t, b), cluster.Nodes[0])
	if strings.Contains(named.Status().Body, "groups") {
		t.Error(named.Status().Body)
	}

	code, output := runCheck(t, sentinelsOf(cluster))
	expectAnswer(t, code, output, 1, "unknown",
		fmt.Sprintf(`["cache" "mymaster"], with the masters [%s %s]`, other.Addr, cluster.Nodes[0].Addr), "another group needs a baton of its own")

	// REPLICAOF would wipe out the other group.
	code, output = runCheck(t, sentinelsOf(cluster), "--master-name=mymaster", "--redis", other.Addr)
	if code != 1 || !strings.Contains(output, `is not of the group "mymaster"`) || strings.Contains(output, "REPLICAOF") {
		t.Errorf("exit %d:\n%s", code, output)
	}
}
