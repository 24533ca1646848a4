package sentinel

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/baton/baton/internal/resp"
)

const (
	// ioTimeout bounds a dial, and each exchange. It outlasts one lost SYN.
	ioTimeout = 2 * time.Second
	// A Sentinel with a thousand groups lists them in about a megabyte.
	maxReplyBytes  = 2 << 20
	maxReplyValues = 1 << 14
	linkBuffer     = 4 << 10
)

// Access is how baton itself logs in to the Sentinels, or to the nodes.
type Access struct {
	Username string
	// Passwords returns those to try, in order, at each new connection. Nil means none.
	Passwords func() []string
	// TLS returns the configuration for a new connection to host. Nil means plain text.
	TLS func(host string) *tls.Config
}

// link is go-redis over exactly one connection. It never retries or reconnects,
// so everything learned over a link is from one process.
type link struct {
	client    *redis.Client
	conn      net.Conn
	guard     guardedConn
	addr      netip.AddrPort
	passwords []string
	release   func() bool
}

// connect logs in with each password in turn, until greet, the link's first use, is not refused for it.
func (a Access) connect(ctx context.Context, host string, addr netip.AddrPort, greet func(*link) error) (*link, error) {
	var passwords []string
	if a.Passwords != nil {
		passwords = a.Passwords()
	}
	for i := 0; ; i++ {
		conn, err := a.dial(ctx, host, addr)
		if err != nil {
			return nil, err
		}
		l := &link{conn: conn, guard: guardedConn{Conn: conn}, addr: addr, passwords: passwords}
		l.release = context.AfterFunc(ctx, func() { _ = conn.Close() })
		options := l.options()
		if i < len(passwords) {
			options.Username, options.Password = a.Username, passwords[i]
		}
		l.client = redis.NewClient(options)
		if err = greet(l); err == nil {
			return l, nil
		}
		l.close()
		f := classify(err, true, passwords)
		// A Redis that is full says so and closes, and go-redis reports only the close.
		if f.kind == unreachable && l.guard.greeting != "" {
			f = classifyReply(l.guard.greeting, passwords)
		}
		if f.kind != wrongPassword || i+1 >= len(passwords) {
			return nil, f
		}
	}
}

func (a Access) dial(ctx context.Context, host string, addr netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{Timeout: ioTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", addr.String())
	if err != nil {
		return nil, classifyDial(err)
	}
	if a.TLS == nil {
		return conn, nil
	}
	ctx, cancel := context.WithTimeout(ctx, ioTimeout)
	defer cancel()
	secure := tls.Client(conn, a.TLS(host))
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, classifyHandshake(err)
	}
	return secure, nil
}

func (l *link) options() *redis.Options {
	var used atomic.Bool
	return &redis.Options{
		Addr: l.addr.String(),
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, fault{broken, "the connection was closed"}
			}
			return &l.guard, nil
		},
		Protocol:                 2,
		MaxRetries:               -1,
		DialerRetries:            1,
		PipelinePoolSize:         -1,
		PoolSize:                 1,
		ConnMaxIdleTime:          -1,
		ReadTimeout:              ioTimeout,
		WriteTimeout:             ioTimeout,
		ReadBufferSize:           linkBuffer,
		WriteBufferSize:          linkBuffer,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

func (l *link) close() {
	l.release()
	_ = l.conn.Close()
	_ = l.client.Close()
}

func (l *link) explain(err error) fault { return classify(err, false, l.passwords) }

// rest waits for a cue or for the interval, and reports whether the link is
// still good. It reads meanwhile, so that the peer's death, or the CLIENT KILL
// that comes with a change of role, ends the wait at once.
func (l *link) rest(ctx context.Context, cue <-chan struct{}, interval time.Duration) bool {
	_ = l.conn.SetReadDeadline(time.Now().Add(interval))
	ended := make(chan error, 1)
	go func() {
		_, err := l.conn.Read(make([]byte, 1))
		ended <- err
	}()
	var err error
	select {
	case err = <-ended: // also when ctx ends, which closes the connection
	case <-cue:
		_ = l.conn.SetReadDeadline(time.Now())
		err = <-ended
	}
	return errors.Is(err, os.ErrDeadlineExceeded) && ctx.Err() == nil
}

// guardedConn stops a reply before go-redis, which allocates whatever length a
// peer declares, can see it.
type guardedConn struct {
	net.Conn
	replies resp.Replies
	size    int64
	// greeting is the first reply, if it was an error.
	greeting string
	greeted  bool
}

func (g *guardedConn) Read(p []byte) (int, error) {
	n, err := g.Conn.Read(p)
	if n > 0 && !g.greeted {
		const tlsAlert = 0x15
		switch g.greeted = true; p[0] {
		case '-':
			g.greeting, _, _ = strings.Cut(string(p[1:n]), "\r")
		case tlsAlert:
			return 0, fault{badTLS, "it is a TLS port, and baton speaks plain text to it"}
		}
	}
	for rest := p[:n]; len(rest) > 0; {
		taken, progress := g.replies.Scan(rest)
		rest, g.size = rest[taken:], g.size+int64(taken)
		if progress == resp.Unknown || g.size+g.replies.Opaque() > maxReplyBytes || g.replies.Values() > maxReplyValues {
			return 0, notRedis()
		}
		if progress == resp.Complete {
			g.size = 0
		}
	}
	return n, err
}
