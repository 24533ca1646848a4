package proxy

import (
	"time"

	"golang.org/x/sys/unix"
)

// minSplice is the shortest run worth a pipe. Below it, copying is cheaper.
const minSplice = 32 << 10

const failure = unix.EPOLLERR | unix.EPOLLHUP

func (l *loop) clientEvent(c *conn, events uint32) {
	if events&failure != 0 {
		l.close(c)
		return
	}
	if events&unix.EPOLLOUT != 0 && c.blocked[toClient] {
		l.flush(c, toClient)
	}
	if events&(unix.EPOLLIN|unix.EPOLLRDHUP) == 0 || c.phase == closed || c.requestsEnded {
		return
	}
	switch {
	case c.undecided:
		l.sniff(c)
	case c.passes(l.route.Gate):
		if !c.blocked[toServer] {
			l.relay(c, toServer)
		}
	case events&unix.EPOLLRDHUP != 0:
		l.abandon(c)
	case !c.waiting:
		c.waiting, c.quietSince = true, time.Now()
	}
}

func (l *loop) serverEvent(c *conn, events uint32) {
	switch c.phase {
	case dialing:
		l.dialed(c, events)
	case replaying:
		l.swallowReplay(c)
	case linked:
		// After a reset there may still be a last reply to read, so a failure is
		// left for the send or the receive to meet.
		if events&(unix.EPOLLOUT|failure) != 0 && c.server.watched&writable != 0 {
			l.flush(c, toServer)
		}
		if events&(unix.EPOLLIN|failure) != 0 && c.takesReplies(l.route.Gate) {
			l.relay(c, toClient)
		}
	}
}

// abandon closes a client that left while it was held. It will send its request
// again elsewhere, so the request must not run here.
func (l *loop) abandon(c *conn) {
	if c.waiting || c.wary {
		l.counters.abandoned.Add(1)
	}
	l.close(c)
}

// relay moves one piece, so that no connection keeps the loop from the others.
func (l *loop) relay(c *conn, d direction) {
	c.active = true
	if d == toServer && c.waiting {
		c.waiting, c.wary = false, true
	}
	if !l.spliceRun(c, d) {
		l.copyPiece(c, d)
	}
}

// spliceRun reports whether it moved anything. If not, copyPiece finds
// out why: after an error, which the splice has consumed, it sees EOF.
func (l *loop) spliceRun(c *conn, d direction) bool {
	run := c.opaque(d)
	if run < minSplice || c.pinned && (!c.bulky[d] || c.wary && d == toServer) {
		return false
	}
	k := &c.parked[d]
	if k.pipe = l.pool.borrowPipe(l.now); k.pipe == nil {
		return false
	}
	k.inPipe, _ = splice(c.source(d), k.pipe.in, int(min(run, pipeSize)))
	c.bulky[d] = k.inPipe >= minSplice
	if k.inPipe == 0 {
		l.pool.release(k)
		return false
	}
	c.skip(d, k.inPipe)
	c.count(d, &l.counters.spliced, k.inPipe)
	l.flush(c, d)
	return true
}

func (l *loop) copyPiece(c *conn, d direction) {
	buffer := l.pool.readBuffer()
	flags := 0
	if d == toServer && l.route.Gate == Finishing {
		flags = unix.MSG_PEEK // what follows the half-sent request stays in the socket
	}
	n, errno := receive(c.source(d), buffer, flags)
	if n == 0 {
		if !tryLater(errno) {
			l.sourceEnded(c, d, errno)
		}
		return
	}
	piece := buffer[:n]
	if d == toClient {
		c.fromServer(piece)
	} else if piece = l.admit(c, piece, n == len(buffer)); piece == nil {
		return
	}
	c.bulky[d] = n >= minSplice
	c.count(d, &l.counters.copied, len(piece))
	sent, errno := send(c.destination(d), piece)
	switch {
	case sent == len(piece):
	case errno == 0 || tryLater(errno):
		c.parked[d], c.blocked[d] = l.pool.park(piece[sent:]), true
	default:
		l.destinationFailed(c, d)
	}
}

// admit returns what may be forwarded of a client's piece, or nil if it closed the connection.
func (l *loop) admit(c *conn, piece []byte, more bool) []byte {
	// A departure can be stuck behind held bytes, and shows only once they are read.
	if c.wary && (peerDeparted(c.client.fd) || c.client.tunnel.clientDeparted()) {
		l.abandon(c)
		return nil
	}
	var ok bool
	if l.route.Gate == Finishing {
		var taken int
		taken, ok = c.finishRequest(piece)
		piece = piece[:taken]
		receive(c.client.fd, piece, 0) // consumes the bytes that were peeked
	} else {
		ok = c.fromClient(piece)
	}
	if !ok {
		l.counters.dropped.Add(1)
		l.hangUp(c)
		return nil
	}
	c.wary = c.wary && (more || c.halfSent())
	return piece
}

// flush offers the parked bytes to their destination.
func (l *loop) flush(c *conn, d direction) {
	k := &c.parked[d]
	var n int
	var errno unix.Errno
	if k.pipe != nil {
		n, errno = splice(k.pipe.out, c.destination(d), k.inPipe)
		k.inPipe -= n
	} else {
		n, errno = send(c.destination(d), k.bytes)
		k.bytes = k.bytes[n:]
	}
	c.active = true
	c.blocked[d] = k.inPipe > 0 || len(k.bytes) > 0
	switch {
	case !c.blocked[d]:
		l.pool.release(k)
	case errno != 0 && !tryLater(errno):
		l.destinationFailed(c, d)
	}
}

func (l *loop) sourceEnded(c *conn, d direction, errno unix.Errno) {
	switch {
	case d == toServer && (errno != 0 || c.movable() && !c.blocked[toClient]):
		l.close(c)
	case d == toServer:
		// Redis must learn of it at once, or a BLPOP would pop for nobody.
		c.requestsEnded = true
		_ = unix.Shutdown(c.server.fd, unix.SHUT_WR)
	case c.quit || c.requestsEnded:
		l.hangUp(c)
	case c.movable():
		l.unlink(c)
		// Any other error is the network's doing, not a decision of Redis.
		if errno == 0 || errno == unix.ECONNRESET {
			c.lostAt = time.Now()
		}
		l.recheck()
	default:
		l.counters.dropped.Add(1)
		l.hangUp(c)
		l.recheck()
	}
}

func (l *loop) destinationFailed(c *conn, d direction) {
	if d == toClient {
		l.close(c)
		return
	}
	// The server may have said why before it closed, so its side is still read.
	l.pool.release(&c.parked[toServer])
	c.blocked[toServer], c.requestsEnded = false, true
}
