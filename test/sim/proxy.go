package sim

import (
	"fmt"
	"time"

	"github.com/baton/baton/internal/election"
)

// route is proxy.Route, for the master port.
type route struct {
	// id is the core's for the master, and empty if there is none.
	id      string
	node    *node
	gate    election.Gate
	refusal bool
}

// steer gives the clients the core's latest decision.
func (b *baton) steer() {
	core, last := b.core, b.route
	next := route{id: core.Master.ID, node: b.node(core.Master.Address), gate: core.Gate, refusal: core.State == election.Down}
	switch {
	case b.breakage == brokenHold && next.node != nil:
		next.gate = election.Open
	case b.breakage == brokenRelease && core.Master.Epoch > 0:
		next.gate = min(next.gate, election.Held)
	case b.breakage == brokenMove && last.node != nil:
		next.id, next.node = last.id, last.node
	}
	if next == last {
		return
	}
	b.route = next
	b.note(b.name, "is "+next.gate.String(), core.Master.Address.String()+" "+core.Reason)
	inherits := core.Inherits
	if b.breakage == brokenProof && next.node != nil {
		inherits = b.clients[0].linkID
	}
	if next.id != last.id && inherits != "" {
		b.ledger.calledLossless(b, inherits, next.node)
	}
	for _, c := range b.clients {
		c.attend()
	}
}

// client sends one write at a time and never retries one. Here it is also the proxy's end of its connection.
type client struct {
	*baton
	name  string
	think timer

	// waiting is a request that the proxy has not read. owed is one that it has passed on,
	// and reply the answer to that, which the proxy has not read.
	waiting, owed *write
	reply         reply

	link   *conn
	linkID string
	linked bool
	redial timer

	// wantedAt is when it began to wait for its next acknowledgement, and servedBy who gave the last.
	wantedAt moment
	servedBy *node
}

type reply uint8

const (
	noReply reply = iota
	okReply
	errorReply
)

func (b *baton) newClient(number int) *client {
	c := &client{baton: b, name: fmt.Sprint(b.name, "/client", number)}
	c.think, c.redial = timer{clock: &b.clock, do: c.request}, timer{clock: &b.clock, do: c.attend}
	c.rest()
	return c
}

// rest is short only while a failover could hurt this client, which makes calm time cheap.
func (c *client) rest() {
	if c.leaving != nil && c.servedBy == c.leaving {
		c.think.reset(c.between(ms, 20*ms))
	} else {
		c.think.reset(c.between(250*ms, 750*ms))
	}
}

func (c *client) request() {
	c.waiting = c.ledger.newWrite(c)
	c.attend()
}

// attend does what package proxy does with a connection under the present route.
func (c *client) attend() {
	r := &c.route
	if c.linkID != r.id || r.refusal {
		c.unlink()
		if c.owed != nil {
			c.close()
		}
	}
	if c.reply != noReply && r.gate > election.Sealed {
		c.ledger.answered(c, c.owed, c.reply == okReply)
		c.owed, c.reply = nil, noReply
		c.rest()
	}
	switch {
	case c.waiting == nil:
	case r.refusal:
		c.ledger.answered(c, c.waiting, false)
		c.waiting = nil
		c.rest()
	case r.gate != election.Open:
	case c.linked:
		c.forward()
	case c.link == nil && c.redial.due == 0:
		c.connect()
	}
}

func (c *client) connect() {
	c.link, c.linkID = c.dial(c.route.node.host, c.lost), c.route.id
	c.link.ping(func() {
		c.linked = true
		c.attend()
	})
}

func (c *client) forward() {
	w, link, n := c.waiting, c.link, c.route.node
	c.waiting, c.owed = nil, w
	c.ledger.forwarded(c, w)
	link.write(func() {
		answer := errorReply
		if n.set(w) {
			answer = okReply
		}
		link.reply(func() {
			c.reply = answer
			c.attend()
		})
	})
}

// lost leaves a reply that came before the server's close to the gate.
func (c *client) lost() {
	const dialPace = 100 * time.Millisecond
	c.unlink()
	if c.owed != nil && c.reply == noReply {
		c.close()
	}
	c.redial.reset(dialPace)
	c.recheck()
}

func (c *client) unlink() {
	if c.link != nil {
		c.link.hangUp()
	}
	c.link, c.linked = nil, false
}

// close leaves the client not knowing whether its write ran. It connects again for the next.
func (c *client) close() {
	if c.breakage == brokenClose {
		c.waiting = c.owed
	} else {
		c.ledger.closed(c.owed)
		c.rest()
	}
	c.owed, c.reply = nil, noReply
}
