package reload

import (
	"os"
	"os/signal"
	"syscall"
)

// Signals is how the process is told to stop, or to reload. Each channel keeps one.
type Signals struct{ Stop, Reload chan os.Signal }

// Listen should be the first thing that a successor does: until then, a signal to stop ends it with no drain.
func Listen() Signals {
	s := Signals{Stop: make(chan os.Signal, 1), Reload: make(chan os.Signal, 1)}
	s.Resume()
	return s
}

// Suspend comes before an exec, after which a signal in a channel would be lost. Ignoring lasts through an exec.
func (s Signals) Suspend() {
	signal.Ignore(syscall.SIGHUP, syscall.SIGUSR2)
	signal.Stop(s.Stop)
}

// Resume undoes Suspend.
func (s Signals) Resume() {
	signal.Notify(s.Stop, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGINT)
	signal.Notify(s.Reload, syscall.SIGHUP, syscall.SIGUSR2)
}
