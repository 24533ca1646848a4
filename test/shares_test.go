package test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/baton/baton/test/testbed"
)

// unlink keeps a replica from its master, until the function that it returns is called.
func unlink(replica *testbed.Server) (relink func()) {
	admin := replica.Dial()
	admin.Must(words("CONFIG SET masteruser nobody masterauth wrong")...)
	admin.Must(words("CLIENT KILL TYPE master")...)
	return func() { admin.Must("CONFIG", "SET", "masteruser", "", "masterauth", "") }
}

// servedBy returns the server's port. It asks by INFO, which baton knows to be a read, and so lets finish on a server that leaves the route.
func servedBy(c *testbed.Conn) string {
	_, rest, _ := strings.Cut(c.Must("INFO", "server").Text, "tcp_port:")
	port, _, _ := strings.Cut(rest, "\r\n")
	return port
}

// waitShares fails if any client is closed meanwhile.
func waitShares(t *testing.T, clients []*testbed.Conn, want map[*testbed.Server]int) {
	t.Helper()
	wanted := map[string]int{}
	for server, share := range want {
		wanted[portOf(server.Addr)] = share
	}
	testbed.Eventually(t, patience, func() error {
		shares := map[string]int{}
		for _, c := range clients {
			shares[servedBy(c)]++
		}
		if !maps.Equal(shares, wanted) {
			return fmt.Errorf("the shares are %v, want %v", shares, wanted)
		}
		return nil
	})
}

func TestAReplicaThatReturnsGetsItsShareAgain(t *testing.T) {
	address := testbed.FreeAddr(t)
	cluster, b := start(t, testbed.ClusterOptions{Sentinels: 1, DownAfter: patience}, "--replica-listen", address)
	stayed, returned := cluster.Nodes[1], cluster.Nodes[2]
	waitMetric(t, b, 2, "baton_node_linked")
	relink := unlink(returned)
	waitMetric(t, b, 1, "baton_node_linked")
	var readers []*testbed.Conn
	for i := range 120 {
		readers = append(readers, testbed.Dial(t, address))
		readers[i].Must("CLIENT", "SETNAME", fmt.Sprint("reader-", i))
	}
	// A move would close each of these, now or later.
	inTransaction, subscriber, scanner := testbed.Dial(t, address), testbed.Dial(t, address), testbed.Dial(t, address)
	inTransaction.Must("MULTI")
	subscriber.Must("SUBSCRIBE", "news")
	scanner.Must("SCAN", "0")
	readers = append(readers, testbed.Dial(t, address))
	waitShares(t, readers, map[*testbed.Server]int{stayed: 121})

	relink()
	waitShares(t, readers, map[*testbed.Server]int{stayed: 59, returned: 62})
	for i, c := range readers[:120] {
		expect(t, c, "CLIENT GETNAME", fmt.Sprint("reader-", i))
	}
	expect(t, inTransaction, "EXEC", "[]")
	expectOn(t, scanner, stayed)
	expect(t, stayed.Dial(), "PUBLISH news today", "1")
	expectReply(t, subscriber, "[message news today]")
	// Two loops may take the last place at once, and one client then goes back.
	if moved := b.Metric("baton_connections_moved_total", "port", "replica"); moved > 70 {
		t.Errorf("%v moves, where 62 are needed", moved)
	}
	expectNone(t, b, "baton_connections_dropped_total")
}

func TestWithFallbackReadsGoOnWhileTheOnlyReplicaIsAway(t *testing.T) {
	address := testbed.FreeAddr(t)
	cluster, b := start(t, testbed.ClusterOptions{Nodes: 2, Sentinels: 1, DownAfter: patience}, "--replica-listen", address, "--replica-fallback")
	master, replica := cluster.Nodes[0], cluster.Nodes[1]
	client(t, b, "SELECT 2", "SET k v", "WAIT 1 0")
	readers := []*testbed.Conn{testbed.Dial(t, address)}
	readers[0].Must("SELECT", "2")
	waitShares(t, readers, map[*testbed.Server]int{replica: 1})

	replica.Kill()
	waitMetric(t, b, 0, "baton_node_linked")
	readers = append(readers, testbed.Dial(t, address))
	waitShares(t, readers, map[*testbed.Server]int{master: 2})
	expect(t, readers[0], "GET k", "v")

	replica.Restart()
	waitShares(t, readers, map[*testbed.Server]int{replica: 2})
	expect(t, readers[0], "GET k", "v")
	expectNone(t, b, "baton_connections_masterdown_total")
}
