package sim

import (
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
	p.reach = func() *host { return p.node.host }
	p.start(b, order.Interval)
	return p
}

func (p *nodeProbe) askNode() {
	link, n := p.link, p.node
	answer := election.NodeAnswered{Node: n.address, Addr: n.addr, AskedAt: wall(p.askedAt)}
	// A new link has yet to learn the node's role, so its first poll pauses nothing.
	if length := p.fence.PauseDue(p.info, answer.AskedAt); length > 0 && p.state != greeting {
		answer.Pause = &election.PauseSent{Length: length}
	}
	send := func() {
		p.deadline.reset(election.QueryTimeout)
		link.ask(func() {
			if answer.Pause != nil && p.baton.breakage != brokenFence {
				n.pause(answer.Pause.Length)
			}
			answer.Info = n.info()
			link.reply(func() {
				p.info = answer.Info
				p.answered(func() {
					p.baton.told.role(n, answer.Info.IsMaster)
					p.baton.step(answer)
				})
			})
		})
	}
	if p.baton.stallsHere(&p.baton.cpu) {
		p.baton.cpu.resumeWith(send)
	} else {
		send()
	}
}

// sentinelProbe polls one address of a Sentinel, and subscribes to it over a second link.
type sentinelProbe struct {
	poller
	address election.SentinelAddress
	// dialled is at the end of the present link, and polled at that of the last which was greeted.
	dialled, polled *sentinel
	events          subscription
}

func (b *baton) startSentinelProbe(order election.SentinelOrder) *sentinelProbe {
	p := &sentinelProbe{address: order.Sentinel}
	p.ask = p.askSentinel
	p.failure = func(f fault.Fault) election.Event { return election.SentinelFailed{Sentinel: p.address, Fault: f} }
	p.reach = func() *host {
		p.dialled = b.sentinel(p.address.Addr)
		return p.dialled.host
	}
	p.start(b, order.Interval)
	p.events.start(p)
	return p
}

func (p *sentinelProbe) stop() {
	p.poller.stop()
	p.events.stop()
}

func (p *sentinelProbe) askSentinel() {
	b, link, s, askedAt := p.baton, p.link, p.dialled, wall(p.askedAt)
	if p.polled != s {
		p.polled = s
		p.events.pin()
	}
	link.ask(func() {
		answer, named, leading := s.answer(), s.named(), s.failover.epoch
		link.reply(func() {
			p.answered(func() {
				if s != b.stray {
					b.told.master(named, answer.Epoch)
					b.told.failover(max(answer.Epoch, leading), b.now)
				}
				b.step(election.SentinelAnswered{Sentinel: p.address, AskedAt: askedAt, Answer: answer})
			})
		})
	})
}
