package probe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/election"
	"github.com/baton/baton/internal/fault"
	"github.com/baton/baton/internal/redisconn"
)

// sentinelProbe polls and subscribes to one address of a Sentinel.
type sentinelProbe struct {
	*poller
	set     *Set
	address election.SentinelAddress
	// Behind a balancer, two links to one address may reach two Sentinels. The polled one
	// decides, and the subscription is made again until it reaches the same.
	polledRunID  atomic.Pointer[string]
	subscription atomic.Pointer[subscription]

	// These belong to the polling goroutine, and to its present link.
	id         string
	listsPeers bool
}

func notSentinel() fault.Fault {
	return fault.New(fault.WrongKind, "it is a Redis server, not a Sentinel")
}

func (p *sentinelProbe) connect(ctx context.Context, greet func(*redisconn.Link) error) (*redisconn.Link, error) {
	return p.set.config.SentinelAccess.Connect(ctx, p.address.Name.Host, p.address.Addr, greet)
}

func (p *sentinelProbe) failed(ctx context.Context, f fault.Fault) {
	p.set.post(ctx, election.SentinelFailed{Sentinel: p.address, Fault: f})
}

func (p *sentinelProbe) open(ctx context.Context) (*redisconn.Link, error) {
	return p.connect(ctx, func(l *redisconn.Link) error {
		server, err := askServer(ctx, l)
		if err != nil {
			return err
		}
		if !server.isSentinel() {
			return notSentinel()
		}
		runID := server.text("run_id")
		p.polledRunID.Store(&runID)
		if current := p.subscription.Load(); current != nil && current.runID != runID {
			current.link.Interrupt()
		}
		p.id, p.listsPeers = "", p.set.config.Discover
		if p.listsPeers {
			// An old Sentinel, or an ACL, may refuse it. Addresses are then compared.
			p.id, _ = l.Client.Do(ctx, "sentinel", "myid").Text()
		}
		return p.ask(ctx, l)
	})
}

func (p *sentinelProbe) ask(ctx context.Context, l *redisconn.Link) error {
	group, err := p.findGroup(ctx, l)
	if err != nil {
		return err
	}
	askedAt := time.Now()
	before := redis.NewMapStringStringCmd(ctx, "sentinel", "master", group)
	master := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", group)
	replicas := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "replicas", group)
	after := redis.NewMapStringStringCmd(ctx, "sentinel", "master", group)
	peers := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", group)
	pipe := l.Client.Pipeline()
	_ = pipe.BatchProcess(ctx, before, master, replicas, after) // only queues
	info := pipe.Info(ctx, "sentinel")
	if p.listsPeers {
		_ = pipe.Process(ctx, peers)
	}
	if err := cmp.Or(redisconn.Exchange(ctx, pipe), before.Err(), master.Err(), replicas.Err(), after.Err(), info.Err()); err != nil {
		if redis.HasErrorPrefix(err, "No such master") {
			groups, _ := listGroups(ctx, l) // only to improve the message
			return fault.New(fault.WrongGroup, fmt.Sprintf("wrong group name: it does not monitor %q; it has %s", group, describeGroups(groups)))
		}
		return err
	}
	// Sentinel has no transactions. An address between two epochs belongs to neither.
	if before.Val()["config-epoch"] != after.Val()["config-epoch"] {
		p.cue.Give()
		return nil
	}
	a, err := parseAnswer(after.Val(), master.Val(), replicas.Val())
	if err != nil {
		return err
	}
	// A refusal is not asked for again, which would fill the ACL log.
	p.listsPeers = p.listsPeers && peers.Err() == nil
	a.ID, a.RunID, a.PeerList = p.id, *p.polledRunID.Load(), parsePeers(peers.Val())
	a.Tilt = parseInfo(info.Val()).number("sentinel_tilt") != 0
	if p.set.config.CheckQuorum {
		// Not being allowed to ask says nothing about the quorum.
		if err := l.Client.Do(ctx, "sentinel", "ckquorum", group).Err(); redis.HasErrorPrefix(err, "NOQUORUM") {
			a.QuorumError = l.Explain(err).Text
		}
	}
	p.set.post(ctx, election.SentinelAnswered{Sentinel: p.address, AskedAt: askedAt, Answer: a})
	return nil
}

// findGroup settles for good on the first lone group that any Sentinel shows,
// so that a group added later changes nothing.
func (p *sentinelProbe) findGroup(ctx context.Context, l *redisconn.Link) (string, error) {
	if p.set.group.Load() == nil {
		groups, err := listGroups(ctx, l)
		if err != nil {
			return "", err
		}
		if len(groups) != 1 {
			return "", fault.New(fault.WrongGroup, "no group name is set, and it has "+describeGroups(groups))
		}
		p.set.group.CompareAndSwap(nil, &groups[0])
	}
	return p.set.Group(), nil
}

func listGroups(ctx context.Context, l *redisconn.Link) ([]string, error) {
	listing := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "masters")
	err := l.Client.Process(ctx, listing)
	var groups []string
	for _, entry := range listing.Val() {
		groups = append(groups, fields(entry).text("name"))
	}
	slices.Sort(groups)
	return groups, err
}

func describeGroups(groups []string) string {
	const maxListed = 20
	switch {
	case len(groups) == 0:
		return "no groups"
	case len(groups) > maxListed:
		return fmt.Sprintf("%q and %d more", groups[:maxListed], len(groups)-maxListed)
	}
	return fmt.Sprintf("%q", groups)
}
