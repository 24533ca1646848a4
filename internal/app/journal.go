package app

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/baton/baton/health"
	"github.com/baton/baton/proxy"
	"github.com/baton/baton/sentinel"
)

const (
	recentEvents = 20
	// longHold is past any good planned failover, which is left to its one line.
	longHold = 3 * time.Second
	// movePatience is how long a failover's line waits for the last connection to be moved.
	movePatience = 5 * time.Second

	noNotice = "the master changed with no notice"
)

// outage is the time between two spells of serving.
type outage struct {
	began time.Time
	why   string
	// said is the worst state that has been logged.
	said sentinel.State
	// Once serving again: when, and whom.
	ended    time.Time
	to       sentinel.Node
	epoch    uint64
	lossless bool
}

// journal turns the run of snapshots into log lines and history. Only history
// and owesLine are read from other goroutines.
type journal struct {
	log     *zap.Logger
	history atomic.Pointer[health.History]
	// owesLine says that an outage has ended, and its line waits for the last connection to be moved.
	owesLine atomic.Bool

	// master was the last to be served, at epoch.
	master sentinel.Node
	epoch  uint64
	// A failover is counted from the check of the master before the latest, because
	// a crash closes clients sooner than any check can tell of it.
	atPreviousCheck, atLatestCheck proxy.Stats
	outage                         *outage
}

func newJournal(log *zap.Logger) *journal {
	j := &journal{log: log}
	j.history.Store(&health.History{})
	return j
}

// note takes each snapshot, with the master ports' counts after it was routed.
func (j *journal) note(s *sentinel.Snapshot, stats proxy.Stats, now time.Time) {
	serving := s.State == sentinel.Serving
	if o := j.outage; o != nil && !o.ended.IsZero() {
		if serving && s.Master.ID == o.to.ID && stats.Moving && now.Sub(o.ended) < movePatience {
			return
		}
		j.finish(stats)
	}
	if j.outage == nil && serving && s.Master.ID == j.master.ID {
		if s.Master.CheckedAt.After(j.master.CheckedAt) {
			j.master, j.epoch, j.atPreviousCheck, j.atLatestCheck = *s.Master, s.Epoch, j.atLatestCheck, stats
		}
		return
	}
	if j.outage == nil {
		j.begin(s, now)
	}
	if !serving {
		j.complain(s, now)
		return
	}
	o := j.outage
	o.ended, o.to, o.epoch, o.lossless = now, *s.Master, s.Epoch, s.Inherits == j.master.ID || s.Master.RunID == j.master.RunID
	j.owesLine.Store(true)
	if j.master.ID == "" || !stats.Moving {
		j.finish(stats)
	}
}

// close writes the line that is owed, if any. No snapshot may come during or after it.
func (j *journal) close(stats proxy.Stats) {
	if j.owesLine.Load() {
		j.finish(stats)
	}
}

func (j *journal) begin(s *sentinel.Snapshot, now time.Time) {
	j.outage = &outage{began: now, why: s.Reason}
	if s.State == sentinel.Serving {
		j.outage.why = noNotice
	} else if j.master.ID != "" {
		j.update(func(h *health.History) { h.Holds++ })
	}
}

func (j *journal) complain(s *sentinel.Snapshot, now time.Time) {
	const remedy = "run `baton check` with the same settings"
	switch o := j.outage; {
	case s.State == sentinel.Down && o.said != sentinel.Down:
		j.log.Error("no master: clients get MASTERDOWN", zap.String("cause", s.Reason), zap.String("remedy", remedy))
		o.said = s.State
		if j.master.ID == "" {
			o.why = s.Reason // the first was only that nobody had answered yet
		}
	case s.State == sentinel.Holding && o.said != sentinel.Holding && now.Sub(o.began) > longHold:
		j.log.Warn("clients are being held", zap.String("cause", s.Reason), zap.String("remedy", "if it lasts, "+remedy))
		o.said = s.State
	}
}

// kind says what the outage was, once it has ended.
func (j *journal) kind(o *outage) string {
	switch from := j.master; {
	case from.ID == "":
		return health.KindOutage
	case from.RunID == o.to.RunID && o.said == sentinel.Starting:
		return health.KindHold
	case from.RunID == o.to.RunID:
		return health.KindOutage
	case from.Name == o.to.Name && o.epoch <= j.epoch:
		return health.KindRestart
	}
	return health.KindFailover
}

func (j *journal) finish(stats proxy.Stats) {
	defer j.owesLine.Store(false)
	o, from := j.outage, j.master
	held := o.ended.Sub(o.began).Round(time.Millisecond)
	event := health.Event{Kind: j.kind(o), Failover: health.Failover{
		At: o.began, From: from.Name, To: o.to.Name, Why: o.why, HoldSeconds: held.Seconds(),
		Moved: stats.Moved - j.atPreviousCheck.Moved, Closed: stats.Dropped - j.atPreviousCheck.Dropped, Lossless: o.lossless,
	}}
	if event.Kind == health.KindRestart && o.why == noNotice {
		event.Why = "it restarted between two polls"
	}
	closedFor := zap.Dict("closed_for", reasons(stats, j.atPreviousCheck)...)
	j.outage, j.master, j.epoch, j.atPreviousCheck, j.atLatestCheck = nil, o.to, o.epoch, stats, stats
	if from.ID == "" {
		// A start is no event unless clients were refused.
		if o.said == sentinel.Down {
			j.update(func(h *health.History) { h.Events = prepend(event, h.Events) })
		}
		j.log.Info("serving", zap.String("master", o.to.Name))
		return
	}
	j.update(func(h *health.History) {
		h.Held, h.Events = h.Held+held, prepend(event, h.Events)
		switch event.Kind {
		case health.KindFailover:
			h.Failovers, h.Recent = h.Failovers+1, prepend(event.Failover, h.Recent)
		case health.KindRestart:
			h.Restarts++
		}
	})
	counts := []zap.Field{zap.String("why", event.Why), zap.Duration("hold", held), zap.Uint64("moved", event.Moved), zap.Uint64("closed", event.Closed)}
	if event.Closed > 0 {
		counts = append(counts, closedFor)
	}
	switch master := []zap.Field{zap.String("master", o.to.Name)}; event.Kind {
	case health.KindFailover:
		ends := []zap.Field{zap.String("from", from.Name), zap.String("to", o.to.Name)}
		j.log.Info("failover", slices.Concat(ends, counts, []zap.Field{zap.Bool("lossless", o.lossless)})...)
	case health.KindRestart:
		j.log.Info("the master restarted", slices.Concat(master, counts)...)
	default:
		j.log.Info("serving the same master again", slices.Concat(master, counts)...)
	}
}

// prepend leaves older as it is, for those who still read it.
func prepend[T any](newest T, older []T) []T {
	return slices.Concat([]T{newest}, older[:min(len(older), recentEvents-1)])
}

// reasons counts the clients that were closed since before, by reason.
func reasons(now, before proxy.Stats) (counts []zap.Field) {
	for _, reason := range slices.Sorted(maps.Keys(now.DroppedFor)) {
		if closed := now.DroppedFor[reason] - before.DroppedFor[reason]; closed > 0 {
			counts = append(counts, zap.Uint64(reason, closed))
		}
	}
	return counts
}

func (j *journal) update(change func(*health.History)) {
	history := *j.history.Load()
	change(&history)
	j.history.Store(&history)
}
