package session

import "time"

const (
	// halfCloseTimeout ends the wait for a server that was told of the client's
	// EOF and neither sends nor closes. Redis closes at once.
	halfCloseTimeout = time.Minute
	// drainQuiet is how long a client that cannot be seen to rest (pinned, or yet to
	// send its first request) must be silent before a drain closes it.
	drainQuiet = time.Second
	// slowFirstDial is the longest first dial that does not count as holding the
	// client. Clients' own timeouts are longer.
	slowFirstDial = 250 * time.Millisecond
	// tlsHandshake is the first byte of a TLS connection, and of no Redis request.
	tlsHandshake = 0x16
)

// Ending is how a stream of bytes ended.
type Ending uint8

const (
	// EOF is the other side's orderly close.
	EOF Ending = iota
	// Reset is its close with bytes unread.
	Reset
	// Broken is any other error: the network's doing, not a decision of the other side.
	Broken
)

func (e Ending) String() string { return [...]string{"EOF", "reset", "broken"}[e] }

// Next returns what the route and the time call for. It changes nothing.
func (s *Session) Next(c *Conditions) Action {
	switch s.phase {
	case Linked:
		return s.nextLinked(c)
	case Unlinked:
		return s.nextUnlinked(c)
	case Sniffing:
		return s.nextSniffing(c)
	case FirstDial, Dialing, Replaying:
		return s.nextLinking(c)
	}
	return Stay
}

func (s *Session) nextLinked(c *Conditions) Action {
	if c.server(s.serverID) == nil || c.Route.Refusing {
		if s.movable() {
			return Unlink
		}
		return CloseDropped
	}
	if !c.Draining && c.IdleTimeout == 0 && s.flow[ToServer] != ended {
		return Stay
	}
	quiet := c.Now.Sub(s.quietSince)
	switch {
	case s.flow[ToServer] == ended && !s.Parked(ToClient) && quiet > halfCloseTimeout:
		return Close
	case s.Parked(ToServer) || s.Parked(ToClient) || s.RequestHeld():
		return Stay
	case c.Draining && s.atRest() && s.sent > 0:
		return CloseIfSilent
	case c.Draining && (s.pinned() || s.atRest()) && quiet > drainQuiet:
		return CloseIfSilent
	case c.IdleTimeout > 0 && quiet > c.IdleTimeout && !s.pinned() && !s.owed() && c.open():
		return CloseIfSilent
	}
	return Stay
}

func (s *Session) nextUnlinked(c *Conditions) Action {
	switch {
	case c.Route.Refusing && s.needsServer():
		return CloseRefused
	case c.Draining && !s.needsServer() && !s.Parked(ToClient):
		return CloseIfSilent
	case !c.open():
		return Stay
	case s.dialFailed && s.needsServer() && c.Now.Sub(s.quietSince) > c.HoldTimeout:
		return CloseRefused
	}
	if server := c.server(s.serverID); server != nil && s.AwaitsCheck() {
		if server.CheckedAt.After(s.lostAt) {
			return Close // CLIENT KILL, Redis's idle timeout, a deleted user
		}
		if !server.CheckedAt.IsZero() && c.Now.Sub(s.lostAt) <= c.CheckTimeout {
			return Stay
		}
		// No check is coming, so a dial stands in for one: see Connected.
	}
	return Queue
}

func (s *Session) nextSniffing(c *Conditions) Action {
	quiet := c.Now.Sub(s.quietSince)
	switch {
	case c.Route.Refusing:
		return CloseRefused
	case c.Draining && quiet > drainQuiet:
		return CloseIfSilent
	case c.IdleTimeout > 0 && quiet > c.IdleTimeout && c.open():
		return CloseIfSilent
	}
	return Stay
}

func (s *Session) nextLinking(c *Conditions) Action {
	switch {
	case c.server(s.dialID) == nil:
		return Unlink
	case c.Now.Sub(s.dialedAt) > c.ConnectTimeout:
		return TimeOutDial
	}
	return Stay
}

// What the client does.

// Start reports a new client.
func (s *Session) Start(transport Transport, c *Conditions, now time.Time) Action {
	s.transport, s.quietSince = transport, now
	switch {
	case transport == ByFirstByte:
		s.phase = Sniffing
	case c.open():
		// It is spared the queue, whose pace is for a crowd that moves at once.
		s.phase = FirstDial
		return Dial
	default:
		s.phase = Unlinked
	}
	return Stay
}

// FirstByte reports what Sniff saw.
func (s *Session) FirstByte(first byte, c *Conditions, now time.Time) Action {
	if first == tlsHandshake {
		return s.Start(Direct, c, now)
	}
	return s.Start(Tunnelled, c, now)
}

// ClientReadable reports that the client has sent bytes, or has departed, or both.
func (s *Session) ClientReadable(departed bool, c *Conditions) Action {
	switch {
	case s.phase == Closed || s.flow[ToServer] == ended:
		return Stay
	case s.phase == Sniffing:
		return Sniff
	case s.passes(c) && s.Parked(ToServer):
		return Stay
	case s.passes(c):
		return Relay
	case departed:
		return s.ClientLeft()
	case s.RequestHeld():
		return Stay
	}
	return Hold
}

// Held reports that the client's bytes began to wait.
func (s *Session) Held(now time.Time) { s.hold, s.quietSince = requestHeld, now }

// ClientLeft reports that the client departed before its bytes, if any, were forwarded.
func (s *Session) ClientLeft() Action {
	if s.hold != nothingHeld {
		return CloseAbandoned
	}
	return CloseGone
}

// FromClient reports bytes that were read or peeked, and whether more may be waiting.
// The first taken of them are forwarded if the action is Stay.
func (s *Session) FromClient(piece []byte, more bool, c *Conditions) (taken int, action Action) {
	var ok bool
	if s.Peeks(ToServer, c) {
		taken, ok = s.finishRequest(piece)
	} else {
		taken, ok = len(piece), s.fromClient(piece)
	}
	if !ok {
		return taken, CloseDropped
	}
	if s.hold == released && !more && !s.halfSent() {
		s.hold = nothingHeld
	}
	return taken, Stay
}

// ClientEnded reports that nothing more can be read from the client.
func (s *Session) ClientEnded(how Ending) Action {
	if how != EOF || s.movable() && !s.Parked(ToClient) {
		return CloseGone
	}
	// Redis must learn of it at once, or a BLPOP would pop for nobody.
	s.flow[ToServer] = ended
	return PassEOF
}

// Backlog reports how many bytes of replies wait in the client's socket. A client
// that takes none is cut whatever it sends, since its server must keep the rest.
func (s *Session) Backlog(bytes int, c *Conditions) Action {
	switch {
	case bytes != s.backlog:
		s.noteTraffic(c)
		s.backlog, s.tookAt = bytes, s.quietSince
	case bytes > 0 && s.flow[ToClient] == parked && c.Now.Sub(s.tookAt) > c.IdleTimeout:
		return Close
	}
	return Stay
}

// What happens in either direction.

// Reading reports that the source is about to be read.
func (s *Session) Reading(d Direction, c *Conditions) {
	s.noteTraffic(c)
	if d == ToServer && s.hold == requestHeld {
		s.hold = released
	}
}

// Offered reports that the destination was offered bytes, and whether some are left parked.
func (s *Session) Offered(d Direction, someLeft bool, c *Conditions) {
	s.noteTraffic(c)
	if d == ToClient {
		s.tookAt = s.quietSince
	}
	s.flow[d] = flowing
	if someLeft {
		s.flow[d] = parked
	}
}

// Withheld reports that replies were parked without being offered, because the lease had run out.
func (s *Session) Withheld() { s.flow[ToClient] = withheld }

// SendFailed reports that the destination takes no more.
func (s *Session) SendFailed(d Direction) Action {
	if d == ToClient {
		return CloseGone
	}
	// The server may have said why before it closed, so its side is still read.
	s.flow[ToServer] = ended
	return DiscardRequests
}

// noteTraffic errs on the late side, so that no timeout comes early.
func (s *Session) noteTraffic(c *Conditions) { s.quietSince = c.Now.Add(Tick) }

// What happens to the link.

// Dialing reports that a link to a server on the route was begun.
func (s *Session) Dialing(id string, now time.Time) {
	if s.phase != FirstDial {
		s.phase = Dialing
	}
	s.dialID, s.dialedAt = id, now
}

// Connected reports that the dial succeeded. Any requests that it returns rebuild
// the client's settings: the caller sends them, and reports ReplaySent.
func (s *Session) Connected() (requests []byte, action Action) {
	if s.AwaitsCheck() && s.dialID == s.serverID {
		return nil, Close // the server that closed the link is alive
	}
	if s.settings == nil {
		return nil, Link
	}
	requests, r := s.settings.replay()
	if len(requests) == 0 {
		return nil, Link
	}
	s.phase, s.replay = Replaying, r
	return requests, Stay
}

// ReplaySent reports whether the link took the settings in one piece, as a new
// socket's buffer does with all but absurd ones.
func (s *Session) ReplaySent(whole bool) Action {
	if !whole {
		return CloseReplayFailed
	}
	return Stay
}

// Replayed reports bytes that the server sent while Replaying.
func (s *Session) Replayed(piece []byte) Action {
	switch {
	case !s.replay.swallow(piece):
		return CloseReplayFailed
	case s.replay.owed == 0:
		return Link
	}
	return Stay
}

// Linked reports that the link is in use, and returns whether that was a move.
// Its server is on the route, since Next unlinks as soon as it is not.
func (s *Session) Linked(c *Conditions, now time.Time) (moved bool) {
	moved = s.serverID != "" && s.serverID != s.dialID
	if moved {
		s.moved(c.server(s.dialID).Inherits == s.serverID)
	}
	if s.phase == FirstDial && s.hold == nothingHeld && now.Sub(s.dialedAt) > slowFirstDial {
		s.hold = released
	}
	s.phase, s.serverID, s.replay = Linked, s.dialID, nil
	s.lostAt, s.dialFailed = time.Time{}, false
	s.noteTraffic(c)
	return moved
}

// ServerEnded reports that nothing more can be read from a linked server. If that
// is unexpected, the servers should be checked.
func (s *Session) ServerEnded(how Ending, now time.Time) (action Action, unexpected bool) {
	switch {
	case s.framing == quitting || s.flow[ToServer] == ended:
		return Close, false
	case !s.movable():
		return CloseDropped, true
	case how != Broken:
		s.lostAt = now
	}
	return Unlink, true
}

// Unlinked reports that the link, if any, was closed, with the bytes parked for it.
func (s *Session) Unlinked() {
	s.phase, s.replay = Unlinked, nil
	if s.Parked(ToServer) {
		s.flow[ToServer] = flowing
	}
}

// DialFailed is Unlinked for a link that was never made. The client is kept, since nothing of its own was sent.
func (s *Session) DialFailed() {
	s.Unlinked()
	s.dialFailed = true
}

// Closed reports that the client and its link were closed.
func (s *Session) Closed() {
	s.Unlinked()
	s.phase = Closed
}
