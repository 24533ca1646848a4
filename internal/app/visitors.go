package app

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

// visitors bounds the connections of one HTTP port. A new one is always let in,
// since it may be a liveness probe, and the longest idle makes room for it.
type visitors struct {
	limit int

	mu sync.Mutex
	// open is in the order of their latest change of state.
	open []visitor
}

type visitor struct {
	conn net.Conn
	// idle includes one whose request has not arrived whole.
	idle bool
}

// note is the server's ConnState. For a new connection it runs before the next is accepted.
func (v *visitors) note(conn net.Conn, state http.ConnState) {
	if surplus := v.update(conn, state); surplus != nil {
		_ = surplus.Close()
	}
}

func (v *visitors) update(conn net.Conn, state http.ConnState) (surplus net.Conn) {
	v.mu.Lock()
	defer v.mu.Unlock()
	at := slices.IndexFunc(v.open, func(o visitor) bool { return o.conn == conn })
	switch {
	case at >= 0:
		v.open = slices.Delete(v.open, at, at+1)
	case state != http.StateNew:
		return nil // it has made room already
	case len(v.open) == v.limit:
		// With none idle, the oldest request goes: its client is not reading.
		oldest := max(slices.IndexFunc(v.open, func(o visitor) bool { return o.idle }), 0)
		surplus = v.open[oldest].conn
		v.open = slices.Delete(v.open, oldest, oldest+1)
	}
	if state != http.StateClosed {
		v.open = append(v.open, visitor{conn, state != http.StateActive})
	}
	return surplus
}

func (v *visitors) none() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.open) == 0
}
