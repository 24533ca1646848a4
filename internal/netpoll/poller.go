// Package netpoll is the system calls of an event loop: epoll, sockets that never
// block, and the buffers and pipes that bytes wait in. It knows nothing of Redis.
package netpoll

import (
	"encoding/binary"
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxEvents bounds a batch, and so the time before a loop looks at anything else.
const maxEvents = 128

// busyWait bounds a wait that Go's scheduler does not know of. The signal with which
// it preempts a goroutine, for the garbage collector too, ends the wait sooner.
const busyWait = 10 * time.Millisecond

// Forever is the timeout of a Wait that only an event or Wake ends.
const Forever = -time.Millisecond

// Interest is what a socket is watched for. Read includes Departure.
type Interest struct{ Read, Write, Departure bool }

func (i Interest) events() uint32 {
	if i == (Interest{}) {
		// Errors and hang-ups cannot be masked. This reports them once, not in a spin.
		return unix.EPOLLET
	}
	var events uint32
	if i.Read {
		events |= unix.EPOLLIN | unix.EPOLLRDHUP
	}
	if i.Write {
		events |= unix.EPOLLOUT
	}
	if i.Departure {
		events |= unix.EPOLLRDHUP
	}
	return events
}

// Ready is what has happened to a socket.
type Ready uint32

// Readable reports that there are bytes to read, or their end, or a client to accept.
func (r Ready) Readable() bool { return r&unix.EPOLLIN != 0 }

// Writable reports that there is room to send, or that a Connect has ended.
func (r Ready) Writable() bool { return r&unix.EPOLLOUT != 0 }

// Departed reports that the other side will send no more, though bytes may be unread.
func (r Ready) Departed() bool { return r&unix.EPOLLRDHUP != 0 }

// Failed reports an error, or that both directions have ended.
func (r Ready) Failed() bool { return r&(unix.EPOLLERR|unix.EPOLLHUP) != 0 }

// Socket is a descriptor that a Poller can watch. It must not be copied while it is watched.
type Socket[T any] struct {
	Owner *T
	FD    int // -1 when there is none
	// serial tells this socket's events from those of an earlier one with the same
	// descriptor in the same batch. Zero means not registered.
	serial  int32
	watched Interest
}

// Poller is a level-triggered epoll set. One goroutine owns it; any may call Wake.
type Poller[T any] struct {
	// MayKeepProcessor allows the cheaper wait. Set it only if other goroutines have a processor left.
	MayKeepProcessor bool

	epoll, wakeup int
	// sockets is indexed by descriptor, and grows with those in use, not with their limit.
	sockets []*Socket[T]
	serial  int32
	events  [maxEvents]unix.EpollEvent
	// busy says that the last batch had traffic.
	busy bool
}

// Open must come first. After an error there is nothing to close.
func (p *Poller[T]) Open() error {
	var err error
	p.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	p.wakeup, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err == nil {
		// Edge-triggered, every write is an event, and the counter never needs reading.
		err = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, p.wakeup,
			&unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(p.wakeup)})
	}
	if err != nil {
		p.Close()
	}
	return os.NewSyscallError("eventfd", err)
}

// Close leaves the sockets open.
func (p *Poller[T]) Close() {
	Close(p.wakeup)
	Close(p.epoll)
}

// Wake ends the present or the next Wait.
func (p *Poller[T]) Wake() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _ = unix.Write(p.wakeup, one[:]) // fails only after 2^64 writes
}

// Wait returns the size of the next batch of events, which may be zero before the timeout.
func (p *Poller[T]) Wait(timeout time.Duration) (int, error) {
	var n int
	var err error
	if p.busy && p.MayKeepProcessor {
		n, err = p.waitKeepingProcessor(timeout)
	} else {
		n, err = unix.EpollWait(p.epoll, p.events[:], int(timeout.Milliseconds()))
	}
	if err != nil && !errors.Is(err, unix.EINTR) {
		return 0, os.NewSyscallError("epoll_wait", err)
	}
	p.busy = n > 1 || n == 1 && int(p.events[0].Fd) != p.wakeup
	return max(n, 0), nil
}

// waitKeepingProcessor does not tell Go's scheduler. Told, it keeps taking the processor
// away and handing the loop to another thread, and its monitor wakes thousands of times
// a second to do so, which makes a small request cost some 5% more CPU.
func (p *Poller[T]) waitKeepingProcessor(timeout time.Duration) (int, error) {
	if timeout < 0 || timeout > busyWait {
		timeout = busyWait
	}
	n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll),
		uintptr(unsafe.Pointer(&p.events[0])), maxEvents, uintptr(timeout.Milliseconds()), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// Event returns one of the latest batch. Its socket is nil for a wake-up, and for one forgotten since.
func (p *Poller[T]) Event(i int) (*Socket[T], Ready) {
	event := &p.events[i]
	if int(event.Fd) < len(p.sockets) {
		if s := p.sockets[event.Fd]; s != nil && s.serial == event.Pad {
			return s, Ready(event.Events)
		}
	}
	return nil, 0
}

// Watch costs a system call only if the interest has changed.
func (p *Poller[T]) Watch(s *Socket[T], want Interest) error {
	if want == s.watched {
		return nil
	}
	operation := unix.EPOLL_CTL_MOD
	if s.serial == 0 {
		operation = unix.EPOLL_CTL_ADD
		p.serial = max(p.serial+1, 1)
		s.serial = p.serial
		if missing := s.FD + 1 - len(p.sockets); missing > 0 {
			p.sockets = append(p.sockets, make([]*Socket[T], missing)...)
		}
		p.sockets[s.FD] = s
	}
	s.watched = want
	return unix.EpollCtl(p.epoll, operation, s.FD, &unix.EpollEvent{Events: want.events(), Fd: int32(s.FD), Pad: s.serial})
}

// Forget empties s and returns its descriptor. The caller must close that, which takes it out of the epoll set.
func (p *Poller[T]) Forget(s *Socket[T]) int {
	fd := s.FD
	if s.serial != 0 {
		p.sockets[fd] = nil
	}
	*s = Socket[T]{Owner: s.Owner, FD: -1}
	return fd
}

// Detach is Forget for a descriptor that stays open.
func (p *Poller[T]) Detach(s *Socket[T]) int {
	if s.serial != 0 {
		_ = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_DEL, s.FD, nil) // cannot fail for one that is registered
	}
	return p.Forget(s)
}
