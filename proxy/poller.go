package proxy

import (
	"encoding/binary"
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxEvents bounds a batch, and so the time before a new route is seen.
const maxEvents = 128

// busyWaitMillis bounds a wait that Go's scheduler does not know of. The signal with
// which it preempts a goroutine, for the garbage collector too, ends the wait sooner.
const busyWaitMillis = 10

// socket is one leg of a connection, or a listener.
type socket struct {
	conn *conn // nil for a listener
	fd   int   // -1 when there is none
	// serial tells this socket's events from those of an earlier one with the same
	// descriptor in the same batch. Zero means not registered.
	serial  int32
	watched interest
	// tunnel is what is behind the socket, if it is one end of a pair.
	tunnel *tunnel
}

// poller is a level-triggered epoll set that other goroutines can wake.
type poller struct {
	epoll, wakeup int
	// sockets is indexed by descriptor, and grows with those in use, not with their limit.
	sockets []*socket
	serial  int32
	events  [maxEvents]unix.EpollEvent
	// mayKeepProcessor says that other goroutines have one left. busy says that the last batch had traffic.
	mayKeepProcessor, busy bool
}

func (p *poller) open() (err error) {
	if p.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	if p.wakeup, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err == nil {
		// Edge-triggered, every write is an event, and the counter never needs reading.
		err = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, p.wakeup,
			&unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(p.wakeup)})
	}
	if err != nil {
		p.close()
	}
	return os.NewSyscallError("eventfd", err)
}

func (p *poller) close() {
	_ = unix.Close(p.wakeup)
	_ = unix.Close(p.epoll)
}

func (p *poller) wake() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _ = unix.Write(p.wakeup, one[:]) // fails only after 2^64 writes
}

// wait returns a batch of events; timeoutMillis is -1 for none.
//
// After a batch, the next is awaited without telling Go's scheduler. Told, it
// keeps taking the processor away and handing the loop to another thread, and its
// monitor wakes thousands of times a second to do so. A quiet loop does tell it.
func (p *poller) wait(timeoutMillis int) ([]unix.EpollEvent, error) {
	var n int
	var err error
	if p.busy {
		ready, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll), uintptr(unsafe.Pointer(&p.events[0])), maxEvents, busyWaitMillis, 0, 0)
		if n = int(ready); errno != 0 {
			err = errno
		}
	} else {
		n, err = unix.EpollWait(p.epoll, p.events[:], timeoutMillis)
	}
	if err != nil && !errors.Is(err, unix.EINTR) {
		return nil, os.NewSyscallError("epoll_wait", err)
	}
	p.busy = p.mayKeepProcessor && (n > 1 || n == 1 && int(p.events[0].Fd) != p.wakeup)
	return p.events[:max(n, 0)], nil
}

// socketOf returns nil for a wake-up, and for a socket closed earlier in the batch.
func (p *poller) socketOf(event *unix.EpollEvent) *socket {
	if int(event.Fd) < len(p.sockets) {
		if s := p.sockets[event.Fd]; s != nil && s.serial == event.Pad {
			return s
		}
	}
	return nil
}

func (p *poller) watch(s *socket, want interest) error {
	if want == s.watched {
		return nil
	}
	operation := unix.EPOLL_CTL_MOD
	if s.serial == 0 {
		operation = unix.EPOLL_CTL_ADD
		p.serial = max(p.serial+1, 1)
		s.serial = p.serial
		if missing := s.fd + 1 - len(p.sockets); missing > 0 {
			p.sockets = append(p.sockets, make([]*socket, missing)...)
		}
		p.sockets[s.fd] = s
	}
	s.watched = want
	return unix.EpollCtl(p.epoll, operation, s.fd, &unix.EpollEvent{Events: want.events(), Fd: int32(s.fd), Pad: s.serial})
}

// forget must precede the closing of s, which takes it out of the epoll set.
func (p *poller) forget(s *socket) {
	if s.serial != 0 {
		p.sockets[s.fd] = nil
	}
	s.tunnel.release()
	*s = socket{conn: s.conn, fd: -1}
}

func (i interest) events() uint32 {
	if i == 0 {
		// Errors and hang-ups cannot be masked. This reports them once, not in a spin.
		return unix.EPOLLET
	}
	var events uint32
	if i&readable != 0 {
		events |= unix.EPOLLIN | unix.EPOLLRDHUP
	}
	if i&writable != 0 {
		events |= unix.EPOLLOUT
	}
	if i&departure != 0 {
		events |= unix.EPOLLRDHUP
	}
	return events
}
