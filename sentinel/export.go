package sentinel

import (
	"cmp"
	"slices"
	"time"
)

func (d *decision) snapshot(o *observations, now time.Time) *Snapshot {
	s := &Snapshot{
		State: d.state, Gate: d.gate, Reason: d.reason, Since: d.since,
		Epoch: d.master.epoch, Inherits: d.inherits, AllTried: o.allTried(),
		Sentinels: d.exportSentinels(o, now), Nodes: d.exportNodes(o, now),
	}
	if at := slices.IndexFunc(s.Nodes, func(n Node) bool { return n.Name == d.master.address.String() }); at >= 0 {
		s.Master = &s.Nodes[at]
		s.Degraded = !slices.ContainsFunc(s.Sentinels, func(v Sentinel) bool { return v.Agrees })
	}
	for _, n := range o.names {
		if isLiteral := len(n.addrs) == 1 && n.addrs[0].String() == n.name; !isLiteral {
			s.Names = append(s.Names, Name{Name: n.name, Addrs: n.addrs, Error: n.err, Remedy: n.remedy, Failures: n.failures, Changes: n.changes})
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

func (d *decision) exportSentinels(o *observations, now time.Time) []Sentinel {
	all := make([]Sentinel, len(o.sentinels))
	for i := range o.sentinels {
		v := &o.sentinels[i]
		all[i] = Sentinel{
			Contact: v.export(true, now), Name: v.seed.String(), Addr: v.addr, RunID: v.runID, Subscribed: v.subscribed,
			Master: v.master.String(), Epoch: v.epoch, MasterDown: v.down, Quorum: v.quorum, Peers: v.peers, QuorumError: v.quorumError,
			Agrees:      v.answering(now) && !d.master.none() && o.sameNode(v.master, d.master.address),
			FailingOver: v.answering(now) && v.attempt.stage != idle,
			Unused:      o.unused(v),
		}
	}
	slices.SortFunc(all, func(a, b Sentinel) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.Addr.Compare(b.Addr)) })
	return all
}

// exportNodes lists the master under the name that it was chosen by, and any other under the first that answers.
func (d *decision) exportNodes(o *observations, now time.Time) []Node {
	all := make([]Node, 0, len(o.nodes))
	for i := range o.nodes {
		node := d.exportNode(&o.nodes[i], o, now)
		at := slices.IndexFunc(all, func(other Node) bool { return node.RunID != "" && other.RunID == node.RunID })
		if at < 0 {
			all = append(all, node)
			continue
		}
		twin, master := &all[at], d.master.address.String()
		if node.Name == master || node.Up && !twin.Up && twin.Name != master {
			node.Aliases = twin.Aliases
			*twin, node = node, *twin
		}
		twin.Aliases = append(twin.Aliases, node.Name)
	}
	return all
}

func (d *decision) exportNode(n *nodeView, o *observations, now time.Time) Node {
	node := Node{
		Contact: n.export(false, now), Name: n.address.String(), Addr: n.addr, ID: choose(n, 0).id(),
		RunID: n.runID, Version: n.version, Loading: n.loading, CheckedAt: n.heardAt, FenceError: n.pauseRefusal,
	}
	switch {
	case n.runID == "":
	case n.isMaster:
		node.Role, node.Writable = RoleMaster, n.writable
	default:
		// Sentinel kills a replica's clients when it gives it a new master, and they should be moved.
		node.Role, node.ID = RoleReplica, node.ID+"/"+n.position.history
		master := o.node(d.master.address).position
		if node.Linked = node.Up && n.linked && !n.loading && n.position.history == master.history; node.Linked {
			node.LagBytes = max(master.offset-n.position.offset, 0)
		}
	}
	return node
}
