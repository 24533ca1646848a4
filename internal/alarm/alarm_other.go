//go:build !linux

package alarm

import (
	"math"
	"time"
)

// Alarm is a plain timer, so that programs which use the watcher alone build on any system.
type Alarm struct {
	timer  *time.Timer
	closed chan struct{}
}

// New returns an Alarm that is not set.
func New() (*Alarm, error) { return &Alarm{time.NewTimer(math.MaxInt64), make(chan struct{})}, nil }

// Set replaces the time at which it rings.
func (a *Alarm) Set(at time.Time) { a.timer.Reset(time.Until(at)) }

// Wait returns true when it rings, and false when it is closed.
func (a *Alarm) Wait() bool {
	select {
	case <-a.timer.C:
		return true
	case <-a.closed:
		return false
	}
}

// Close ends a Wait.
func (a *Alarm) Close() { close(a.closed) }
