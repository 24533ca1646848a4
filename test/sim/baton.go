package sim

import (
	"net/netip"
	"slices"
	"time"

	"github.com/baton/baton/internal/address"
	"github.com/baton/baton/internal/election"
)

// baton is the real election.Core, in the loop of sentinel.Watcher.
type baton struct {
	*host
	core *election.Core
	tick timer
	// misses says whether one of a Sentinel's events is lost on its way here.
	misses func(*sentinel) bool

	hosts          []string
	nodeProbes     []*nodeProbe
	sentinelProbes []*sentinelProbe

	route   route
	clients []*client
	// told is the ledger's record of what has reached it.
	told told
}

func (w *world) newBaton(number int) *baton {
	config := election.Config{HoldTimeout: 30 * time.Second, Fence: true}
	for _, s := range w.sentinels {
		config.Sentinels = append(config.Sentinels, s.address)
	}
	b := &baton{host: w.newHost("baton", number, 0), core: election.New(config, wall(w.now)), misses: func(*sentinel) bool { return false }}
	b.tick = timer{clock: &w.clock, do: func() { b.step(election.Tick{CaughtUp: true}) }}
	b.tick.reset(w.between(0, time.Second))
	for i := range 2 {
		b.clients = append(b.clients, b.newClient(i+1))
	}
	return b
}

// step closes the gate before the fence goes up.
func (b *baton) step(event election.Event) {
	now := wall(b.now)
	orders := b.core.Step(event, now)
	b.steer()
	b.obeyNodes(orders.Nodes)
	b.obeySentinels(orders.Sentinels)
	b.obeyNames(orders.Hosts)
	b.tick.reset(orders.TickAt.Sub(now))
}

// obeyNames has only IP addresses to resolve.
func (b *baton) obeyNames(hosts []string) {
	if slices.Equal(hosts, b.hosts) {
		return
	}
	for _, name := range hosts {
		if !slices.Contains(b.hosts, name) {
			lookup := election.Lookup{Addrs: []netip.Addr{netip.MustParseAddr(name)}}
			b.after(0, func() { b.step(election.NameAnswered{Host: name, Lookup: lookup}) })
		}
	}
	b.hosts = slices.Clone(hosts)
}

func (b *baton) obeyNodes(orders []election.NodeOrder) {
	for i := range orders {
		order := &orders[i]
		if p := b.nodeProbe(order.Node); p != nil {
			p.fence = order.Fence
			p.setPace(order.Pace)
		} else {
			b.nodeProbes = append(b.nodeProbes, b.startNodeProbe(order))
		}
	}
	if len(b.nodeProbes) > len(orders) {
		b.nodeProbes = stopUnwanted(b.nodeProbes, func(p *nodeProbe) bool {
			return slices.ContainsFunc(orders, func(o election.NodeOrder) bool { return o.Node == p.node.address })
		})
	}
}

func (b *baton) obeySentinels(orders []election.SentinelOrder) {
	for _, order := range orders {
		at := slices.IndexFunc(b.sentinelProbes, func(p *sentinelProbe) bool { return p.address.Addr == order.Sentinel.Addr })
		if at >= 0 {
			b.sentinelProbes[at].setPace(order.Pace)
		} else {
			b.sentinelProbes = append(b.sentinelProbes, b.startSentinelProbe(order))
		}
	}
	if len(b.sentinelProbes) > len(orders) {
		b.sentinelProbes = stopUnwanted(b.sentinelProbes, func(p *sentinelProbe) bool {
			return slices.ContainsFunc(orders, func(o election.SentinelOrder) bool { return o.Sentinel == p.address })
		})
	}
}

func stopUnwanted[P interface{ stop() }](probes []P, wanted func(P) bool) []P {
	return slices.DeleteFunc(probes, func(p P) bool {
		if wanted(p) {
			return false
		}
		p.stop()
		return true
	})
}

func (b *baton) nodeProbe(a address.Address) *nodeProbe {
	for _, p := range b.nodeProbes {
		if p.node.address == a {
			return p
		}
	}
	return nil
}

// recheck is Watcher.Recheck.
func (b *baton) recheck() {
	for _, p := range b.nodeProbes {
		p.cue()
	}
}
