package sentinel

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// fenceLease is the length of each CLIENT PAUSE. The fence is kept up by renewing
// it and lifted by letting it run out. Redis keeps the later end and the stricter
// kind of two pauses, so this never shortens an operator's, as CLIENT UNPAUSE would.
const fenceLease = 500 * time.Millisecond

// nodeOrders is what the watcher wants of a node's probe.
type nodeOrders struct {
	addrs    []netip.Addr
	isMaster bool
	// The process fencedID, if it is the one that answers, is to be paused from fenceSince to fenceUntil.
	fencedID               string
	fenceSince, fenceUntil time.Time
}

// nodeProbe polls one Redis node, and carries out its fence.
type nodeProbe struct {
	watcher *Watcher
	cue     cue
	stop    context.CancelFunc
	orders  atomic.Pointer[nodeOrders]
	// view belongs to the watcher's goroutine, except for its address, which never changes.
	view nodeView

	// These belong to the polling goroutine.
	info        nodeInfo
	minReplicas int64 // zero until asked over this link
	pause       pause
	lastGood    netip.Addr
}

func (p *nodeProbe) interval() time.Duration {
	orders := p.orders.Load()
	switch {
	case p.watcher.urgent.Load() || time.Now().Before(orders.fenceUntil):
		return urgentInterval
	case orders.isMaster:
		return masterInterval
	}
	return pollInterval
}

func (p *nodeProbe) failed(ctx context.Context, f fault) {
	// An error reply shows that Redis lived when it was sent, which was at most about this long ago.
	const transit = 25 * time.Millisecond
	askedAt := time.Now().Add(-transit)
	p.watcher.post(ctx, func(time.Time) { p.view.hearFault(f, askedAt) })
}

// open tries each address of the node's host, beginning with the one that worked last.
func (p *nodeProbe) open(ctx context.Context) (*link, error) {
	addrs := p.orders.Load().addrs
	first := max(slices.Index(addrs, p.lastGood), 0)
	var telling fault
	for i := range addrs {
		ip := addrs[(first+i)%len(addrs)]
		l, err := p.watcher.config.NodeAccess.connect(ctx, p.view.address.Host, netip.AddrPortFrom(ip, p.view.address.Port), func(l *link) error {
			return p.greet(ctx, l)
		})
		if err == nil {
			p.lastGood = ip
			return l, nil
		}
		// A family that the node does not listen on must not make a slow node look dead.
		if f := classify(err, true, nil); i == 0 || f.fromRedis() {
			telling = f
		}
	}
	return nil, telling
}

func (p *nodeProbe) greet(ctx context.Context, l *link) error {
	text, err := l.client.Info(ctx, "server").Result()
	if err != nil {
		return err
	}
	server := parseInfo(text)
	if server.isSentinel() {
		return fault{wrongKind, "it is a Sentinel, not a Redis server"}
	}
	p.info, p.minReplicas = nodeInfo{runID: server.text("run_id"), version: server.text("redis_version")}, 0
	if version := server.text("valkey_version"); version != "" {
		p.info.version = "Valkey " + version
	}
	if p.info.runID == "" {
		return notRedis()
	}
	return p.ask(ctx, l)
}

func (p *nodeProbe) ask(ctx context.Context, l *link) error {
	orders, askedAt := p.orders.Load(), time.Now()
	if !slices.Contains(orders.addrs, l.addr.Addr()) {
		return fault{broken, "its address has changed"}
	}
	pipe := l.client.Pipeline()
	var pausing *redis.Cmd
	lease, due := p.lease(orders, l.addr, askedAt)
	if due {
		pausing = pipe.Do(ctx, "client", "pause", lease.Milliseconds(), "write")
	}
	replication, persistence := pipe.Info(ctx, "replication"), pipe.Info(ctx, "persistence")
	// An error reply is left to each command, since the pause may be refused alone.
	var reply redis.Error
	if _, err := pipe.Exec(ctx); err != nil && !errors.As(err, &reply) {
		return err
	}
	if err := errors.Join(replication.Err(), persistence.Err()); err != nil {
		return err
	}
	f := parseInfo(replication.Val(), persistence.Val())
	if _, guarded := f["min_slaves_good_slaves"]; guarded && p.minReplicas == 0 {
		p.minReplicas = askMinReplicas(ctx, l)
	}
	info, err := parseNode(p.info, f, p.minReplicas)
	if err != nil {
		return err
	}
	p.info = info

	var refusal string
	switch {
	case pausing == nil:
	case pausing.Err() != nil:
		refusal = l.explain(pausing.Err()).text
	default:
		p.pause = p.pause.renewed(orders.fenceSince, askedAt, time.Now(), lease, info.position)
	}
	paused := p.pause
	p.watcher.post(ctx, func(time.Time) {
		p.view.hearAnswer(info, l.addr, askedAt)
		if p.view.pause = paused; pausing != nil {
			p.view.pauseRefusal = refusal
		}
	})
	return nil
}

// lease returns the CLIENT PAUSE to send now, if one is due.
func (p *nodeProbe) lease(orders *nodeOrders, addr netip.AddrPort, now time.Time) (time.Duration, bool) {
	lease := min(fenceLease, orders.fenceUntil.Sub(now)).Truncate(time.Millisecond)
	// A paused replica would stop applying its master's writes.
	if lease > 0 && p.info.isMaster && orders.fencedID == (choice{runID: p.info.runID, addr: addr}).id() {
		return lease, true
	}
	return 0, p.watcher.config.CheckFence
}

// askMinReplicas is needed because INFO gives only the replicas there are. Where CONFIG is forbidden, one is assumed.
func askMinReplicas(ctx context.Context, l *link) int64 {
	const setting = "min-replicas-to-write"
	needed, _ := strconv.ParseInt(l.client.ConfigGet(ctx, setting).Val()[setting], 10, 64)
	return max(needed, 1)
}
