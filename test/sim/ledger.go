package sim

import (
	"fmt"
	"slices"
	"strconv"
	"time"
)

// Sentinel promotes 100 ms or more after it announces a failover. baton answers for every
// write while that covers the word's way to it, a last request's way back, and the replica's lag.
const (
	promptWord = 25 * ms
	promptLag  = 50 * ms
)

// promise is one that the ledger checks.
type promise string

const (
	nothingLost  promise = "no acknowledged write is lost"
	atMostOnce   promise = "nothing runs twice"
	oneMaster    promise = "no request goes to a node known to be deposed"
	losslessTrue promise = "a failover called lossless lost nothing"
	onlyAPause   promise = "clients see only a pause"
	servedAgain  promise = "clients are served again"
	// settles is the model's own: without it the others were not put to the test.
	settles promise = "the nodes and Sentinels come to agree"
)

// cause is why an acknowledged write was lost.
type cause uint8

const (
	// byBaton is any loss that has no other cause. No fault excuses it.
	byBaton cause = iota
	// byCrash ran on a master that died before its replica had it.
	byCrash
	// byLag was passed on before word of the failover came, and the candidate was more than promptLag behind.
	byLag
	// byLateWord was passed on before word of the failover came, which took longer than promptWord.
	byLateWord
	causes
)

func (c cause) String() string { return [...]string{"baton", "crash", "lag", "late word"}[c] }

// write is the life of one request.
type write struct {
	number int
	client *client
	// masterID is the route's when it was passed on, at forwardedAt.
	masterID    string
	forwardedAt moment
	// node and entry are where it ran. underFence says that some baton's fence should have held it.
	node         *node
	entry        *entry
	underFence   bool
	acknowledged bool
}

// promotion is a candidate's becoming master.
type promotion struct {
	epoch       uint64
	from, to    *node
	announcedAt moment
	afterCrash  bool
	// head and lag are the candidate's at that moment.
	head *entry
	lag  time.Duration
}

// ledger sees everything as it really is, and takes nothing on the core's word.
type ledger struct {
	world      *world
	writes     []*write
	promotions []promotion
	violations []violation
	tally
}

type violation struct {
	promise promise
	detail  string
}

// violate keeps the first breach of each promise.
func (l *ledger) violate(p promise, format string, args ...any) {
	if !slices.ContainsFunc(l.violations, func(v violation) bool { return v.promise == p }) {
		detail := fmt.Sprintf(format, args...)
		l.violations = append(l.violations, violation{p, detail})
		l.world.note("ledger", "BROKEN: "+string(p), detail)
	}
}

func (l *ledger) note(w *write, what string) {
	l.world.note(w.client.name, what, strconv.Itoa(w.number))
}

func (l *ledger) newWrite(c *client) *write {
	if c.wantedAt == 0 {
		c.wantedAt = c.now
	}
	w := &write{number: len(l.writes) + 1, client: c}
	l.writes = append(l.writes, w)
	return w
}

func (l *ledger) forwarded(c *client, w *write) {
	l.note(w, "sends write")
	w.masterID, w.forwardedAt = c.route.id, c.now
	if c.told.deposed(c.route.node) {
		l.violate(oneMaster, "%s passed write %d to %s", c.baton.name, w.number, c.route.node.name)
	}
}

func (l *ledger) ran(w *write, n *node) {
	if w.entry != nil {
		l.violate(atMostOnce, "write %d ran on %s and again on %s", w.number, w.node.name, n.name)
	}
	w.node, w.entry = n, n.head
	w.underFence = slices.ContainsFunc(l.world.batons, func(b *baton) bool { return fenceDue(b, n) })
}

// fenceDue reports whether b has ordered a fence on n, and has had the time to put it up: that
// of a poll that was under way, the gap after it, and the way to the node.
func fenceDue(b *baton, n *node) bool {
	p := b.nodeProbe(n.address)
	return p != nil && wall(b.now-3*(b.delay+n.delay)-minGap).After(p.fence.Since) && wall(b.now+ms).Before(p.fence.Until)
}

func (l *ledger) answered(c *client, w *write, ok bool) {
	if !ok {
		l.note(w, "gets an error for write")
		l.errors++
		return
	}
	l.note(w, "gets OK for write")
	l.acknowledged++
	w.acknowledged = true
	if len(l.pauses) > 0 {
		longest := &l.pauses[len(l.pauses)-1]
		*longest = max(*longest, c.since(c.wantedAt))
	}
	c.wantedAt, c.servedBy = 0, w.node
}

func (l *ledger) closed(w *write) {
	l.note(w, "is closed, owed write")
	l.closes++
}

func (l *ledger) promoted(f failover, from *node) {
	to := f.candidate.node
	l.promotions = append(l.promotions, promotion{
		epoch: f.epoch, from: from, to: to, announcedAt: f.began, afterCrash: from.life != alive, head: to.head, lag: to.lag,
	})
}

// fullResync leaves out that of a former master, for which nobody waits.
func (l *ledger) fullResync(replica *node) {
	if n := len(l.promotions); n > 0 && l.promotions[n-1].from != replica {
		l.fullResyncs++
	}
}

func (l *ledger) calledLossless(b *baton, formerID string, master *node) {
	l.lossless++
	for _, w := range l.missingFrom(master) {
		if w.client.baton == b && w.masterID == formerID {
			l.violate(losslessTrue, "%s called the move to %s lossless, which lacks write %d", b.name, master.name, w.number)
		}
	}
}

// missingFrom returns the acknowledged writes that n does not have.
func (l *ledger) missingFrom(n *node) []*write {
	has := map[*entry]bool{}
	for e := n.head; e != nil; e = e.previous {
		has[e] = true
	}
	return slices.DeleteFunc(slices.Clone(l.writes), func(w *write) bool { return !w.acknowledged || has[w.entry] })
}

// audit counts what the final master lacks. A loss of a cause that is not excused breaks the promise.
// A fault that excuses no loss excuses no error and no close either.
func (l *ledger) audit(master *node, excused []cause) {
	if len(excused) == 0 && l.errors+l.closes > 0 {
		l.violate(onlyAPause, "%d got an error, and %d were closed", l.errors, l.closes)
	}
	for _, w := range l.missingFrom(master) {
		c := l.causeOf(w)
		l.lost[c]++
		if c == byBaton || !slices.Contains(excused, c) {
			l.violate(nothingLost, "write %d of %s ran on %s, and %s lacks it (cause: %s)", w.number, w.client.name, w.node.name, master.name, c)
		}
	}
}

func (l *ledger) causeOf(w *write) cause {
	at := slices.IndexFunc(l.promotions, func(p promotion) bool { return p.from == w.node && !p.head.includes(w.entry) })
	if at < 0 || w.underFence {
		return byBaton
	}
	p := l.promotions[at]
	wordAt := w.client.told.wordOf(p.epoch)
	switch {
	case p.afterCrash:
		return byCrash
	case w.forwardedAt > wordAt:
		return byBaton
	case wordAt-p.announcedAt > promptWord:
		return byLateWord
	case p.lag > promptLag:
		return byLag
	}
	return byBaton
}
