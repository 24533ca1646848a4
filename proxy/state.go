package proxy

import "time"

type direction uint8

const (
	toServer direction = iota
	toClient
)

// phase is the state of a connection's link to a server.
type phase uint8

const (
	unlinked phase = iota
	dialing
	replaying
	linked
	closed
)

// action is what the loop must do with a connection.
type action uint8

const (
	stay action = iota
	// enqueue asks for a link, when the pace allows one.
	enqueue
	// unlink closes the link and keeps the client.
	unlink
	// redial is unlink after a link could not be made in time.
	redial
	// refuse answers -MASTERDOWN and closes.
	refuse
	// drop closes a client that a change of server leaves no way to serve.
	drop
	// hangUp closes a client in the ordinary course of things.
	hangUp
	// retire is hangUp, unless a request is already waiting to be read.
	retire
)

const (
	// halfCloseTimeout ends the wait for a server that was told of the client's
	// EOF and neither sends nor closes. Redis closes at once.
	halfCloseTimeout = time.Minute
	// drainQuiet is how long a client that cannot be seen to rest (pinned, or yet to
	// send its first request) must be silent before a drain closes it.
	drainQuiet = time.Second
	// promptDial is the longest first dial that does not count as holding the
	// client. Clients' own timeouts are longer.
	promptDial = 250 * time.Millisecond
)

// state is everything that decides what happens to a connection. It does no I/O.
type state struct {
	session
	// serverID is the server of the latest working link; empty for a new client.
	serverID string
	// dialID is the server being dialed or replayed to.
	dialID string
	// dialedAt is when that began.
	dialedAt time.Time
	// lostAt is when the server closed the link at rest. Whether it meant to, or
	// died, is known only from a check that began later.
	lostAt time.Time
	// quietSince is when bytes last moved, to the precision of a sweep.
	quietSince time.Time

	phase phase
	// blocked says that bytes are parked until their destination takes them.
	// Their source is not read meanwhile.
	blocked [2]bool
	// prompt marks the first dial of a new client, which is not yet being held.
	prompt bool
	// waiting says that the client has sent bytes that are being held.
	waiting bool
	// wary says that held bytes are being read, which must not be forwarded if the client has gone.
	wary bool
	// requestsEnded says that the client sent EOF, or that the server takes no more.
	requestsEnded bool
	dialFailed    bool
	// tunnelled says that its links are TLS of baton's making. While undecided, the
	// client's first byte has yet to show whether it brings its own.
	tunnelled, undecided bool
}

// conditions is what a decision needs to know beyond the connection.
type conditions struct {
	route          *Route
	now            time.Time
	draining       bool
	connectTimeout time.Duration
	holdTimeout    time.Duration
	idleTimeout    time.Duration
}

func (s *state) movable() bool {
	return s.atRest() && !s.blocked[toServer] && !s.requestsEnded
}

func (s *state) next(c *conditions) action {
	switch s.phase {
	case linked:
		return s.nextLinked(c)
	case unlinked:
		return s.nextUnlinked(c)
	case dialing, replaying:
		if c.route.find(s.dialID) == nil {
			return unlink
		}
		if c.now.Sub(s.dialedAt) > c.connectTimeout {
			return redial
		}
	}
	return stay
}

func (s *state) nextLinked(c *conditions) action {
	if c.route.find(s.serverID) == nil || c.route.Refusal != "" {
		if s.movable() {
			return unlink
		}
		return drop
	}
	if !c.draining && c.idleTimeout == 0 && !s.requestsEnded {
		return stay
	}
	quiet := c.now.Sub(s.quietSince)
	switch {
	case s.requestsEnded && !s.blocked[toClient] && quiet > halfCloseTimeout:
		return hangUp
	case s.blocked[toServer] || s.blocked[toClient] || s.waiting:
		return stay
	case c.draining && s.atRest() && s.sent > 0:
		return retire
	case c.draining && (s.pinned || s.atRest()) && quiet > drainQuiet:
		return retire
	case c.idleTimeout > 0 && quiet > c.idleTimeout && !s.pinned && !s.owed() && c.route.open():
		return retire
	}
	return stay
}

func (s *state) nextUnlinked(c *conditions) action {
	expectant, quiet := s.waiting || s.serverID == "", c.now.Sub(s.quietSince)
	switch {
	case c.route.Refusal != "" && expectant:
		return refuse
	case c.draining && !expectant && !s.blocked[toClient]:
		return retire
	case c.draining && s.undecided && quiet > drainQuiet:
		return retire
	case !c.route.open():
		return stay
	case s.undecided && c.idleTimeout > 0 && quiet > c.idleTimeout:
		return retire
	case s.undecided:
		return stay
	case s.dialFailed && expectant && quiet > c.holdTimeout:
		return refuse
	}
	if server := c.route.find(s.serverID); server != nil && !s.lostAt.IsZero() {
		if server.CheckedAt.After(s.lostAt) {
			return hangUp // CLIENT KILL, Redis's idle timeout, a deleted user
		}
		return stay
	}
	return enqueue
}

// link notes that the connection may now be relayed to target, and reports whether that was a move.
func (s *state) link(target *Target, now time.Time) (moved bool) {
	if moved = s.serverID != "" && s.serverID != target.ID; moved {
		s.moved(target.Inherits == s.serverID)
	}
	s.wary = s.wary || s.prompt && now.Sub(s.dialedAt) > promptDial
	s.phase, s.serverID, s.lostAt = linked, target.ID, time.Time{}
	s.prompt, s.dialFailed = false, false
	return moved
}

// passes reports whether the gate lets the client's next bytes be read.
func (s *state) passes(gate Gate) bool {
	return s.phase == linked && (gate == Open || gate == Finishing && s.halfSent())
}

// interest is what a socket is watched for.
type interest uint8

const (
	readable interest = 1 << iota
	writable
	departure
)

func (s *state) clientInterest(gate Gate) interest {
	var want interest
	if s.blocked[toClient] {
		want = writable
	}
	switch {
	case s.prompt || s.requestsEnded:
	case s.passes(gate) && s.blocked[toServer]:
	case s.passes(gate):
		want |= readable
	case s.waiting:
		want |= departure
	default:
		// Held clients stay readable until one sends, so a hold costs idle ones no system call.
		want |= readable
	}
	return want
}

func (s *state) serverInterest(gate Gate) interest {
	var want interest
	switch s.phase {
	case dialing:
		if s.tunnelled {
			return readable
		}
		return writable
	case replaying:
		return readable
	case linked:
		if s.blocked[toServer] && gate >= Finishing {
			want = writable
		}
		if s.takesReplies(gate) {
			want |= readable
		}
	}
	return want
}

// takesReplies lets a connection at rest be read even when sealed: it is owed
// nothing, and its server's EOF is worth seeing.
func (s *state) takesReplies(gate Gate) bool {
	return !s.blocked[toClient] && (gate > Sealed || s.atRest())
}
