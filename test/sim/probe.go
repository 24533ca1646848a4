package sim

import (
	"slices"
	"time"

	"github.com/baton/baton/internal/election"
	"github.com/baton/baton/internal/fault"
)

// nodeProbe polls one node, and carries out its fence.
type nodeProbe struct {
	poller
	node  *node
	fence election.Fence
	// info is what the node last said.
	info election.Info
}

func (b *baton) startNodeProbe(order *election.NodeOrder) *nodeProbe {
	p := &nodeProbe{node: b.node(order.Node), fence: order.Fence}
	p.ask = p.askNode
	p.failure = func(f fault.Fault) election.Event { return election.NodeFailed{Node: p.node.address, Fault: f} }
	p.start(b, p.node.host, order.Interval)
	return p
}

func (p *nodeProbe) askNode() {
	link, n := p.link, p.node
	answer := election.NodeAnswered{Node: n.address, Addr: n.addr, AskedAt: wall(p.askedAt)}
	// A new link has yet to learn the node's role, so its first poll pauses nothing.
	if length := p.fence.PauseDue(p.info, answer.AskedAt); length > 0 && p.state != greeting {
		answer.Pause = &election.PauseSent{Length: length}
	}
	link.ask(func() {
		if answer.Pause != nil && p.baton.breakage != brokenFence {
			n.pause(answer.Pause.Length)
		}
		answer.Info = n.info()
		link.reply(func() {
			p.info = answer.Info
			p.baton.told.role(n, answer.Info.IsMaster)
			p.answered(answer)
		})
	})
}

// sentinelProbe polls one Sentinel, and subscribes to it over a second link.
type sentinelProbe struct {
	poller
	sentinel *sentinel
	address  election.SentinelAddress

	events      *conn
	listenRetry time.Duration
	// quiet pings the subscription, and ends it if the last ping is still owed.
	quiet    timer
	pingOwed bool
}

func (b *baton) startSentinelProbe(order election.SentinelOrder) *sentinelProbe {
	p := &sentinelProbe{sentinel: b.sentinel(order.Sentinel.Addr), address: order.Sentinel, listenRetry: minRetry}
	p.ask = p.askSentinel
	p.failure = func(f fault.Fault) election.Event { return election.SentinelFailed{Sentinel: p.address, Fault: f} }
	p.quiet = timer{clock: &b.clock, do: p.pingSubscription}
	p.start(b, p.sentinel.host, order.Interval)
	p.subscribe()
	return p
}

func (p *sentinelProbe) stop() {
	p.poller.stop()
	p.events.hangUp()
	p.quiet.stop()
}

func (p *sentinelProbe) askSentinel() {
	link, s, askedAt := p.link, p.sentinel, wall(p.askedAt)
	link.ask(func() {
		answer, named, leading := s.answer(), s.named(), s.failover.epoch
		link.reply(func() {
			p.baton.told.master(named, answer.Epoch)
			p.baton.told.failover(max(answer.Epoch, leading), s.now)
			p.answered(election.SentinelAnswered{Sentinel: p.address, AskedAt: askedAt, Answer: answer})
		})
	})
}

func (p *sentinelProbe) subscribe() {
	if p.state == stopped {
		return
	}
	b, s, channels := p.baton, p.sentinel, election.Channels()
	link := b.dial(s.host, func() { p.resubscribe(fault.New(fault.Broken, "the connection was closed")) })
	p.events, p.pingOwed = link, true
	p.quiet.reset(election.QueryTimeout)
	link.ask(func() {
		s.subscribers = append(s.subscribers, func(channel, payload string) {
			if link.state == established && slices.Contains(channels, channel) && !b.misses(s) {
				p.forward(link, channel, payload)
			}
		})
		link.reply(func() {
			p.pingOwed, p.listenRetry = false, minRetry
			b.step(election.Subscribed{Sentinel: p.address})
		})
	})
}

// forward is called at the Sentinel.
func (p *sentinelProbe) forward(link *conn, channel, payload string) {
	leading := p.sentinel.failover.epoch
	link.reply(func() {
		if channel == "+try-failover" || channel == "+selected-slave" {
			p.baton.told.failover(leading, p.baton.now)
		}
		p.baton.step(election.Published{Sentinel: p.address, Group: group, Channel: channel, Payload: payload})
	})
}

func (p *sentinelProbe) pingSubscription() {
	if p.pingOwed {
		p.resubscribe(fault.New(fault.Silent, "it does not answer"))
		return
	}
	p.pingOwed = true
	p.events.ping(func() { p.pingOwed = false })
	p.quiet.reset(election.QueryTimeout)
}

func (p *sentinelProbe) resubscribe(f fault.Fault) {
	p.events.hangUp()
	p.quiet.stop()
	p.baton.after(p.listenRetry, p.subscribe)
	p.listenRetry = min(2*p.listenRetry, maxRetry)
	p.baton.step(election.SubscriptionFailed{Sentinel: p.address, Fault: f})
}
