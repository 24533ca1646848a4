package session

import (
	"crypto/sha1" // Redis names a script by it
	"encoding/hex"
	"maps"
	"sync"

	"github.com/baton/baton/internal/resp"
)

const (
	// maxScriptBytes bounds the scripts of all connections together. BullMQ's are under one megabyte.
	maxScriptBytes = 16 << 20
	// scriptOverhead is what a kept script costs beyond its text.
	scriptOverhead = 128
	// maxScripts bounds those of one connection.
	maxScripts = 1024
)

type scriptSum [sha1.Size]byte

type script struct {
	body string
	// The rest is guarded by the mutex of its Scripts.
	users int
	// loadedOn is the server to which a move has loaded it most recently.
	loadedOn string
}

// Scripts keeps each body once. One that no connection uses stays until its room
// is needed, since a pool loads on one connection and calls on another.
type Scripts struct {
	mu    sync.Mutex
	bySum map[scriptSum]*script
	// size is that of all, and unused that of those with no users.
	size, unused int
}

func (s *script) size() int { return len(s.body) + scriptOverhead }

// use returns the script with one more user, or nil if there is no room for it, or it is not known and body is nil.
func (s *Scripts) use(sum scriptSum, body []byte) *script {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.bySum[sum]
	if kept == nil {
		needed := len(body) + scriptOverhead
		if body == nil || s.size-s.unused+needed > maxScriptBytes {
			return nil
		}
		if s.size+needed > maxScriptBytes {
			maps.DeleteFunc(s.bySum, func(_ scriptSum, old *script) bool { return old.users == 0 })
			s.size, s.unused = s.size-s.unused, 0
		}
		if s.bySum == nil {
			s.bySum = map[scriptSum]*script{}
		}
		kept = &script{body: string(body)}
		s.bySum[sum], s.size, s.unused = kept, s.size+needed, s.unused+needed
	}
	if kept.users == 0 {
		s.unused -= kept.size()
	}
	kept.users++
	return kept
}

// each calls f for each of a connection's scripts whose body is known, with the lock held.
func (s *Scripts) each(used map[scriptSum]*script, f func(*script)) {
	if s == nil || len(used) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kept := range used {
		if kept != nil {
			f(kept)
		}
	}
}

func (s *Scripts) release(used map[scriptSum]*script) {
	s.each(used, func(kept *script) {
		kept.users--
		if kept.users == 0 {
			s.unused += kept.size()
		}
	})
}

func (v *conversation) scripts() *Scripts {
	if v.shared == nil {
		return nil
	}
	return v.shared.Scripts
}

// loadsScript notes a body that the client sends.
func (v *conversation) loadsScript(body []byte) {
	if !v.useScript(sha1.Sum(body), body, false) && body != nil {
		v.pinAs(pastLimit)
	}
}

// namesScript notes a script that the client counts on. If its body never came this way, a client that
// calls it alone gets -NOSCRIPT and loads it. In a transaction, the rest would be committed without it.
func (v *conversation) namesScript(name []byte, inTransaction bool) {
	var sum scriptSum
	if len(name) != hex.EncodedLen(len(sum)) {
		return
	}
	if _, err := hex.Decode(sum[:], name); err == nil {
		v.useScript(sum, nil, inTransaction)
	}
}

// useScript reports whether the body is kept. If not and it is needed, its sum is kept alone.
func (v *conversation) useScript(sum scriptSum, body []byte, needed bool) bool {
	if v.pinned() {
		return false
	}
	m := v.remember()
	kept, listed := m.scripts[sum]
	if kept != nil {
		return true
	}
	if !listed && len(m.scripts) == maxScripts {
		v.pinAs(pastLimit)
		return false
	}
	kept = v.scripts().use(sum, body)
	if kept != nil || needed {
		if m.scripts == nil {
			m.scripts = map[scriptSum]*script{}
		}
		m.scripts[sum] = kept
	}
	return kept != nil
}

// replayScripts adds those that the server may lack, and reports whether every needed body is known.
func (v *conversation) replayScripts(r *replay, server string) bool {
	for sum := range v.memory.scripts {
		if !v.useScript(sum, nil, true) {
			return false
		}
	}
	v.scripts().each(v.memory.scripts, func(kept *script) {
		if kept.loadedOn != server {
			r.add(resp.AppendRequest(nil, "script", "load", kept.body), mayNotCompile)
		}
	})
	return true
}
