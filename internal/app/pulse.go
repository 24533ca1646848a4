package app

import (
	"context"
	"fmt"
	"time"
)

const (
	// lookInterval is two turns of the watcher, or of a loop.
	lookInterval = 500 * time.Millisecond
	// stuckLooks in a row without a turn are past any wait for the CPU.
	stuckLooks = 10
)

// pulse follows a part of baton that must keep turning. It counts looks and not
// time, because a process that was frozen as a whole has nothing wrong with it.
type pulse struct {
	part   string
	turns  func() uint64
	seen   uint64
	missed int
}

func (p *pulse) look() (stuck bool) {
	p.missed++
	if turns := p.turns(); turns != p.seen {
		p.seen, p.missed = turns, 0
	}
	return p.missed >= stuckLooks
}

// takePulses keeps a.stuck current until ctx ends.
func (a *app) takePulses(ctx context.Context) {
	pulses := []*pulse{{part: "the watcher", turns: a.published.Load}}
	for _, p := range a.ports {
		pulses = append(pulses, &pulse{part: "a loop of the " + p.Name + " port", turns: func() uint64 { return p.proxy.Stats().Turns + p.waits.Load() }})
	}
	ticker := time.NewTicker(lookInterval)
	defer ticker.Stop()
	for last := time.Now(); await(ctx, nil, ticker.C); last = time.Now() {
		// After a stall of the whole process, the others have yet to catch up.
		if time.Since(last) >= 2*lookInterval {
			continue
		}
		var cause string
		for _, p := range pulses {
			if p.look() && cause == "" {
				cause = fmt.Sprintf("%s has not turned for %v; restart baton", p.part, stuckLooks*lookInterval)
			}
		}
		a.stuck.Store(&cause)
	}
}

// whatIsStuck finds nothing during a drain, in which a port's loops end with its last client.
func (a *app) whatIsStuck() string {
	if cause := a.stuck.Load(); cause != nil && !a.draining.Load() {
		return *cause
	}
	return ""
}
