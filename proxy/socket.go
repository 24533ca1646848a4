package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A dead idle peer is found in a minute: the first probe after 30 s, which is
// sooner than load balancers forget a flow, then three more 10 s apart.
const (
	keepAliveIdle     = 30
	keepAliveInterval = 10
	keepAliveCount    = 3
)

func keepAlive() net.KeepAliveConfig {
	return net.KeepAliveConfig{Enable: true, Idle: keepAliveIdle * time.Second, Interval: keepAliveInterval * time.Second, Count: keepAliveCount}
}

// The sockets never block, so the calls on the data path skip the scheduler's
// bookkeeping. recvfrom and sendto are cheaper than read and write.

func receive(fd int, p []byte, flags int) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), uintptr(flags), 0, 0)
	return max(int(n), 0), errno
}

func send(fd int, p []byte) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0)
	return max(int(n), 0), errno
}

func splice(from, to, limit int) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0,
		uintptr(limit), unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK)
	return max(int(n), 0), errno
}

func tryLater(errno unix.Errno) bool { return errno == unix.EAGAIN || errno == unix.EINTR }

// peerDeparted reports whether the peer has closed, even with bytes still unread.
func peerDeparted(fd int) bool {
	fds := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
	for {
		// The call does not wait, so a signal can interrupt it only by chance.
		if n, err := unix.Poll(fds[:], 0); !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

func tune(fd int) error {
	return errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, keepAliveIdle),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, keepAliveInterval),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, keepAliveCount),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
	)
}

// listen returns a listening socket that Go's own poller does not watch.
// Accepted sockets inherit its options.
func listen(address string) (fd int, bound net.Addr, err error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return -1, nil, err
	}
	defer listener.Close()
	raw, err := listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		return -1, nil, err
	}
	var dupErr error
	err = raw.Control(func(original uintptr) {
		if dupErr = tune(int(original)); dupErr == nil {
			fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
		}
	})
	if err = errors.Join(err, dupErr); err != nil {
		return -1, nil, fmt.Errorf("listen on %s: %w", address, err)
	}
	return fd, listener.Addr(), nil
}

// connect starts a connection; the socket turns writable when it is made.
func connect(to netip.AddrPort) (int, error) {
	family, address := sockaddr(to)
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("socket", err)
	}
	if err = tune(fd); err == nil {
		err = unix.Connect(fd, address)
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func connectError(fd int) error {
	errno, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if err != nil || errno == 0 {
		return unix.ECONNRESET
	}
	return unix.Errno(errno)
}

func sockaddr(to netip.AddrPort) (int, unix.Sockaddr) {
	if to.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	address := &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}
	if zone := to.Addr().Zone(); zone != "" {
		// Without the interface, connect fails and says so.
		if link, err := net.InterfaceByName(zone); err == nil {
			address.ZoneId = uint32(link.Index)
		}
	}
	return unix.AF_INET6, address
}

func sourceOf(address unix.Sockaddr) netip.Addr {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrFrom4(a.Addr)
	case *unix.SockaddrInet6:
		return netip.AddrFrom16(a.Addr).Unmap()
	}
	return netip.Addr{}
}

// closeCleanly reads away what the peer has sent before closing. Unread bytes
// would turn the close into a reset, which discards replies not yet delivered.
func closeCleanly(fd int, scratch []byte) {
	// A peer that keeps sending is reset after all.
	const maxReads = 16
	for range maxReads {
		if n, _ := receive(fd, scratch, 0); n < len(scratch) {
			break
		}
	}
	_ = unix.Close(fd)
}
