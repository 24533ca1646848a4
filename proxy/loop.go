package proxy

import (
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// sweepInterval is the precision of every timeout. The proxy's ticker wakes the
// loops for it, which spares them a look at the clock on each request.
const sweepInterval = 250 * time.Millisecond

// arrival is an accepted client on its way to a loop.
type arrival struct {
	fd     int
	origin netip.Addr
	tunnel *tunnel
}

// loop owns a share of the connections.
type loop struct {
	proxy  *Proxy
	config *Config

	// These belong to the loop's goroutine.
	conditions
	poller   poller
	pool     pool
	linker   linker
	acceptor *acceptor // on the first loop only
	conns    []*conn
	steering *steering
	sweptAt  time.Time
	// doubting says that some connection waits for a check of its server.
	doubting bool

	counters counters
	load     atomic.Int64
	// settled is the latest generation of the route whose moves are all done.
	settled atomic.Uint64
	// nudged spares the data path a look at the inbox and the clock.
	nudged atomic.Bool

	mu      sync.Mutex
	inbox   []arrival
	stopped bool
}

func (l *loop) run() error {
	defer l.shutDown()
	l.poller.mayKeepProcessor = runtime.GOMAXPROCS(0) > l.config.Loops
	for {
		timeout := -1
		if l.linker.queued() {
			timeout = int(dialInterval.Milliseconds())
		}
		events, err := l.poller.wait(timeout)
		if err != nil {
			return err
		}
		// Before the batch, so that nothing in it passes a gate that has closed.
		if l.nudged.Load() && !l.attend() {
			return nil
		}
		for i := range events {
			l.dispatch(&events[i], len(events))
		}
		if l.linker.queued() {
			l.dialQueued()
		}
		if generation := l.steering.generation; l.settled.Load() != generation && !l.linker.queued() && l.linker.underWay == 0 {
			l.settled.Store(generation)
		}
	}
}

func (l *loop) dispatch(event *unix.EpollEvent, batch int) {
	s := l.poller.socketOf(event)
	switch {
	case s == nil:
		return
	case s.conn == nil:
		l.accept(s, batch)
		return
	case s == &s.conn.client:
		l.clientEvent(s.conn, event.Events)
	default:
		l.serverEvent(s.conn, event.Events)
	}
	l.settle(s.conn)
}

// attend takes in what other goroutines have changed, and reports whether to go on.
func (l *loop) attend() bool {
	l.nudged.Store(false)
	if l.proxy.stopping.Load() {
		return false
	}
	l.now = time.Now()
	steering, draining := l.proxy.steering.Load(), l.proxy.draining.Load()
	changed := steering.generation != l.steering.generation || draining != l.draining
	checked := steering != l.steering
	l.steering, l.route, l.draining = steering, &steering.route, draining
	// Half an interval, so that a tick that comes a little early is not missed.
	if due := l.now.Sub(l.sweptAt) >= sweepInterval/2; changed || due || checked && l.doubting {
		l.sweep()
	}

	l.mu.Lock()
	arrivals := l.inbox
	l.inbox = nil
	l.mu.Unlock()
	for _, a := range arrivals {
		l.adopt(a)
	}
	return true
}

func (l *loop) sweep() {
	var pinned, held int64
	l.doubting = false
	// Backwards, because closing a connection puts the last one in its place.
	for i := len(l.conns) - 1; i >= 0; i-- {
		c := l.conns[i]
		if l.settle(c); c.phase == closed {
			continue
		}
		c.trim()
		l.doubting = l.doubting || !c.lostAt.IsZero()
		if c.pinned {
			pinned++
		}
		if c.waiting || c.phase == unlinked && c.serverID == "" && !c.undecided {
			held++
		}
	}
	l.counters.pinned.Store(pinned)
	l.counters.held.Store(held)
	l.pool.trim()
	l.sweptAt = l.now
	if l.acceptor != nil {
		l.tendListeners()
	}
}

// recheck asks for the servers to be checked now, because one of them did something unexpected.
func (l *loop) recheck() {
	l.doubting = true
	l.config.Recheck()
}

// nudge has the loop attend. Any goroutine may call it, also after the loop has ended.
func (l *loop) nudge() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.stopped && !l.nudged.Swap(true) {
		l.poller.wake()
	}
}

// deliver hands the loop a client that is already counted in its load.
func (l *loop) deliver(a arrival) {
	l.mu.Lock()
	stopped := l.stopped
	if !stopped {
		l.inbox = append(l.inbox, a)
	}
	l.mu.Unlock()
	if stopped {
		l.discard(a)
	}
	l.nudge()
}

func (l *loop) discard(a arrival) {
	_ = unix.Close(a.fd)
	if a.tunnel.release(); a.tunnel == nil {
		l.proxy.leave()
	}
}

func (l *loop) shutDown() {
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	for _, a := range l.inbox {
		l.discard(a)
	}
	for len(l.conns) > 0 {
		l.hangUp(l.conns[0])
	}
	if l.acceptor != nil {
		l.closeListeners()
	}
	l.pool.dropSpares()
	l.poller.close()
}
