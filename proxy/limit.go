package proxy

import "sync/atomic"

// Limit is a bound on the number of clients.
type Limit struct {
	max  int64
	used atomic.Int64
}

// NewLimit returns a Limit of n clients.
func NewLimit(n int) *Limit { return &Limit{max: int64(n)} }

// enter takes a place for a client, if there is one; leave gives it back.
func (p *Proxy) enter() bool {
	limit := p.config.Limit
	if limit.used.Add(1) > limit.max {
		limit.used.Add(-1)
		return false
	}
	p.open.add(1)
	return true
}

func (p *Proxy) leave() {
	p.config.Limit.used.Add(-1)
	p.open.add(-1)
}
