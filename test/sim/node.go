package sim

import (
	"slices"
	"time"

	"github.com/baton/baton/internal/election"
)

// node is a Redis server. How it copies its master is in replication.go.
type node struct {
	*host
	runID string
	// master is nil on a master.
	master *node

	// head is all its data. history is its replication id, and inherited is
	// master_replid2 with the last offset of that, which is second_repl_offset less one.
	head      *entry
	history   string
	inherited election.Position
	// loadedKeys is those of its last full resync.
	loadedKeys int64

	uplink   *stream
	replicas []*stream
	// lag is how much longer than the network its master's stream takes to reach it.
	lag time.Duration
}

func (w *world) newNode(number int) *node {
	n := &node{host: w.newHost("node", number, 6379), runID: w.newID(), inherited: noInheritance(), lag: w.between(0, 20*ms)}
	w.after(w.between(0, replicationPing), n.pingReplicas)
	return n
}

// noInheritance is what internal/probe makes of a second_repl_offset of -1.
func noInheritance() election.Position {
	return election.Position{History: "0000000000000000000000000000000000000000", Offset: -2}
}

func (n *node) position() election.Position {
	return election.Position{History: n.history, Offset: n.head.offset}
}

func (n *node) writable() bool { return n.master == nil && n.online() >= n.minReplicas }

func (n *node) info() election.Info {
	online := n.online()
	return election.Info{
		RunID: n.runID, IsMaster: n.master == nil, LinkUp: n.linkUp(),
		Writable: online >= n.minReplicas, Syncing: n.minReplicas > 0 && n.connected() > online,
		Position: n.position(), Inherited: n.inherited, Keys: n.head.keys, LoadedNothing: n.loadedKeys == 0,
	}
}

// set runs a client's write, and reports false for -READONLY and -NOREPLICAS.
func (n *node) set(w *write) bool {
	const size = 40
	if !n.writable() {
		return false
	}
	n.advance(&entry{n.head, n.head.offset + size, n.head.keys + 1, w})
	n.ledger.ran(w, n)
	return true
}

// publishHello is replicated from a master, even one with too few replicas.
func (n *node) publishHello() {
	const size = 140
	if n.master == nil {
		n.append(size)
	}
}

// pause is CLIENT PAUSE WRITE. Of two pauses the later end wins.
func (n *node) pause(length time.Duration) {
	if !n.paused() {
		n.note(n.name, "pauses", "")
		n.after(length, n.resume)
	}
	n.pausedUntil = max(n.pausedUntil, n.now+length)
}

func (n *node) resume() {
	if n.cpu.stalled() {
		n.cpu.run(nil, n.resume)
		return
	}
	if n.paused() {
		n.at(n.pausedUntil, n.resume)
		return
	}
	n.note(n.name, "resumes", "")
	n.catchUp()
	for _, c := range slices.Clone(n.accepted) {
		c.release()
	}
}

// killClients is CLIENT KILL of the normal and the pub/sub clients.
func (n *node) killClients(caller *conn) {
	for _, c := range slices.Clone(n.accepted) {
		if c != caller && !c.replication {
			c.kill()
		}
	}
}

func (n *node) crash(how life) {
	n.die(how)
	n.dropUplink()
}

// restart brings it back as a master with no data.
func (n *node) restart() {
	n.note(n.name, "restarts", "")
	n.life, n.runID, n.master = alive, n.newID(), nil
	n.head, n.history, n.inherited, n.loadedKeys = &entry{}, n.newID(), noInheritance(), 0
}
