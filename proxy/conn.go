package proxy

import (
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baton/baton/internal/resp"
)

// conn is a client and its link. Only its loop touches it.
type conn struct {
	state
	client, server socket
	parked         [2]parked
	replay         *replay
	tally          *tally
	origin         netip.Addr
	// index is its place in the loop's list.
	index int
	// active says that bytes moved since the last sweep.
	active bool
	// bulky says that the last piece was large, which is all that a pinned connection can go by.
	bulky            [2]bool
	inUrgent, inIdle bool
}

func (c *conn) source(d direction) int {
	if d == toServer {
		return c.client.fd
	}
	return c.server.fd
}

func (c *conn) destination(d direction) int { return c.source(1 - d) }

func (l *loop) adopt(a arrival) {
	c := &conn{origin: a.origin, index: len(l.conns)}
	c.client, c.server = socket{conn: c, fd: a.fd, tunnel: a.tunnel}, socket{conn: c, fd: -1}
	c.quietSince = time.Now()
	l.conns = append(l.conns, c)
	c.tunnelled = l.config.ServerTLS != nil
	if c.undecided = c.tunnelled && l.config.TLS == nil; !c.undecided {
		l.dialPromptly(c)
	}
	l.settle(c)
}

// dialPromptly spares a new client the queue, whose pace is for a crowd that moves at once.
func (l *loop) dialPromptly(c *conn) {
	if l.route.open() {
		c.prompt = true
		l.dial(c)
	}
}

// settle does what the connection's state calls for, and watches its sockets accordingly.
func (l *loop) settle(c *conn) {
	if c.active {
		c.quietSince = l.now.Add(sweepInterval) // l.now may be that far behind
		c.active = false
	}
	switch c.next(&l.conditions) {
	case stay:
	case enqueue:
		l.linker.add(c)
	case unlink:
		l.unlink(c)
		l.settle(c)
	case redial:
		l.dialFailed(c, os.ErrDeadlineExceeded)
		l.settle(c)
	case refuse:
		l.refuse(c)
	case drop:
		l.counters.dropped.Add(1)
		l.hangUp(c)
	case hangUp:
		l.hangUp(c)
	case retire:
		if n, _ := receive(c.client.fd, l.pool.buffer[:1], unix.MSG_PEEK); n == 0 {
			l.close(c)
		}
	}
	if c.phase == closed {
		return
	}
	gate := l.route.Gate
	if l.poller.watch(&c.client, c.clientInterest(gate)) != nil || l.poller.watch(&c.server, c.serverInterest(gate)) != nil {
		l.counters.dropped.Add(1)
		l.proxy.complain("a client was closed", "the kernel is out of memory or of epoll watches", "raise fs.epoll.max_user_watches, or the memory limit")
		l.close(c)
	}
}

func (l *loop) refuse(c *conn) {
	reason := l.route.Refusal
	if reason == "" {
		reason = l.linker.lastFailure.Error()
	}
	if !c.blocked[toClient] {
		send(c.client.fd, resp.Error("MASTERDOWN "+reason))
	}
	l.counters.refused.Add(1)
	l.hangUp(c)
}

// hangUp closes a connection whose client may still be reading.
func (l *loop) hangUp(c *conn) { closeCleanly(l.remove(c), l.pool.buffer[:]) }

// close closes a connection whose client has gone, or has sent nothing.
func (l *loop) close(c *conn) { _ = unix.Close(l.remove(c)) }

// remove frees all but the client's descriptor, which it returns.
func (l *loop) remove(c *conn) int {
	l.unlink(c)
	l.pool.release(&c.parked[toClient])
	fd := c.client.fd
	if c.client.tunnel == nil {
		defer l.proxy.leave() // a tunnel leaves when it ends
	}
	l.poller.forget(&c.client)
	c.phase = closed

	last := len(l.conns) - 1
	l.conns[c.index] = l.conns[last]
	l.conns[c.index].index = c.index
	l.conns[last], l.conns = nil, l.conns[:last]
	l.load.Add(-1)
	return fd
}
