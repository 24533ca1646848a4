package main

import (
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/baton/baton/test/testbed"
)

const (
	burnersPerCore = 20
	// gathering lets the clusters share a spell, which keeps the machine's suffering short.
	gathering = 5 * time.Second
)

// burners starve the whole machine of CPU, in spells that all clusters share.
type burners struct {
	// turn is held for the length of a spell.
	turn sync.Mutex

	mu     sync.Mutex
	next   *spell
	burned time.Duration
}

type spell struct {
	began   chan struct{}
	members sync.WaitGroup
}

// during runs body in the next spell. The first to join a spell starts and ends it.
func (b *burners) during(t testbed.TB, body func()) {
	b.mu.Lock()
	first := b.next == nil
	if first {
		b.next = &spell{began: make(chan struct{})}
	}
	s := b.next
	s.members.Add(1)
	b.mu.Unlock()

	if first {
		b.turn.Lock()
		defer b.turn.Unlock()
		time.Sleep(gathering)
		b.mu.Lock()
		b.next = nil
		b.mu.Unlock()
		defer b.burn(t, s)()
		defer s.members.Wait()
	}
	defer s.members.Done()
	<-s.began
	body()
}

func (b *burners) burn(t testbed.TB, s *spell) (stop func()) {
	defer close(s.began)
	began := time.Now()
	loop := fmt.Sprintf("while ((SECONDS < %.0f)); do :; done", patience.Seconds())
	var running []*testbed.Process
	for range burnersPerCore * runtime.NumCPU() {
		running = append(running, testbed.Start(t, testbed.Command{Name: "burner", Path: "bash", Args: []string{"-c", loop}}))
	}
	return func() {
		for _, p := range running {
			p.Kill()
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.burned += time.Since(began)
	}
}

func failOverStarved(r *rig, f fault) {
	r.burners.during(r.t, func() {
		// Spread out, so that the clusters' dense writers do not all compete at once.
		time.Sleep(f.length / 2)
		r.failOver()
		r.waitServed()
	})
}
