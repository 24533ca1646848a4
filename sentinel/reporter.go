package sentinel

import (
	"time"

	"go.uber.org/zap"
)

// clearFor is how long a problem must stay away to count as over, so that one
// that comes and goes is one log line. The flap counters show the rest.
const clearFor = 5 * time.Second

type report struct {
	subject, text     string
	since, lastSeenAt time.Time
	logged            bool
}

// reporter logs each problem once when it comes, and once when it has gone.
type reporter struct {
	log  *zap.Logger
	open map[string]*report
}

// update returns the problems that have lasted long enough to count.
func (r *reporter) update(problems []problem, now time.Time) []Problem {
	var lasting []Problem
	for _, p := range problems {
		entry := r.open[p.key]
		if entry == nil {
			entry = &report{subject: p.subject, since: now}
			r.open[p.key] = entry
		}
		entry.text, entry.lastSeenAt = p.Cause, now
		if now.Sub(entry.since) < p.after {
			continue
		}
		lasting = append(lasting, p.Problem)
		if !entry.logged {
			entry.logged = true
			r.log.Warn("problem", zap.String("cause", p.Cause), zap.String("remedy", p.Remedy))
		}
	}
	for key, entry := range r.open {
		switch away := now.Sub(entry.lastSeenAt); {
		case away > 0 && !entry.logged:
			delete(r.open, key)
		case away > clearFor:
			delete(r.open, key)
			if !r.hasLogged(entry.subject) {
				r.log.Info("problem over", zap.String("was", entry.text))
			}
		}
	}
	return lasting
}

// hasLogged reports whether the log has an open problem of subject.
func (r *reporter) hasLogged(subject string) bool {
	for _, entry := range r.open {
		if entry.subject == subject && entry.logged {
			return true
		}
	}
	return false
}
