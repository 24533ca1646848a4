// Package proxy relays Redis clients to the servers of a Route.
//
// It counts requests and replies on each connection, so that it can hold
// clients while the route changes and then move them, with their settings, to
// another server. It never sends a client's command twice: a connection whose
// outcome is unknown is closed. It knows nothing of Sentinel, and runs on Linux only.
package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// Config describes one port. Only Listen is required.
type Config struct {
	// Listen is the host:port addresses to accept clients on.
	Listen []string
	// Limit bounds the clients, and may be shared among proxies. Nil means 10,000.
	Limit *Limit
	// Loops is the number of event loops. Zero means one. A busy loop keeps one of
	// Go's processors, so GOMAXPROCS should be above the loops of all proxies together.
	Loops int
	// Pipes bounds the pipes, of two descriptors each, that large values are
	// spliced through. With none, everything is copied.
	Pipes int
	// ConnectTimeout bounds one attempt at a link to a server. Zero means 4 s.
	ConnectTimeout time.Duration
	// HoldTimeout is how long a client waits while links to the route's servers fail. Zero means 30 s.
	HoldTimeout time.Duration
	// IdleTimeout, if set, closes a silent client that is not pinned or owed a reply.
	IdleTimeout time.Duration
	// Sticky chooses among several targets by the client's address, not in turn.
	Sticky bool
	// TLS, if set, is terminated for clients.
	TLS *tls.Config
	// ServerTLS, if set, gives the TLS for each link to a server, by Target.Host.
	// A client that begins its own handshake on a plain port is passed through instead.
	ServerTLS func(host string) *tls.Config
	// Recheck asks for a new Target.CheckedAt soon. It must not block.
	Recheck func()
	Log     *zap.Logger
}

// steering is a route with a number that changes whenever connections must be looked at.
type steering struct {
	route      Route
	generation uint64
}

// Proxy is one port and its connections.
type Proxy struct {
	config     Config
	addrs      []net.Addr
	loops      []*loop
	tallies    tallies
	tunnels    tunnels
	complaints complaints

	steering          atomic.Pointer[steering]
	open              gauge
	handshakeFailures atomic.Uint64
	// draining, deaf (the listeners are closed) and stopping are each final.
	draining, deaf, stopping atomic.Bool
}

// New binds the port. Clients wait until Run is called and a route is set.
// Run must be called, and frees everything.
func New(config Config) (*Proxy, error) {
	if len(config.Listen) == 0 {
		return nil, errors.New("no address to listen on")
	}
	config.Limit = cmp.Or(config.Limit, NewLimit(10000))
	config.Log = cmp.Or(config.Log, zap.NewNop())
	config.Loops = max(config.Loops, 1)
	if config.Recheck == nil {
		config.Recheck = func() {}
	}
	p := &Proxy{config: config}
	p.steering.Store(&steering{})
	p.tunnels.turns = make(chan struct{}, max(config.Loops/2, 1))
	p.complaints.saidAt = map[string]time.Time{}
	p.tunnels.buffers.New = func() any { return new([busyCopy]byte) }
	if err := p.openLoops(); err != nil {
		for _, l := range p.loops {
			l.shutDown()
		}
		return nil, err
	}
	return p, nil
}

func (p *Proxy) openLoops() error {
	config, first := &p.config, p.steering.Load()
	for i := range config.Loops {
		l := &loop{proxy: p, config: config, steering: first}
		l.conditions = conditions{
			route:          &first.route,
			now:            time.Now(),
			connectTimeout: cmp.Or(config.ConnectTimeout, 4*time.Second),
			holdTimeout:    cmp.Or(config.HoldTimeout, 30*time.Second),
			idleTimeout:    config.IdleTimeout,
		}
		l.pool = pool{buffer: new([bufferSize]byte), maxPipes: (config.Pipes + config.Loops - 1 - i) / config.Loops}
		l.linker.burst = max(dialBurst/config.Loops, 1)
		if err := l.poller.open(); err != nil {
			return err
		}
		p.loops = append(p.loops, l)
	}
	l := p.loops[0]
	l.acceptor = new(acceptor)
	for _, address := range config.Listen {
		fd, bound, err := listen(address)
		if err != nil {
			return err
		}
		listener := &socket{fd: fd}
		l.acceptor.listeners = append(l.acceptor.listeners, listener)
		p.addrs = append(p.addrs, bound)
		if err := l.poller.watch(listener, readable); err != nil {
			return err
		}
	}
	return nil
}

// Addrs returns the bound addresses, in the order of Config.Listen.
func (p *Proxy) Addrs() []net.Addr { return p.addrs }

// SetRoute steers the connections from now on. Calls must not overlap, and the
// route's targets must not be changed afterwards.
func (p *Proxy) SetRoute(route Route) {
	last := p.steering.Load()
	next := &steering{route: route, generation: last.generation}
	if !route.steersLike(&last.route) {
		next.generation++
	}
	p.steering.Store(next)
	p.nudge()
}

// Drain stops accepting, and closes connections as they come to rest. Run returns when none is left.
func (p *Proxy) Drain() {
	p.draining.Store(true)
	p.nudge()
}

// Run serves until a drain is complete or ctx ends, and closes every connection.
func (p *Proxy) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.tunnels.ctx = ctx
	var running sync.WaitGroup
	failures := make([]error, len(p.loops))
	for i, l := range p.loops {
		running.Go(func() {
			if failures[i] = l.run(); failures[i] != nil {
				cancel()
			}
		})
	}
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for ctx.Err() == nil && (!p.deaf.Load() || p.open.now.Load() > 0) {
		select {
		case <-ticker.C:
			p.nudge()
		case <-ctx.Done():
		}
	}
	p.stopping.Store(true)
	p.nudge()
	running.Wait()
	cancel()
	p.tunnels.running.Wait()
	return errors.Join(failures...)
}

func (p *Proxy) nudge() {
	for _, l := range p.loops {
		l.nudge()
	}
}

func (p *Proxy) emptiestLoop() *loop {
	emptiest := p.loops[0]
	for _, l := range p.loops[1:] {
		if l.load.Load() < emptiest.load.Load() {
			emptiest = l
		}
	}
	return emptiest
}
