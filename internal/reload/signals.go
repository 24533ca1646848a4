package reload

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Signals is how the process is told to stop, or to reload. Each channel keeps one.
type Signals struct{ Stop, Reload chan os.Signal }

// Listen should be the first thing that a successor does: until then, SIGTERM and SIGINT end it with no drain.
func Listen() Signals {
	s := Signals{Stop: make(chan os.Signal, 1), Reload: make(chan os.Signal, 1)}
	s.listen()
	return s
}

func (s Signals) listen() {
	signal.Notify(s.Stop, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGINT)
	signal.Notify(s.Reload, syscall.SIGHUP, syscall.SIGUSR2)
}

// suspend comes just before an exec by the same goroutine, after which a signal in a channel would be lost. Ignoring
// and blocking last through an exec. Go keeps SIGUSR1 blocked until Listen, but unblocks the other two that stop baton.
func (s Signals) suspend() (resume func()) {
	var blocked, before unix.Sigset_t
	blocked.Val[0] = 1 << (syscall.SIGUSR1 - 1)
	runtime.LockOSThread()
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before) // fails only for a wrong argument
	signal.Ignore(syscall.SIGHUP, syscall.SIGUSR2)
	signal.Stop(s.Stop)
	return func() {
		s.listen()
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
		runtime.UnlockOSThread()
	}
}
