package sentinel

import (
	"context"
	"time"
)

const (
	pollInterval = time.Second
	// masterInterval is for the master, whose change of role no event may announce.
	masterInterval = 250 * time.Millisecond
	// urgentInterval is for while clients wait, during the first urgentPeriod of an outage.
	urgentInterval = 25 * time.Millisecond
	urgentPeriod   = 15 * time.Second
	// minGap bounds the rate of queries however many cues come.
	minGap = 5 * time.Millisecond
	// Retries double from minRetry to maxRetry, and cues do not hurry them.
	minRetry = 25 * time.Millisecond
	maxRetry = 500 * time.Millisecond
)

// cue wakes a poller early. Cues that come while it is busy count as one.
type cue chan struct{}

func newCue() cue { return make(cue, 1) }

func (c cue) give() {
	select {
	case c <- struct{}{}:
	default:
	}
}

func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// peer is something to be asked again and again over one link.
type peer interface {
	// open makes a link and asks for the first time.
	open(ctx context.Context) (*link, error)
	ask(ctx context.Context, l *link) error
	failed(ctx context.Context, f fault)
	interval() time.Duration
}

func poll(ctx context.Context, p peer, early cue) {
	retry := minRetry
	for ctx.Err() == nil {
		began := time.Now()
		l, err := p.open(ctx)
		if err != nil {
			p.failed(ctx, classify(err, true, nil))
		} else {
			pollOver(ctx, l, p, early)
			l.close()
		}
		// A link that had lasted is made again at once. One that ends as soon as it is made is paced.
		if err == nil && time.Since(began) > maxRetry {
			retry = minRetry
			continue
		}
		sleep(ctx, retry)
		retry = min(2*retry, maxRetry)
	}
}

func pollOver(ctx context.Context, l *link, p peer, early cue) {
	for askedAt := time.Now(); l.rest(ctx, early, p.interval()); {
		sleep(ctx, minGap-time.Since(askedAt))
		askedAt = time.Now()
		if err := p.ask(ctx, l); err != nil {
			// A closed link alone is no fault: the next one shows what is there now.
			f := l.explain(err)
			if f.kind != broken {
				p.failed(ctx, f)
			}
			// A link that is logged in outlives a change of password, so it is kept if it can be.
			if !f.fromRedis() {
				return
			}
		}
	}
}
