// Package sentinel follows a group of Redis Sentinels and decides which node
// clients may use, and when they must wait.
//
// A Watcher resolves names, polls and subscribes to every Sentinel, and polls
// every node that they name. One goroutine turns what it hears into immutable
// Snapshots. Nothing that happens on the network ends it.
package sentinel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/baton/baton/internal/address"
	"github.com/baton/baton/internal/resolve"
)

// Between observations, time alone can change a decision: by milliseconds during
// a failover, and otherwise by nothing finer than the hold timeout needs.
const (
	failoverTick = 5 * time.Millisecond
	calmTick     = 250 * time.Millisecond
)

// Config says what to watch. Only Sentinels is required.
type Config struct {
	// Sentinels are host[:26379]. A name with many addresses is many Sentinels.
	Sentinels []string
	// Nodes are host[:6379] to watch besides those that the Sentinels name. They
	// let a master be found when no Sentinel answers.
	Nodes []string
	// Group is the name in the Sentinels' monitor line. Empty means the only one there is.
	Group                      string
	SentinelAccess, NodeAccess Access
	// DNSServers are ip:port, and replace those of /etc/resolv.conf.
	DNSServers []string
	// HoldTimeout is how long an outage lasts before the state is Down. Zero means 30 s.
	HoldTimeout time.Duration
	// Fence pauses the old master's writes during a failover.
	Fence bool
	// CheckQuorum adds SENTINEL CKQUORUM to each poll of a Sentinel, and CheckFence
	// a CLIENT PAUSE of no length to each poll of a node. They are for a one-off check.
	CheckQuorum, CheckFence bool
	// Publish gets each Snapshot in order, on the watcher's goroutine. It must not block.
	// It is called also when nothing has changed: at least every 250 ms, and every 5 ms during a failover.
	Publish func(*Snapshot)
	Log     *zap.Logger
}

// Watcher follows one group.
type Watcher struct {
	config            Config
	seeds, givenNodes []address.Address
	resolver          *resolve.Resolver

	// inbox carries changes to the views, to be made on the watcher's goroutine.
	inbox    chan func(now time.Time)
	recheck  cue
	group    atomic.Pointer[string]
	urgent   atomic.Bool
	snapshot atomic.Pointer[Snapshot]

	// These belong to the watcher's goroutine.
	names     []*nameProbe
	sentinels []*sentinelProbe
	nodes     []*nodeProbe
	probes    sync.WaitGroup
	decision  decision
	reporter  reporter
}

// New checks the configuration. It does not touch the network.
func New(config Config) (*Watcher, error) {
	config.Log = cmp.Or(config.Log, zap.NewNop())
	config.HoldTimeout = cmp.Or(config.HoldTimeout, 30*time.Second)
	w := &Watcher{config: config, inbox: make(chan func(time.Time)), recheck: newCue()}
	var err error
	if w.seeds, err = parseAll(config.Sentinels, 26379, maxSentinels); err != nil {
		return nil, fmt.Errorf("sentinels: %w", err)
	}
	if len(w.seeds) == 0 {
		return nil, errors.New("no Sentinel is given")
	}
	if w.givenNodes, err = parseAll(config.Nodes, 6379, maxNodes); err != nil {
		return nil, fmt.Errorf("nodes: %w", err)
	}
	for _, server := range config.DNSServers {
		if _, err := netip.ParseAddrPort(server); err != nil {
			return nil, fmt.Errorf("DNS server %q: %w", server, err)
		}
	}
	if config.Group != "" {
		w.group.Store(&config.Group)
	}
	dns := resolve.System(config.DNSServers)
	dns.Log = config.Log
	w.resolver = resolve.New(dns)
	w.reporter = reporter{log: config.Log, open: map[string]*report{}}
	w.snapshot.Store(&Snapshot{Reason: "no Sentinel has answered yet", Since: time.Now(), Group: config.Group})
	return w, nil
}

func parseAll(texts []string, defaultPort uint16, limit int) ([]address.Address, error) {
	var all []address.Address
	for _, text := range texts {
		a, err := address.Parse(text, defaultPort)
		if err != nil {
			return nil, err
		}
		if all = appendNew(all, a); len(all) > limit {
			return nil, fmt.Errorf("more than %d addresses", limit)
		}
	}
	return all, nil
}

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// Snapshot returns the latest one, which must not be changed.
func (w *Watcher) Snapshot() *Snapshot { return w.snapshot.Load() }

// Recheck has the nodes asked again now. It never blocks, and is paced however often it is called.
func (w *Watcher) Recheck() { w.recheck.give() }

// Run watches until ctx ends and all its goroutines have. It is called once.
func (w *Watcher) Run(ctx context.Context) {
	defer w.probes.Wait()
	w.decision = decision{since: time.Now()}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.recheck:
			w.cueNodes()
			continue
		case change := <-w.inbox:
			change(time.Now())
		case <-timer.C:
		}
		w.decide(ctx, time.Now())
		if w.decision.failingOver {
			timer.Reset(failoverTick)
		} else {
			timer.Reset(calmTick)
		}
	}
}

func (w *Watcher) post(ctx context.Context, change func(now time.Time)) {
	select {
	case w.inbox <- change:
	case <-ctx.Done():
	}
}

func (w *Watcher) decide(ctx context.Context, now time.Time) {
	w.reconcile(ctx)
	o := w.observe()
	w.decision = w.decision.step(o, policy{holdTimeout: w.config.HoldTimeout, fence: w.config.Fence}, now)
	d := &w.decision

	snapshot := d.snapshot(o, now)
	if group := w.group.Load(); group != nil {
		snapshot.Group = *group
	}
	problems := d.problems(o, now)
	snapshot.Problems = w.reporter.update(problems, now)
	w.snapshot.Store(snapshot)
	if w.config.Publish != nil {
		w.config.Publish(snapshot)
	}

	// After Publish, so that the gate closes before the fence goes up.
	urgent := d.failingOver || d.state != Serving && now.Sub(d.since) < urgentPeriod && !d.last.none()
	if wasUrgent := w.urgent.Swap(urgent); urgent && !wasUrgent {
		w.cueNodes()
		for _, p := range w.sentinels {
			p.cue.give()
		}
	}
	w.orderNodes(ctx)
}

func (w *Watcher) cueNodes() {
	for _, p := range w.nodes {
		p.cue.give()
	}
}

func (w *Watcher) observe() *observations {
	o := &observations{
		seeds:     w.seeds,
		names:     make([]nameView, len(w.names)),
		sentinels: make([]sentinelView, len(w.sentinels)),
		nodes:     make([]nodeView, len(w.nodes)),
	}
	for i, p := range w.names {
		o.names[i] = p.view
	}
	for i, p := range w.sentinels {
		o.sentinels[i] = p.view
	}
	for i, p := range w.nodes {
		o.nodes[i] = p.view
	}
	return o
}
