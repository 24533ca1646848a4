package session

import (
	"strings"

	"github.com/baton/baton/internal/resp"
)

// slot is one piece of replayable state. Replay follows this order, so
// authentication is first, and the protocol follows a name that came by HELLO.
type slot uint8

const (
	slotAuth slot = iota
	slotName
	slotProtocol
	slotDatabase
	slotReadOnly
	slotNoEvict
	slotNoTouch
	// RESET keeps the slots from here on. They only describe the client, and
	// Redis refuses them after a RESET until the next AUTH, so their replay may fail.
	slotLibName
	slotLibVersion
	slotCapabilities
	slotCount
)

// settings holds, for each slot, the latest request that Redis accepted.
type settings [slotCount]string

func (s *settings) set(at slot, words ...string) {
	s[at] = string(resp.AppendRequest(nil, words...))
}

// record notes an accepted request, and reports whether it could be understood.
func (s *settings) record(words []string) bool {
	switch words[0] {
	case "auth":
		s.set(slotAuth, words...)
	case "select":
		s.set(slotDatabase, words...)
	case "readonly", "readwrite":
		s.set(slotReadOnly, words...)
	case "hello":
		return s.recordHello(words[1:])
	case "client":
		return s.recordClient(words)
	}
	return true
}

// recordHello takes HELLO apart, so that a later AUTH replaces its password.
func (s *settings) recordHello(arguments []string) bool {
	if len(arguments) == 0 {
		return true
	}
	protocol, options := arguments[0], arguments[1:]
	s.set(slotProtocol, "hello", protocol)
	for len(options) > 0 {
		switch option := strings.ToLower(options[0]); {
		case option == "auth" && len(options) >= 3:
			s.set(slotAuth, "hello", protocol, "auth", options[1], options[2])
			options = options[3:]
		case option == "setname" && len(options) >= 2:
			// Not CLIENT SETNAME, which an ACL may forbid.
			s.set(slotName, "hello", protocol, "setname", options[1])
			options = options[2:]
		default:
			return false
		}
	}
	return true
}

func (s *settings) recordClient(words []string) bool {
	what := words[1]
	if strings.EqualFold(what, "setinfo") && len(words) > 2 {
		what = words[2]
	}
	switch strings.ToLower(what) {
	case "setname":
		s.set(slotName, words...)
	case "no-evict":
		s.set(slotNoEvict, words...)
	case "no-touch":
		s.set(slotNoTouch, words...)
	case "lib-name":
		s.set(slotLibName, words...)
	case "lib-ver":
		s.set(slotLibVersion, words...)
	case "capa":
		// Capabilities add up, and one slot cannot hold two different requests.
		earlier := s[slotCapabilities]
		s.set(slotCapabilities, words...)
		return earlier == "" || earlier == s[slotCapabilities]
	default:
		return false
	}
	return true
}

// reset reports whether the outcome is known: Redis 7.0 keeps NO-EVICT, and later versions do not.
func (s *settings) reset() bool {
	known := s[slotNoEvict] == ""
	clear(s[:slotLibName])
	return known
}

// replay counts the replies to replayed settings, which the client must not see.
type replay struct {
	replies resp.Replies
	owed    int
	// required is how many of the next replies must be successes.
	required int
}

// replay returns the requests that rebuild the settings on a new link.
func (s *settings) replay() ([]byte, *replay) {
	var requests []byte
	var r replay
	for at, request := range s {
		if request == "" {
			continue
		}
		requests = append(requests, request...)
		r.owed++
		if slot(at) < slotLibName {
			r.required++
		}
	}
	return requests, &r
}

// swallow consumes replies and reports whether all is well so far.
func (r *replay) swallow(p []byte) bool {
	for len(p) > 0 {
		n, progress := r.replies.Scan(p)
		if r.owed == 0 || progress == resp.Unknown {
			return false
		}
		if progress == resp.Complete {
			if r.required > 0 && r.replies.Failed() {
				return false
			}
			r.owed--
			r.required--
		}
		p = p[n:]
	}
	return true
}
