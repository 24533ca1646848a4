package test

import (
	"testing"

	"github.com/baton/baton/test/testbed"
)

func TestTheReplicaPortUsesOnlyLinkedReplicas(t *testing.T) {
	address := testbed.FreeAddr(t)
	cluster, b := start(t, testbed.ClusterOptions{DownAfter: patience}, "--replica-listen", address)
	first, second := cluster.Nodes[1], cluster.Nodes[2]
	waitMetric(t, b, 2, "baton_node_linked")
	var readers []*testbed.Conn
	shares := map[string]int{}
	for range 8 {
		readers = append(readers, testbed.Dial(t, address))
		shares[readers[len(readers)-1].Must("CONFIG", "GET", "port").Elems[1].Text]++
	}
	if shares[portOf(first.Addr)] != 4 || shares[portOf(second.Addr)] != 4 {
		t.Errorf("shares are %v", shares)
	}

	// It stays a replica, and cannot link.
	admin := first.Dial()
	admin.Must(words("CONFIG SET masteruser nobody masterauth wrong")...)
	admin.Must(words("CLIENT KILL TYPE master")...)
	waitMetric(t, b, 4, "baton_connections_moved_total", "port", "replica")
	for _, c := range readers {
		expectOn(t, c, second)
	}

	second.Kill()
	waitMetric(t, b, 0, "baton_node_linked")
	expect(t, readers[0], "GET k", "MASTERDOWN no replica is linked")
	expect(t, b.Dial(), "SET k v", "OK")
	second.Restart()
	waitMetric(t, b, 1, "baton_node_linked")
	expectOn(t, readers[1], second)
}

func TestTheReplicaPortSaysWhenBatonCannotLogIn(t *testing.T) {
	address := testbed.FreeAddr(t)
	cluster, b := start(t, testbed.ClusterOptions{Nodes: 2, DownAfter: patience}, "--replica-listen", address)
	waitMetric(t, b, 1, "baton_node_linked")
	admin := cluster.Nodes[1].Dial()
	admin.Must(words("CONFIG SET requirepass hunter3")...)
	admin.Must(words("CLIENT KILL TYPE normal")...)
	b.WaitLog("wrong password")
	waitMetric(t, b, 0, "baton_node_linked")
	reply, err := testbed.Dial(t, address).Do("GET", "k")
	check(t, err)
	contains(t, reply.Text, "no replica is linked", cluster.Nodes[1].Addr+": wrong password")
}

func TestAPromotedReplicasClientsLeaveIt(t *testing.T) {
	address := testbed.FreeAddr(t)
	cluster, b := start(t, testbed.ClusterOptions{DownAfter: patience}, "--replica-listen", address)
	waitMetric(t, b, 2, "baton_node_linked")
	readers := []*testbed.Conn{testbed.Dial(t, address), testbed.Dial(t, address)}
	for _, c := range readers {
		c.Must("SELECT", "1")
	}
	master := cluster.Failover()
	waitMaster(t, b, master)
	until(t, "a replica follows the new master", func() bool { return b.Metric("baton_node_linked") > 0 })
	for _, c := range readers {
		expect(t, c, "ROLE", "[slave 127.0.0.1 "+portOf(master.Addr))
	}
}
