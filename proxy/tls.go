package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/baton/baton/internal/tlsfault"
)

// tlsHandshake is the first byte of a TLS connection, and of no Redis request.
const tlsHandshake = 0x16

const tlsRemedy = "check the server's certificate, and --redis-tls-ca-file, -server-name and -cert-file"

// terminate shakes hands with a client, and then gives its plain text to a loop.
// The client keeps its place in the limit until its descriptors are closed.
func (p *Proxy) terminate(a arrival) {
	defer p.leave()
	t := p.tunnels.newTunnel(flushTimeout)
	defer t.cancel()
	raw, err := toConn(a.fd)
	if err != nil {
		p.turnAway(a, err)
		return
	}
	defer raw.Close()
	defer context.AfterFunc(t.ctx, func() { _ = raw.Close() })()
	// Neither call fails on an open TCP socket. FileConn has put Go's keepalive in place of the listener's.
	t.client, _ = raw.(*net.TCPConn).SyscallConn()
	_ = raw.(*net.TCPConn).SetKeepAliveConfig(keepAlive())
	secure, err := p.tunnels.handshake(raw, tls.Server, p.config.TLS)
	if plain := new(tls.RecordHeaderError); errors.As(err, plain) && plain.Conn != nil {
		_, _ = raw.Write([]byte("-ERR this port requires TLS, and the client sent plain text\r\n"))
	}
	var inner *net.UnixConn
	if err == nil {
		a.fd, inner, err = socketPair()
	}
	if err != nil {
		p.turnAway(a, err)
		return
	}
	defer inner.Close()
	a.tunnel = t
	owner := p.emptiestLoop()
	owner.load.Add(1)
	owner.deliver(a)
	_ = p.tunnels.pump(secure, inner, secure.Close) // a loop never half-closes a client
}

// turnAway says why a client was lost. One that only connects and
// leaves is a TCP health check, and no failure.
func (p *Proxy) turnAway(a arrival, err error) {
	cause, remedy := tlsfault.Explain(err), "give the client TLS, baton's CA and, if one is required, a certificate"
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		cause = "TLS: it did not finish the handshake in time"
	case errors.Is(err, unix.EMFILE):
		cause, remedy = "too many open files", descriptorRemedy
	case cause == "":
		return
	}
	p.handshakeFailures.Add(1)
	p.complain("a client's TLS handshake failed", cause, remedy, zap.Stringer("client", a.origin))
}

// originate starts a TLS link. The socket gives one byte when the link is made, or EOF if it cannot be.
func (p *Proxy) originate(server *socket, target Target) error {
	fd, inner, err := socketPair()
	if err != nil {
		return err
	}
	t := p.tunnels.newTunnel(0)
	server.fd, server.tunnel = fd, t
	p.tunnels.running.Go(func() {
		defer t.cancel()
		defer inner.Close()
		err := p.runLink(t, target, inner)
		if err == nil {
			return
		}
		t.failure.Store(&err)
		// Under TLS 1.3 a refused client certificate shows only after the handshake. The checks
		// may not notice, since their connections are older than the certificate.
		if cause := tlsfault.Explain(err); cause != "" {
			p.complain("TLS to the server failed", cause, tlsRemedy, zap.Stringer("server", target.Addr))
		}
	})
	return nil
}

func (p *Proxy) runLink(t *tunnel, target Target, inner *net.UnixConn) error {
	dialer := net.Dialer{KeepAliveConfig: keepAlive()}
	// The loop's connect timeout ends t.ctx.
	raw, err := dialer.DialContext(t.ctx, "tcp", target.Addr.String())
	if err != nil {
		return err
	}
	defer raw.Close()
	defer context.AfterFunc(t.ctx, func() { _ = raw.Close() })()
	secure, err := p.tunnels.handshake(raw, tls.Client, p.config.ServerTLS(target.Host))
	if err == nil {
		_, err = inner.Write([]byte{0})
	}
	if err == nil {
		err = p.tunnels.pump(secure, inner, secure.CloseWrite)
	}
	return err
}

// tunnelError reads the outcome of originate, once its socket is readable.
func (l *loop) tunnelError(server *socket) error {
	if n, _ := receive(server.fd, l.pool.buffer[:1], 0); n == 1 {
		return nil
	}
	if failure := server.tunnel.failure.Load(); failure != nil {
		return *failure
	}
	return unix.ECONNRESET
}

// sniff decides, by a client's first byte, whether it brings its own TLS or needs baton's.
func (l *loop) sniff(c *conn) {
	first := l.pool.buffer[:1]
	n, errno := receive(c.client.fd, first, unix.MSG_PEEK)
	switch {
	case tryLater(errno):
	case n == 0:
		l.close(c)
	default:
		c.undecided, c.tunnelled, c.quietSince = false, first[0] != tlsHandshake, time.Now()
		l.dialPromptly(c)
	}
}
