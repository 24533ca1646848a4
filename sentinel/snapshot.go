package sentinel

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

// State is whether clients are served.
type State uint8

const (
	// Starting has clients wait for the first master.
	Starting State = iota
	// Serving has a master.
	Serving
	// Holding has clients wait for a failover, or for the master to return.
	Holding
	// Down is Starting or Holding that has outlasted the hold timeout.
	Down
)

func (s State) String() string { return [...]string{"starting", "serving", "holding", "down"}[s] }

// Gate is what may safely pass between clients and the master.
type Gate uint8

const (
	// Sealed is nothing.
	Sealed Gate = iota
	// Held is replies only.
	Held
	// Finishing is replies, and the rest of any half-sent request.
	Finishing
	// Open is everything.
	Open
)

func (g Gate) String() string { return [...]string{"sealed", "held", "finishing", "open"}[g] }

// Snapshot is a decision and what it rests on.
type Snapshot struct {
	State State
	Gate  Gate
	// Reason says why the state is not Serving.
	Reason string
	// Since is when serving, or the outage, began.
	Since time.Time
	Group string
	// Master is nil while none is verified. During a hold it may be on its way in or out.
	Master *Node
	// Epoch is the config epoch that the Sentinels give the master.
	Epoch uint64
	// Inherits is the ID of an earlier master whose every write Master is known to have.
	Inherits string
	// Degraded says that there is a master, and that no Sentinel vouches for it.
	Degraded bool
	// Complete says that every name, Sentinel and node has been tried at least once.
	Complete bool

	Sentinels []Sentinel
	// Nodes may list one process twice, by name and by IP address.
	Nodes    []Node
	Names    []Name
	Problems []Problem
}

// Contact is how a peer has been answering.
type Contact struct {
	Up bool
	// Error and Remedy are set if the latest query failed.
	Error, Remedy string
	// Failures counts failed queries, and Flaps changes from answering to failing.
	Failures, Flaps uint64
}

// Sentinel is one address of a Sentinel, and its last answer.
type Sentinel struct {
	Contact
	// Name is host:port as configured, and Addr one of its addresses.
	Name       string
	Addr       netip.AddrPort
	RunID      string
	Subscribed bool
	Master     string
	Epoch      uint64
	// Agrees says that it is up and names the Snapshot's master.
	Agrees bool
	// MasterDown says that it cannot reach its master, and FailingOver that it is replacing it.
	MasterDown, FailingOver bool
	// Quorum is the votes that it needs to call the master down, and Peers the other Sentinels that it knows.
	Quorum, Peers int
	// NoQuorum is why it could not lead a failover. It is asked only with Config.Audit.
	NoQuorum string
}

// Node is a Redis server, and its last answer.
type Node struct {
	Contact
	// Name is host:port as announced or configured, and Addr the address that answered.
	Name string
	Addr netip.AddrPort
	// ID changes when a connection to the node no longer means what it did.
	ID             string
	RunID, Version string
	// Role is "master", "replica", or empty if it has never answered.
	Role    string
	Loading bool
	// Writable says that a master has the replicas it needs to take writes.
	Writable bool
	// Linked says that a replica is up, loaded, and in step with the Snapshot's master.
	Linked bool
	// Lag is the bytes that a linked replica is behind, between two queries that are not simultaneous.
	Lag int64
	// FenceRefusal is its error to the latest CLIENT PAUSE.
	FenceRefusal string
	// CheckedAt is when the latest query began that Redis answered.
	CheckedAt time.Time
}

// Name is a host name and its last good answer.
type Name struct {
	Name  string
	Addrs []netip.Addr
	// Error is set if the latest lookup failed.
	Error string
	// Retries counts failed lookups, and Changes new answers.
	Retries, Changes uint64
}

// Problem is something that an operator should look at.
type Problem struct{ Text, Remedy string }

func (d *decision) snapshot(o *observations, now time.Time) *Snapshot {
	s := &Snapshot{
		State: d.state, Gate: d.gate, Reason: d.reason, Since: d.since,
		Epoch: d.master.epoch, Inherits: d.inherits, Complete: o.allTried(),
		Sentinels: make([]Sentinel, len(o.sentinels)),
		Nodes:     make([]Node, len(o.nodes)),
	}
	for i := range o.sentinels {
		v := &o.sentinels[i]
		s.Sentinels[i] = Sentinel{
			Contact: v.export(true, now), Name: v.seed.String(), Addr: v.addr, RunID: v.runID, Subscribed: v.subscribed,
			Master: v.master.String(), Epoch: v.epoch, MasterDown: v.down, Quorum: v.quorum, Peers: v.peers, NoQuorum: v.noQuorum,
			Agrees:      v.answering(now) && !d.master.none() && o.sameNode(v.master, d.master.address),
			FailingOver: v.answering(now) && v.attempt.stage != idle,
		}
	}
	slices.SortFunc(s.Sentinels, func(a, b Sentinel) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.Addr.Compare(b.Addr)) })
	for i := range o.nodes {
		s.Nodes[i] = d.exportNode(&o.nodes[i], o, now)
		if !d.master.none() && o.nodes[i].address == d.master.address {
			s.Master = &s.Nodes[i]
			s.Degraded = !slices.ContainsFunc(s.Sentinels, func(v Sentinel) bool { return v.Agrees })
		}
	}
	for _, n := range o.names {
		if len(n.addrs) != 1 || n.addrs[0].String() != n.name {
			s.Names = append(s.Names, Name{Name: n.name, Addrs: n.addrs, Error: n.err, Retries: n.retries, Changes: n.changes})
		}
	}
	return s
}

func (c *contact) export(ofSentinel bool, now time.Time) Contact {
	exported := Contact{Up: c.answering(now), Failures: c.failures, Flaps: c.flaps}
	if c.fault.failed() {
		exported.Error, exported.Remedy = c.fault.text, c.fault.remedy(ofSentinel)
	}
	return exported
}

func (d *decision) exportNode(n *nodeView, o *observations, now time.Time) Node {
	node := Node{
		Contact: n.export(false, now), Name: n.address.String(), Addr: n.addr, ID: choose(n, 0).id(),
		RunID: n.runID, Version: n.version, Loading: n.loading, CheckedAt: n.heardAt, FenceRefusal: n.pauseRefusal,
	}
	switch {
	case n.runID == "":
	case n.isMaster:
		node.Role, node.Writable = "master", n.writable
	default:
		// Sentinel kills a replica's clients when it gives it a new master, and they should be moved.
		node.Role, node.ID = "replica", node.ID+"/"+n.position.history
		master := o.node(d.master.address).position
		if node.Linked = node.Up && n.linked && !n.loading && n.position.history == master.history; node.Linked {
			node.Lag = max(master.offset-n.position.offset, 0)
		}
	}
	return node
}

// Processes returns Nodes with each process once: the master under its own name, and the others under their first.
func (s *Snapshot) Processes() []Node {
	var all []Node
	for _, n := range s.Nodes {
		twin := slices.IndexFunc(all, func(other Node) bool { return n.RunID != "" && other.RunID == n.RunID })
		switch {
		case twin < 0:
			all = append(all, n)
		case s.Master != nil && n.Name == s.Master.Name || n.Up && !all[twin].Up:
			all[twin] = n
		}
	}
	return all
}
