package election

import (
	"net/netip"
	"time"

	"github.com/baton/baton/internal/address"
)

const (
	calmInterval = time.Second
	// masterInterval is for the master, whose change of role no event may announce.
	masterInterval = 250 * time.Millisecond
	// While clients wait, during the first urgentPeriod of an outage, the nodes are polled
	// each urgentInterval. The Sentinels are polled less, since their events bring the news.
	urgentInterval         = 25 * time.Millisecond
	urgentSentinelInterval = 100 * time.Millisecond
	urgentPeriod           = 15 * time.Second
)

// Orders is all that should be going on. A probe that is not listed is to be stopped.
type Orders struct {
	// Hosts are to be kept resolved.
	Hosts     []string
	Sentinels []SentinelOrder
	Nodes     []NodeOrder
	// TickAt is when a Tick is due.
	TickAt time.Time
}

// Pace is how a peer is to be polled.
type Pace struct {
	// Interval is the rest between two polls.
	Interval time.Duration
	// AskNow cuts the present rest short, or the next if a poll is under way. It is given once.
	AskNow bool
}

// SentinelOrder has a Sentinel polled, and subscribed to.
type SentinelOrder struct {
	Sentinel SentinelAddress
	Pace
}

// NodeOrder has a node polled at one of Addrs, of which there is at least one.
type NodeOrder struct {
	Node  address.Address
	Addrs []netip.Addr
	Pace
	Fence Fence
}

func (c *Core) order() {
	o := &c.orders
	o.Hosts, o.Sentinels, o.Nodes = o.Hosts[:0], o.Sentinels[:0], o.Nodes[:0]
	for _, n := range c.Names {
		o.Hosts = append(o.Hosts, n.Host)
	}
	urgent := c.Failover.Stage != Idle || c.State != Serving && c.Now.Sub(c.Since) < urgentPeriod && !c.last.None()
	for _, s := range c.Sentinels {
		interval := calmInterval
		if urgent {
			interval = urgentSentinelInterval
		}
		o.Sentinels = append(o.Sentinels, SentinelOrder{s.SentinelAddress, s.pace(interval)})
	}
	for _, n := range c.Nodes {
		if len(n.resolved) > 0 {
			o.Nodes = append(o.Nodes, c.orderNode(n, urgent))
		}
	}
	o.TickAt = c.tickAt()
}

func (v *View) orderNode(n *Node, urgent bool) NodeOrder {
	var fence Fence
	if n.Address == v.Fence.Node {
		fence = v.Fence
	}
	if !fence.Since.Equal(n.fence.Since) {
		n.fence, n.askNow = fence, true
	}
	interval := calmInterval
	switch {
	case urgent || v.Now.Before(fence.Until):
		interval = urgentInterval
	case n.Address == v.Master.Address:
		interval = masterInterval
	}
	return NodeOrder{Node: n.Address, Addrs: n.resolved, Pace: n.pace(interval), Fence: fence}
}

// pace does not let a peer finish a long rest when a short one is wanted.
func (c *Contact) pace(interval time.Duration) Pace {
	p := Pace{Interval: interval, AskNow: c.askNow || interval < c.interval}
	c.interval, c.askNow = interval, false
	return p
}

func (o *Observations) askNodes() {
	for _, n := range o.Nodes {
		n.askNow = true
	}
}
