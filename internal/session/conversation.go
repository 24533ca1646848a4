package session

import (
	"math"
	"strings"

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

// conversation is what a client has asked, been answered and set up.
type conversation struct {
	requests resp.Requests
	replies  resp.Replies
	// sent and answered wrap around together; only their difference matters.
	sent, answered uint32
	marks          []mark // marks[nextMark:] are unanswered, oldest first
	nextMark       int
	markedBytes    int
	settings       *settings // nil until there are any

	framing     framing
	transaction transaction
	writes      trace
	cursor      trace
}

// fromClient takes bytes that are about to be forwarded. If it returns false,
// they hold a request that the new server would answer misleadingly, and the
// connection must be closed instead.
func (v *conversation) fromClient(p []byte) bool {
	for len(p) > 0 && !v.pinned() {
		n, ok := v.nextRequest(p)
		if !ok {
			return false
		}
		p = p[n:]
	}
	return true
}

// finishRequest is fromClient for no more of p than completes the half-sent request.
func (v *conversation) finishRequest(p []byte) (taken int, ok bool) {
	// A byte at a time, because Scan runs on from a blank line into the next request.
	for ok = true; ok && taken < len(p) && v.halfSent(); taken++ {
		_, ok = v.nextRequest(p[taken : taken+1])
	}
	return taken, ok
}

func (v *conversation) nextRequest(p []byte) (int, bool) {
	n, progress := v.requests.Scan(p)
	switch progress {
	case resp.Unknown:
		v.pin()
	case resp.Complete:
		v.sent++
		return n, v.requested(v.requests.Command())
	}
	return n, true
}

func (v *conversation) requested(command resp.Command) bool {
	switch command {
	case resp.Ordinary:
		v.writes.use()
	case resp.Ping:
	case resp.Wait:
		return v.writes != lost
	case resp.ScanFirst:
		v.cursor = kept
	case resp.ScanNext:
		v.cursor.use()
		return v.cursor != lost
	case resp.Uncountable:
		v.pin()
	case resp.Quit:
		v.pin()
		v.framing = quitting
	default:
		v.addMark(command)
	}
	return true
}

func (v *conversation) addMark(command resp.Command) {
	m := mark{number: v.sent, command: command}
	if command == resp.Setting {
		m.words = v.requests.Words()
		v.markedBytes += sizeOf(m.words)
	}
	if len(v.marks)-v.nextMark == maxMarks || v.markedBytes > maxMarkedBytes {
		v.pin()
		return
	}
	if v.nextMark > len(v.marks)/2 {
		v.marks, v.nextMark = append(v.marks[:0], v.marks[v.nextMark:]...), 0
	}
	v.marks = append(v.marks, m)
}

func sizeOf(words []string) int {
	size := 0
	for _, word := range words {
		size += len(word) + wordOverhead
	}
	return size
}

// FromServer takes bytes that are about to be forwarded to the client.
func (v *conversation) FromServer(p []byte) {
	for len(p) > 0 && !v.pinned() {
		n, progress := v.replies.Scan(p)
		if progress == resp.Unknown || v.sent == v.answered {
			v.pin() // the second is a reply that nobody asked for
			return
		}
		if progress == resp.Complete {
			v.answered++
			if v.nextMark < len(v.marks) && v.marks[v.nextMark].number == v.answered {
				v.nextMark++
				v.answer(v.marks[v.nextMark-1])
			}
		}
		p = p[n:]
	}
}

func (v *conversation) answer(m mark) {
	v.markedBytes -= sizeOf(m.words)
	if v.replies.Failed() {
		v.refused(m)
		return
	}
	switch m.command {
	case resp.Multi:
		v.transaction = inMulti
	case resp.Exec, resp.Discard:
		v.transaction = noTransaction
	case resp.Watch:
		v.transaction = max(v.transaction, watching)
	case resp.Unwatch:
		if v.transaction == watching { // inside MULTI it was only queued
			v.transaction = noTransaction
		}
	case resp.Reset:
		v.transaction = noTransaction
		if v.settings != nil && !v.settings.reset() {
			v.pin()
		}
	case resp.Setting:
		if v.settings == nil {
			v.settings = new(settings)
		}
		// Inside MULTI its outcome is buried in the reply to EXEC.
		if v.transaction == inMulti || !v.settings.record(m.words) {
			v.pin()
		}
	default:
		v.pin()
	}
}

func (v *conversation) refused(m mark) {
	switch {
	case m.command == resp.Exec && v.replies.FailedWith("EXECABORT"):
		v.transaction = noTransaction
	case len(m.words) > 2 && m.words[0] == "hello" && !v.refusedWhole(m.words[2:]):
		v.pin()
	}
}

// refusedWhole reports whether a HELLO that failed is known to have changed nothing. Redis 7.0
// applies each option as it comes to it, and keeps the user or the name when a later step fails.
func (v *conversation) refusedWhole(options []string) bool {
	const authWords, nameWords = 3, 2
	switch {
	case v.replies.FailedWith("NOPROTO"):
		return true
	case strings.EqualFold(options[0], "auth"):
		// With no room for a second AUTH, the wrong password is the first option's.
		return len(options) <= authWords || len(options) < 2*authWords && v.replies.FailedWith("WRONGPASS")
	}
	return len(options) <= nameWords && !v.replies.FailedWith("NOAUTH")
}

func (v *conversation) pin() {
	v.framing, v.marks, v.nextMark, v.settings = pinned, nil, 0, nil
}

func (v *conversation) pinned() bool { return v.framing != counted }

// Trim gives back the room that a long pipeline took.
func (v *conversation) Trim() {
	if v.nextMark == len(v.marks) && cap(v.marks) > idleMarks {
		v.marks, v.nextMark = nil, 0
	}
}

func (v *conversation) halfSent() bool { return !v.pinned() && !v.requests.Between() }

func (v *conversation) owed() bool { return v.sent != v.answered }

// atRest reports whether the server holds nothing of this connection but its settings.
func (v *conversation) atRest() bool {
	return !v.pinned() && !v.owed() && v.requests.Between() && v.transaction == noTransaction
}

// moved notes that the connection has a new server.
func (v *conversation) moved(writesKept bool) {
	if v.writes == kept && !writesKept {
		v.writes = lost
	}
	if v.cursor == kept {
		v.cursor = lost
	}
}

// opaque returns how many of the next bytes in one direction need not be seen.
func (v *conversation) opaque(d Direction) int64 {
	switch {
	case v.pinned():
		return math.MaxInt64
	case d == ToServer:
		return v.requests.Opaque()
	}
	return v.replies.Opaque()
}

// Skip notes that n bytes, at most Opaque, were forwarded unseen.
func (v *conversation) Skip(d Direction, n int) {
	switch {
	case v.pinned():
	case d == ToServer:
		v.requests.Skip(n)
	default:
		v.replies.Skip(n)
	}
}
