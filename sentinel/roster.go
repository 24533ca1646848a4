package sentinel

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/baton/baton/internal/address"
	"github.com/baton/baton/internal/resolve"
)

// These bound goroutines, descriptors and metric labels, whatever DNS and the Sentinels say.
const (
	maxSentinels = 64
	maxNodes     = 64
)

// unlistedGrace is how long a Sentinel that has left DNS is still listened to. A
// pod that is being deleted leaves DNS first, and then leads a failover.
const unlistedGrace = time.Minute

// nameProbe keeps one host resolved.
type nameProbe struct {
	stop context.CancelFunc
	view nameView // belongs to the watcher's goroutine
}

// reconcile starts a probe for each name, Sentinel and node that is wanted, and stops the others.
func (w *Watcher) reconcile(ctx context.Context) {
	nodes := w.wantedNodes()
	var hosts []string
	for _, a := range slices.Concat(w.seeds, nodes) {
		hosts = appendNew(hosts, a.Host)
	}
	w.reconcileNames(ctx, hosts)
	w.reconcileSentinels(ctx)

	w.nodes = slices.DeleteFunc(w.nodes, func(p *nodeProbe) bool {
		return retire(p.stop, slices.Contains(nodes, p.view.address))
	})
	for _, a := range nodes {
		at, found := slices.BinarySearchFunc(w.nodes, a, func(p *nodeProbe, a address.Address) int { return p.view.address.Compare(a) })
		if !found {
			w.nodes = slices.Insert(w.nodes, at, &nodeProbe{watcher: w, cue: newCue(), stop: func() {}, view: nodeView{address: a}})
		}
		w.nodes[at].view.resolved = w.addrsOf(a.Host)
	}
}

// retire stops a probe that is not wanted, and reports whether it did.
func retire(stop context.CancelFunc, wanted bool) bool {
	if !wanted {
		stop()
	}
	return !wanted
}

// wantedNodes includes the replicas, so that their names are known before DNS may fail.
func (w *Watcher) wantedNodes() []address.Address {
	nodes := []address.Address{w.decision.master.address}
	if time.Now().Before(w.decision.fence.until) {
		nodes = appendNew(nodes, w.decision.fence.node)
	}
	for _, p := range w.sentinels {
		nodes = appendNew(nodes, p.view.master, p.view.attempt.candidate)
	}
	nodes = appendNew(nodes, w.givenNodes...)
	for _, p := range w.sentinels {
		nodes = appendNew(nodes, p.view.replicas...)
	}
	nodes = slices.DeleteFunc(nodes, func(a address.Address) bool { return a == address.Address{} })
	return nodes[:min(len(nodes), maxNodes)]
}

func (w *Watcher) addrsOf(host string) []netip.Addr {
	for _, p := range w.names {
		if p.view.name == host {
			return p.view.addrs
		}
	}
	return nil
}

func (w *Watcher) reconcileNames(ctx context.Context, hosts []string) {
	w.names = slices.DeleteFunc(w.names, func(p *nameProbe) bool { return retire(p.stop, slices.Contains(hosts, p.view.name)) })
	for _, host := range hosts {
		if slices.ContainsFunc(w.names, func(p *nameProbe) bool { return p.view.name == host }) {
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		p := &nameProbe{stop: stop, view: nameView{name: host}}
		w.names = append(w.names, p)
		w.probes.Go(func() {
			w.resolver.Watch(ctx, host, func(a resolve.Answer) {
				view := nameView{name: host, addrs: a.Addrs, tried: true, failures: a.Retries, changes: a.Changes}
				if a.Err != nil {
					view.err, view.remedy = a.Err.Error(), resolve.Remedy(a.Err)
				}
				w.post(ctx, func(time.Time) { p.view = view })
			})
		})
	}
}

func (w *Watcher) reconcileSentinels(ctx context.Context) {
	now := time.Now()
	w.sentinels = slices.DeleteFunc(w.sentinels, func(p *sentinelProbe) bool {
		v := &p.view
		if slices.Contains(w.addrsOf(v.seed.Host), v.addr.Addr()) {
			p.listedAt = now
			return false
		}
		leading := v.attempt.stage != idle && now.Sub(v.attempt.began) < slowFailover
		return retire(p.stop, now.Sub(p.listedAt) < unlistedGrace && (v.answering(now) || leading))
	})
	for _, seed := range w.seeds {
		for _, ip := range w.addrsOf(seed.Host) {
			addr := netip.AddrPortFrom(ip, seed.Port)
			if len(w.sentinels) == maxSentinels ||
				slices.ContainsFunc(w.sentinels, func(p *sentinelProbe) bool { return p.view.seed == seed && p.view.addr == addr }) {
				continue
			}
			ctx, stop := context.WithCancel(ctx)
			p := &sentinelProbe{watcher: w, cue: newCue(), stop: stop, listedAt: now, view: sentinelView{seed: seed, addr: addr}}
			w.sentinels = append(w.sentinels, p)
			w.probes.Go(func() { poll(ctx, p, p.cue) })
			w.probes.Go(func() { p.listen(ctx) })
		}
	}
}

// orderNodes tells each node's probe what the decision wants of it, and starts it once its host has an address.
func (w *Watcher) orderNodes(ctx context.Context) {
	d := &w.decision
	for _, p := range w.nodes {
		if len(p.view.resolved) == 0 {
			continue
		}
		orders := nodeOrders{addrs: p.view.resolved, isMaster: p.view.address == d.master.address}
		if p.view.address == d.fence.node {
			orders.fencedID, orders.fenceSince, orders.fenceUntil = d.fence.masterID, d.fence.since, d.fence.until
		}
		last := p.orders.Load()
		if last != nil && last.isMaster == orders.isMaster && last.fenceSince.Equal(orders.fenceSince) && slices.Equal(last.addrs, orders.addrs) {
			continue
		}
		p.orders.Store(&orders)
		if last != nil {
			p.cue.give()
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		p.stop = stop
		w.probes.Go(func() { poll(ctx, p, p.cue) })
	}
}
