package election

import (
	"net/netip"
	"slices"
	"time"

	"github.com/baton/baton/internal/address"
)

// These bound goroutines, descriptors and metric labels, whatever DNS and the Sentinels say.
const (
	MaxSentinels = 64
	MaxNodes     = 64
)

// unlistedGrace is how long a Sentinel that has left DNS is still listened to. A
// pod that is being deleted leaves DNS first, and then leads a failover.
const unlistedGrace = time.Minute

// reconcile makes the observations those of the names, Sentinels and nodes that are wanted now.
func (v *View) reconcile() {
	v.reconcileNodes()
	v.reconcileNames()
	v.reconcileSentinels()
	for _, n := range v.Nodes {
		if addrs := v.Name(n.Address.Host).Addrs; !slices.Equal(addrs, n.resolved) {
			n.resolved, n.askNow = addrs, true
		}
	}
}

// reconcileNodes includes the replicas, so that their names are known before DNS may fail.
func (v *View) reconcileNodes() {
	wanted := make([]address.Address, 0, MaxNodes)
	want := func(addresses ...address.Address) {
		for _, a := range addresses {
			if a.Port != 0 && len(wanted) < MaxNodes && !slices.Contains(wanted, a) {
				wanted = append(wanted, a)
			}
		}
	}
	want(v.Master.Address)
	if v.Now.Before(v.Fence.Until) {
		want(v.Fence.Node)
	}
	for _, s := range v.Sentinels {
		want(s.Master, s.Failover.Candidate)
	}
	want(v.Config.Nodes...)
	for _, s := range v.Sentinels {
		want(s.Replicas...)
	}

	v.Nodes = slices.DeleteFunc(v.Nodes, func(n *Node) bool { return !slices.Contains(wanted, n.Address) })
	if len(v.Nodes) == len(wanted) {
		return
	}
	for _, a := range wanted {
		at, found := slices.BinarySearchFunc(v.Nodes, a, func(n *Node, a address.Address) int { return n.Address.Compare(a) })
		if !found {
			v.Nodes = slices.Insert(v.Nodes, at, &Node{Address: a})
		}
	}
}

func (v *View) reconcileNames() {
	wanted := make([]string, 0, MaxNodes)
	for _, given := range v.Config.Sentinels {
		wanted = append(wanted, given.Host)
	}
	for _, n := range v.Nodes {
		wanted = append(wanted, n.Address.Host)
	}
	v.Names = slices.DeleteFunc(v.Names, func(n *Name) bool { return !slices.Contains(wanted, n.Host) })
	for _, host := range wanted {
		if !slices.ContainsFunc(v.Names, func(n *Name) bool { return n.Host == host }) {
			v.Names = append(v.Names, &Name{Host: host})
		}
	}
}

func (v *View) reconcileSentinels() {
	for _, given := range v.Config.Sentinels {
		for _, ip := range v.Name(given.Host).Addrs {
			v.listSentinel(SentinelAddress{given, netip.AddrPortFrom(ip, given.Port)})
		}
	}
	v.Sentinels = slices.DeleteFunc(v.Sentinels, func(s *Sentinel) bool {
		unlistedFor := v.Now.Sub(s.listedAt)
		leading := s.Failover.Stage != Idle && v.Now.Sub(s.Failover.began) < slowFailover
		return unlistedFor > 0 && (unlistedFor >= unlistedGrace || !s.Answering(v.Now) && !leading)
	})
}

func (v *View) listSentinel(a SentinelAddress) {
	at := slices.IndexFunc(v.Sentinels, func(s *Sentinel) bool { return s.SentinelAddress == a })
	if at >= 0 {
		v.Sentinels[at].listedAt = v.Now
	} else if len(v.Sentinels) < MaxSentinels {
		v.Sentinels = append(v.Sentinels, &Sentinel{SentinelAddress: a, listedAt: v.Now})
	}
}
