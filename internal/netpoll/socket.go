package netpoll

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A dead idle host is found in a minute: the first probe after 30 s, which is
// sooner than load balancers forget a flow, then three more 10 s apart.
const (
	keepAliveIdle     = 30
	keepAliveInterval = 10
	keepAliveCount    = 3
)

// KeepAlive is what every socket of this package has, for one that Go's net package owns.
func KeepAlive() net.KeepAliveConfig {
	return net.KeepAliveConfig{Enable: true, Idle: keepAliveIdle * time.Second, Interval: keepAliveInterval * time.Second, Count: keepAliveCount}
}

// The sockets never block, so the calls on the data path skip the scheduler's
// bookkeeping. recvfrom and sendto are cheaper than read and write.

// Receive returns zero and no error at EOF.
func Receive(fd int, p []byte) (int, unix.Errno) { return receive(fd, p, 0) }

// Peek is Receive that leaves the bytes in the socket.
func Peek(fd int, p []byte) (int, unix.Errno) { return receive(fd, p, unix.MSG_PEEK) }

func receive(fd int, p []byte, flags int) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), uintptr(flags), 0, 0)
	return max(int(n), 0), errno
}

// Send returns how much of p the socket took.
func Send(fd int, p []byte) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0)
	return max(int(n), 0), errno
}

func splice(from, to, limit int) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0,
		uintptr(limit), unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK)
	return max(int(n), 0), errno
}

// TryLater reports whether a call failed only because the socket was not ready.
func TryLater(errno unix.Errno) bool { return errno == unix.EAGAIN || errno == unix.EINTR }

// Departed reports whether the other side has closed, even with bytes still unread.
func Departed(fd int) bool {
	fds := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
	for {
		// The call does not wait, so a signal can interrupt it only by chance.
		if n, err := unix.Poll(fds[:], 0); !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// Backlog returns the bytes that were sent and that the other side has yet to take, or 0 if that
// cannot be told. It shows a slow reader long before the socket turns writable.
func Backlog(fd int) int {
	n, _ := unix.IoctlGetUint32(fd, unix.SIOCOUTQ)
	return int(n)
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

// Accept returns the next client of a listening socket, and where it comes from.
func Accept(listener int) (int, netip.Addr, error) {
	fd, source, err := unix.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	return fd, sourceOf(source), err
}

// Connect starts a connection; the socket turns writable when it is made.
func Connect(to netip.AddrPort) (int, error) {
	family, address := sockaddr(to)
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("socket", err)
	}
	err = tune(fd)
	if err == nil {
		err = unix.Connect(fd, address)
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		Close(fd)
		return -1, err
	}
	return fd, nil
}

// ConnectError returns why a Connect failed.
func ConnectError(fd int) error {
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

// LocalAddr returns the near end of a TCP socket, and PeerAddr the far one. They are zero for any other.
func LocalAddr(fd int) netip.AddrPort { return endOf(unix.Getsockname(fd)) }

// PeerAddr is described at LocalAddr.
func PeerAddr(fd int) netip.AddrPort { return endOf(unix.Getpeername(fd)) }

func endOf(address unix.Sockaddr, _ error) netip.AddrPort {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(sourceOf(a), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(sourceOf(a), uint16(a.Port))
	}
	return netip.AddrPort{}
}

// Pair returns two sockets that are connected to each other: one for a loop, and one for goroutines.
func Pair() (int, *net.UnixConn, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, nil, os.NewSyscallError("socketpair", err)
	}
	conn, err := ToConn(fds[1])
	if err != nil {
		Close(fds[0])
		return -1, nil, err
	}
	return fds[0], conn.(*net.UnixConn), nil
}

// ToConn hands a socket to Go's own poller. It closes fd, also after an error.
func ToConn(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	return net.FileConn(file)
}

// CloseWrite sends EOF. If it cannot, the next Receive says why.
func CloseWrite(fd int) { _ = unix.Shutdown(fd, unix.SHUT_WR) }

// Close frees the descriptor, which Linux does whatever it returns.
func Close(fd int) { _ = unix.Close(fd) }

// CloseCleanly reads away what the other side has sent before closing. Unread bytes
// would turn the close into a reset, which discards replies not yet delivered.
func CloseCleanly(fd int, scratch []byte) {
	// One that keeps sending is reset after all.
	const maxReads = 16
	for range maxReads {
		if n, _ := receive(fd, scratch, 0); n < len(scratch) {
			break
		}
	}
	Close(fd)
}
