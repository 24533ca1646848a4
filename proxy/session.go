package proxy

import (
	"math"

	"github.com/baton/baton/internal/resp"
)

const (
	// maxMarks bounds the unanswered MULTI, EXEC and the like of one pipeline,
	// and maxMarkedBytes its unanswered settings. Past either, the connection is pinned.
	maxMarks       = 4096
	maxMarkedBytes = 64 << 10
	// idleMarks is the room for marks that a quiet connection keeps.
	idleMarks = 4
	// wordOverhead is what a kept word costs beyond its text.
	wordOverhead = 16
)

// mark is a request whose reply decides something about the connection.
type mark struct {
	words   []string
	number  uint32
	command resp.Command
}

// session follows the conversation on one connection, and does no I/O.
type session struct {
	requests resp.Requests
	replies  resp.Replies
	// sent and answered wrap around together; only their difference matters.
	sent, answered uint32
	marks          []mark // marks[nextMark:] are unanswered, oldest first
	nextMark       int
	markedBytes    int
	settings       *settings // nil until there are any

	// pinned is final: the bytes are no longer looked at, and the connection never moves.
	pinned   bool
	quit     bool
	inMulti  bool
	watching bool
	// worked and scanned say that a command ran, or an iteration began, on some server.
	worked, scanned bool
	// lostWrites and lostCursor say that a move may have left these behind.
	lostWrites, lostCursor bool
}

// fromClient takes bytes that are about to be forwarded. If it returns false,
// they hold a request that the new server would answer misleadingly, and the
// connection must be closed instead.
func (s *session) fromClient(p []byte) bool {
	for len(p) > 0 && !s.pinned {
		n, ok := s.nextRequest(p)
		if !ok {
			return false
		}
		p = p[n:]
	}
	return true
}

// finishRequest is fromClient for no more of p than completes the half-sent request.
func (s *session) finishRequest(p []byte) (taken int, ok bool) {
	// A byte at a time, because Scan runs on from a blank line into the next request.
	for ok = true; ok && taken < len(p) && s.halfSent(); taken++ {
		_, ok = s.nextRequest(p[taken : taken+1])
	}
	return taken, ok
}

func (s *session) nextRequest(p []byte) (int, bool) {
	n, progress := s.requests.Scan(p)
	switch progress {
	case resp.Unknown:
		s.pin()
	case resp.Complete:
		s.sent++
		return n, s.requested(s.requests.Command())
	}
	return n, true
}

func (s *session) requested(command resp.Command) bool {
	switch command {
	case resp.Ordinary:
		s.worked = true
	case resp.Ping:
	case resp.Wait:
		return !s.lostWrites
	case resp.ScanFirst:
		s.scanned, s.lostCursor = true, false
	case resp.ScanNext:
		s.scanned = true
		return !s.lostCursor
	case resp.Uncountable, resp.Quit:
		s.quit = command == resp.Quit
		s.pin()
	default:
		s.addMark(command)
	}
	return true
}

func (s *session) addMark(command resp.Command) {
	m := mark{number: s.sent, command: command}
	if command == resp.Setting {
		m.words = s.requests.Words()
		s.markedBytes += sizeOf(m.words)
	}
	if len(s.marks)-s.nextMark == maxMarks || s.markedBytes > maxMarkedBytes {
		s.pin()
		return
	}
	if s.nextMark > len(s.marks)/2 {
		s.marks, s.nextMark = append(s.marks[:0], s.marks[s.nextMark:]...), 0
	}
	s.marks = append(s.marks, m)
}

func sizeOf(words []string) int {
	size := 0
	for _, word := range words {
		size += len(word) + wordOverhead
	}
	return size
}

// fromServer takes bytes that are about to be forwarded to the client.
func (s *session) fromServer(p []byte) {
	for len(p) > 0 && !s.pinned {
		n, progress := s.replies.Scan(p)
		if progress == resp.Unknown || s.sent == s.answered {
			s.pin() // the second is a reply that nobody asked for
			return
		}
		if progress == resp.Complete {
			s.answered++
			if s.nextMark < len(s.marks) && s.marks[s.nextMark].number == s.answered {
				s.nextMark++
				s.answer(s.marks[s.nextMark-1])
			}
		}
		p = p[n:]
	}
}

func (s *session) answer(m mark) {
	s.markedBytes -= sizeOf(m.words)
	if s.replies.Failed() {
		s.refused(m)
		return
	}
	switch m.command {
	case resp.Multi:
		s.inMulti = true
	case resp.Exec, resp.Discard:
		s.inMulti, s.watching = false, false
	case resp.Watch:
		s.watching = true
	case resp.Unwatch:
		s.watching = s.watching && s.inMulti // inside MULTI it was only queued
	case resp.Reset:
		s.inMulti, s.watching = false, false
		if s.settings != nil && !s.settings.reset() {
			s.pin()
		}
	case resp.Setting:
		if s.settings == nil {
			s.settings = new(settings)
		}
		// Inside MULTI its outcome is buried in the reply to EXEC.
		if s.inMulti || !s.settings.record(m.words) {
			s.pin()
		}
	default:
		s.pin()
	}
}

func (s *session) refused(m mark) {
	const helloWithAuth = 5
	switch {
	case m.command == resp.Exec && s.replies.FailedWith("EXECABORT"):
		s.inMulti, s.watching = false, false
	case len(m.words) > helloWithAuth && m.words[0] == "hello" && !s.replies.FailedWith("WRONGPASS"):
		// Redis 7.0 has already changed the user when it refuses a later option.
		s.pin()
	}
}

func (s *session) pin() {
	s.pinned, s.marks, s.nextMark, s.settings = true, nil, 0, nil
}

// trim gives back what a long pipeline made the session grow to.
func (s *session) trim() {
	if s.nextMark == len(s.marks) && cap(s.marks) > idleMarks {
		s.marks, s.nextMark = nil, 0
	}
}

func (s *session) halfSent() bool { return !s.pinned && !s.requests.Between() }

func (s *session) owed() bool { return s.sent != s.answered }

// atRest reports whether the server holds nothing of this connection but its settings.
func (s *session) atRest() bool {
	return !s.pinned && !s.owed() && s.requests.Between() && !s.inMulti && !s.watching
}

// moved notes that the connection has a new server.
func (s *session) moved(writesKept bool) {
	s.lostWrites = s.lostWrites || s.worked && !writesKept
	s.lostCursor = s.scanned
}

// opaque returns how many of the next bytes in one direction need not be seen.
func (s *session) opaque(d direction) int64 {
	switch {
	case s.pinned:
		return math.MaxInt64
	case d == toServer:
		return s.requests.Opaque()
	}
	return s.replies.Opaque()
}

// skip notes that n bytes, at most opaque, were forwarded unseen.
func (s *session) skip(d direction, n int) {
	switch {
	case s.pinned:
	case d == toServer:
		s.requests.Skip(n)
	default:
		s.replies.Skip(n)
	}
}
