package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/baton/baton/test/testbed"
)

// A fault lasts on either side of downAfter, so that only some end in a failover.
const (
	downAfter     = 2 * time.Second
	shortestFault = 300 * time.Millisecond
	longestFault  = 5 * time.Second
)

// kind is a way to disturb a settled cluster.
type kind struct {
	name   string
	weight int
	// planned says that no acknowledged write may be lost.
	planned bool
	// inject returns once it has undone what it did.
	inject func(r *rig, f fault)
}

// fault is a kind with all its random choices made.
type fault struct {
	kind
	number int
	pick   int
	length time.Duration
}

func kinds() []kind {
	return []kind{
		{"planned failover", 5, true, func(r *rig, _ fault) { r.cluster.Failover() }},
		{"planned failover, DNS down", 1, true, failOverWithoutDNS},
		{"failover, leader killed", 1, false, killLeader},
		{"kill master", 2, false, killMaster},
		{"restart master", 1, false, restartMaster},
		{"kill replica", 1, false, on(replica, kill)},
		{"freeze master", 1, false, on(master, freeze)},
		{"freeze replica or Sentinel", 1, false, on(bystander, freeze)},
		{"cut master", 1, false, on(master, cut)},
		{"cut replica or Sentinel", 1, false, on(bystander, cut)},
		{"stall master", 1, false, on(master, stall)},
		{"stall replica or Sentinel", 1, false, on(bystander, stall)},
		{"restart Sentinel", 1, false, on(sentinel, kill)},
		{"reset Sentinel", 1, false, resetSentinel},
		{"DNS outage", 1, false, breakDNS},
		{"restart proxy", 1, false, func(r *rig, f fault) { choose(r.proxies, f).restart() }},
	}
}

func kindsNamed(part string) []kind {
	return slices.DeleteFunc(kinds(), func(k kind) bool {
		return !strings.Contains(strings.ToLower(k.name), strings.ToLower(part))
	})
}

// plan deals from shuffled decks, so that a long run leaves out no kind.
func plan(seed uint64, count int, from []kind) []fault {
	random := rand.New(rand.NewPCG(seed, 0))
	var deck []kind
	for _, k := range from {
		deck = append(deck, slices.Repeat([]kind{k}, k.weight)...)
	}
	faults := make([]fault, count)
	for i := range faults {
		if i%len(deck) == 0 {
			random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		length := shortestFault + time.Duration(random.Int64N(int64(longestFault-shortestFault)))
		faults[i] = fault{kind: deck[i%len(deck)], number: i + 1, pick: int(random.Int32()), length: length}
	}
	return faults
}

func choose[T any](among []T, f fault) T { return among[f.pick%len(among)] }

func master(c *testbed.Cluster) []*testbed.Server   { return []*testbed.Server{c.Master()} }
func replica(c *testbed.Cluster) []*testbed.Server  { return c.Replicas() }
func sentinel(c *testbed.Cluster) []*testbed.Server { return c.Sentinels }
func bystander(c *testbed.Cluster) []*testbed.Server {
	return slices.Concat(c.Replicas(), c.Sentinels)
}

func kill(s *testbed.Server) (undo func())   { s.Kill(); return s.Restart }
func freeze(s *testbed.Server) (undo func()) { s.Freeze(); return s.Thaw }
func cut(s *testbed.Server) (undo func())    { s.Relay.Cut(); return s.Relay.Resume }
func stall(s *testbed.Server) (undo func())  { s.Relay.Stall(); return s.Relay.Resume }

// on harms one of the targets for the length of the fault.
func on(targets func(*testbed.Cluster) []*testbed.Server, harm func(*testbed.Server) func()) func(*rig, fault) {
	return func(r *rig, f fault) {
		undo := harm(choose(targets(r.cluster), f))
		time.Sleep(f.length)
		undo()
	}
}

// killMaster waits for the failover. A master that came back sooner would be
// empty, and would empty its replicas.
func killMaster(r *rig, _ fault) {
	old := r.cluster.Master()
	old.Kill()
	r.cluster.WaitNewMaster(old)
	old.Restart()
}

// restartMaster brings the master back before Sentinel misses it, from a snapshot a moment old.
func restartMaster(r *rig, _ fault) {
	node := r.cluster.Master()
	r.must(node.Client().Save(context.Background()).Err())
	node.Restart()
}

// killLeader strikes within 1.25 s, which spans the steps up to the promotion being announced.
func killLeader(r *rig, f fault) {
	leader := r.cluster.StartFailover()
	time.Sleep(f.length / 4)
	leader.Kill()
	time.Sleep(f.length)
	leader.Restart()
}

func resetSentinel(r *rig, f fault) {
	r.must(choose(r.cluster.Sentinels, f).Client().Do(context.Background(), "SENTINEL", "RESET", r.cluster.Group).Err())
}

func dnsFailure(f fault) testbed.DNSMode {
	return choose([]testbed.DNSMode{testbed.DNSDrop, testbed.DNSServFail, testbed.DNSNXDomain, testbed.DNSRefuse}, f)
}

func breakDNS(r *rig, f fault) {
	r.dns.SetMode(dnsFailure(f))
	time.Sleep(f.length)
	r.dns.SetMode(testbed.DNSAnswer)
}

func failOverWithoutDNS(r *rig, f fault) {
	r.dns.SetMode(dnsFailure(f))
	time.Sleep(f.length)
	r.cluster.Failover()
	r.waitServed()
	r.dns.SetMode(testbed.DNSAnswer)
}
