package proxy

import (
	"context"
	"errors"
	"time"
)

// pause is a spell in which every loop stands still, and another goroutine may act for them.
type pause struct {
	joined, over chan struct{}
}

// pauseLoops returns once each loop has stopped between two events. Unless it fails, resume must be called.
func (p *Proxy) pauseLoops(ctx context.Context) (resume func(), err error) {
	if p.reached(stopping) {
		return nil, errors.New("the port has closed")
	}
	p.pausing.Lock()
	spell := &pause{joined: make(chan struct{}, len(p.loops)), over: make(chan struct{})}
	p.pause.Store(spell)
	resume = func() {
		p.pause.Store(nil) // first, so that no loop joins it twice
		close(spell.over)
		p.pausing.Unlock()
	}
	p.nudge()
	for range p.loops {
		select {
		case <-spell.joined:
		case <-ctx.Done():
			resume()
			return nil, ctx.Err()
		}
	}
	for _, l := range p.loops {
		// The first loop may have handed over a client after this one had stopped.
		l.given.Now = time.Now()
		l.adoptArrivals()
	}
	return resume, nil
}

// sitOutPause reports whether there was one.
func (l *loop) sitOutPause() bool {
	spell := l.proxy.pause.Load()
	if spell == nil {
		return false
	}
	spell.joined <- struct{}{}
	<-spell.over
	return true
}

// visit calls see with each connection while the loops are paused. It may close the one that it is given.
func (p *Proxy) visit(see func(*loop, *conn)) {
	for _, l := range p.loops {
		// Backwards, as in a sweep.
		for i := len(l.conns) - 1; i >= 0; i-- {
			see(l, l.conns[i])
		}
	}
}
