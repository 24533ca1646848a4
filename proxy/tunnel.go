package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	handshakeTimeout = 10 * time.Second
	// flushTimeout is how long a closed client's tunnel may take to deliver what it holds.
	flushTimeout = 30 * time.Second
	// An idle tunnel keeps two buffers of idleCopy. It borrows one of busyCopy while a large value passes.
	idleCopy = 1 << 10
	busyCopy = 32 << 10
)

// tunnel turns a TLS connection into one end of a socket pair, which a loop
// then treats like any other socket.
type tunnel struct {
	// ctx ends when the loop has closed its end and any grace has passed.
	ctx    context.Context
	cancel context.CancelFunc
	grace  time.Duration
	// client is the TCP socket of a terminated connection.
	client syscall.RawConn
	// failure is why a link to a server could not be made.
	failure atomic.Pointer[error]
}

// release is called by the loop, which has closed its end. Without it, a peer that never reads would keep the tunnel for ever.
func (t *tunnel) release() {
	if t != nil {
		time.AfterFunc(t.grace, t.cancel)
	}
}

// clientDeparted looks past the socket pair, where a close may be stuck behind held bytes.
func (t *tunnel) clientDeparted() bool {
	if t == nil {
		return false
	}
	departed := true // if the socket is closed already
	_ = t.client.Control(func(fd uintptr) { departed = peerDeparted(int(fd)) })
	return departed
}

// tunnels owns the goroutines of a proxy's TLS connections.
type tunnels struct {
	ctx     context.Context
	running sync.WaitGroup
	// turns bounds the handshakes that compute at once, which leaves the loops their share of the CPU.
	turns   chan struct{}
	buffers sync.Pool
}

func (ts *tunnels) newTunnel(grace time.Duration) *tunnel {
	t := &tunnel{grace: grace}
	t.ctx, t.cancel = context.WithCancel(ts.ctx)
	return t
}

// socketPair returns the loop's end and the tunnel's.
func socketPair() (int, *net.UnixConn, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, nil, os.NewSyscallError("socketpair", err)
	}
	conn, err := toConn(fds[1])
	if err != nil {
		_ = unix.Close(fds[0])
		return -1, nil, err
	}
	return fds[0], conn.(*net.UnixConn), nil
}

// toConn takes fd over.
func toConn(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	return net.FileConn(file)
}

// turnTaker gives its turn up while it waits for the peer, so that stalled handshakes hold nobody up.
type turnTaker struct {
	net.Conn
	turns chan struct{} // nil once the handshake is over
}

func (c *turnTaker) Read(p []byte) (int, error) {
	defer c.standAside()()
	return c.Conn.Read(p)
}

func (c *turnTaker) Write(p []byte) (int, error) {
	defer c.standAside()()
	return c.Conn.Write(p)
}

func (c *turnTaker) standAside() (resume func()) {
	if c.turns == nil {
		return func() {}
	}
	<-c.turns
	return func() { c.turns <- struct{}{} }
}

// handshake takes the side that wrap gives: tls.Client or tls.Server.
func (ts *tunnels) handshake(raw net.Conn, wrap func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) (*tls.Conn, error) {
	conn := &turnTaker{raw, ts.turns}
	secure := wrap(conn, config)
	_ = raw.SetDeadline(time.Now().Add(handshakeTimeout))
	ts.turns <- struct{}{}
	err := secure.Handshake()
	<-ts.turns
	conn.turns = nil
	_ = raw.SetDeadline(time.Time{})
	return secure, err
}

// pump copies both ways until both have ended, and returns why reading from outer
// did. passEOF tells the peer that the loop has no more to send.
func (ts *tunnels) pump(outer *tls.Conn, inner *net.UnixConn, passEOF func() error) error {
	var both sync.WaitGroup
	both.Go(func() {
		if ts.copy(outer, inner) == nil {
			_ = passEOF()
		}
		_ = inner.CloseRead()
	})
	err := ts.copy(inner, outer)
	if err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
		_ = inner.CloseWrite()
	} else if !errors.Is(err, unix.EPIPE) { // EPIPE is the loop's own close, and replies may be left to deliver
		_ = inner.Close()
	}
	both.Wait()
	return err
}

// copy is io.Copy without a large buffer for each idle connection.
func (ts *tunnels) copy(to io.Writer, from io.Reader) error {
	small := make([]byte, idleCopy)
	var large *[busyCopy]byte
	for buffer := small; ; {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case large == nil && n == len(small):
			large = ts.buffers.Get().(*[busyCopy]byte)
			buffer = large[:]
		case large != nil && n < len(small):
			ts.buffers.Put(large)
			large, buffer = nil, small
		}
	}
}
