package proxy

import (
	"errors"
	"fmt"
	"io"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/baton/baton/internal/tlsfault"
)

const (
	// A proxy starts at most dialBurst queued links each dialInterval, with no more
	// than that under way: 5,000 in about half a second. Redis's default backlog
	// of 511 then has room for four proxies.
	dialBurst    = 120
	dialInterval = 10 * time.Millisecond
	// dialBackoff paces the queue after a failure.
	dialBackoff = 100 * time.Millisecond
	// A server that has just died refuses links until the route says so. Only
	// failures that outlast dialGrace are worth a log line.
	dialGrace = 2 * time.Second
)

// linker is one loop's queue of connections that need a link.
type linker struct {
	// Clients with a request waiting go first. A connection may be in both
	// queues, or no longer need a link; it is asked again when its turn comes.
	urgent, idle []*conn
	underWay     int
	burst        int
	notBefore    time.Time
	turn         uint64

	lastFailure  error
	failingSince time.Time
	complained   bool
}

func (q *linker) queued() bool { return len(q.urgent)+len(q.idle) > 0 }

func (q *linker) add(c *conn) {
	switch {
	case c.waiting && !c.inUrgent:
		q.urgent, c.inUrgent = append(q.urgent, c), true
	case !c.inUrgent && !c.inIdle:
		q.idle, c.inIdle = append(q.idle, c), true
	}
}

func (q *linker) take() *conn {
	var c *conn
	if len(q.urgent) > 0 {
		c, q.urgent = q.urgent[0], q.urgent[1:]
		c.inUrgent = false
	} else {
		c, q.idle = q.idle[0], q.idle[1:]
		c.inIdle = false
	}
	if !q.queued() {
		q.urgent, q.idle = nil, nil
	}
	return c
}

func (l *loop) dialQueued() {
	q := &l.linker
	if l.now = time.Now(); l.now.Before(q.notBefore) {
		return
	}
	q.notBefore = l.now.Add(dialInterval)
	for room := q.burst - q.underWay; room > 0 && q.queued(); {
		if c := q.take(); c.next(&l.conditions) == enqueue {
			l.dial(c)
			l.settle(c)
			room--
		}
	}
}

func (l *loop) dial(c *conn) {
	l.linker.turn++
	target := l.route.inTurn(l.linker.turn)
	if l.config.Sticky {
		target = l.route.bySource(c.origin)
	}
	c.phase, c.dialID, c.dialedAt = dialing, target.ID, time.Now()
	c.tally = l.proxy.tallies.of(target.Label)
	c.tally.dials.Add(1)
	l.linker.underWay++
	var err error
	if c.tunnelled {
		err = l.proxy.originate(&c.server, *target)
	} else {
		c.server.fd, err = connect(target.Addr)
	}
	if err != nil {
		l.dialFailed(c, err)
	}
}

func (l *loop) dialed(c *conn, events uint32) {
	var err error
	if c.tunnelled {
		err = l.tunnelError(&c.server)
	} else if events&failure != 0 {
		err = connectError(c.server.fd)
	}
	if err != nil {
		l.dialFailed(c, err)
		return
	}
	var requests []byte
	if c.settings != nil {
		requests, c.replay = c.settings.replay()
	}
	if len(requests) == 0 {
		l.linked(c)
		return
	}
	c.phase = replaying
	// A new socket's buffer takes all but absurd settings in one piece.
	if n, errno := send(c.server.fd, requests); errno != 0 {
		l.dialFailed(c, errno)
	} else if n < len(requests) {
		l.replayFailed(c)
	}
}

func (l *loop) swallowReplay(c *conn) {
	buffer := l.pool.readBuffer()
	n, errno := receive(c.server.fd, buffer, 0)
	switch {
	case tryLater(errno):
	case errno != 0:
		l.dialFailed(c, errno)
	case n == 0:
		l.dialFailed(c, io.EOF)
	case !c.replay.swallow(buffer[:n]):
		l.replayFailed(c)
	case c.replay.owed == 0:
		l.linked(c)
	}
}

func (l *loop) replayFailed(c *conn) {
	l.counters.dropped.Add(1)
	l.counters.replayFailures.Add(1)
	l.proxy.complain("a client was closed", "the new server refused its AUTH, SELECT or another setting", "give every node the same users, passwords and databases")
	l.hangUp(c)
}

func (l *loop) linked(c *conn) {
	// A change of route unlinks at once, so the target is still there.
	if c.link(l.route.find(c.dialID), time.Now()) {
		l.counters.moved.Add(1)
	}
	c.replay, c.active = nil, true
	c.tally.links.Add(1)
	c.tally.open.add(1)
	q := &l.linker
	q.underWay--
	if q.complained {
		l.config.Log.Info("clients reach the server again")
	}
	q.failingSince, q.complained = time.Time{}, false
}

// dialFailed keeps the client, since nothing of its own was sent.
func (l *loop) dialFailed(c *conn, err error) {
	q, now := &l.linker, time.Now()
	q.lastFailure = fmt.Errorf("cannot connect to %s: %w", l.route.find(c.dialID).Addr, err)
	q.notBefore = now.Add(dialBackoff)
	if q.failingSince.IsZero() {
		q.failingSince = now
	}
	if !q.complained && now.Sub(q.failingSince) > dialGrace {
		q.complained = true
		remedy := "check the network between baton and Redis"
		if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
			remedy = descriptorRemedy
		} else if tlsfault.Explain(err) != "" {
			remedy = tlsRemedy
		}
		l.config.Log.Warn("clients wait for a connection to the server", zap.Error(q.lastFailure), zap.String("remedy", remedy))
	}
	c.tally.dialFailures.Add(1)
	l.unlink(c)
	c.dialFailed = true
	l.recheck()
}

// unlink closes the link to the server, and keeps the client and any reply parked for it.
func (l *loop) unlink(c *conn) {
	switch c.phase {
	case dialing, replaying:
		l.linker.underWay--
	case linked:
		c.tally.open.add(-1)
	}
	if fd := c.server.fd; fd >= 0 {
		l.poller.forget(&c.server)
		_ = unix.Close(fd)
	}
	l.pool.release(&c.parked[toServer])
	c.phase, c.prompt, c.replay, c.blocked[toServer] = unlinked, false, nil, false
}
