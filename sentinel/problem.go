package sentinel

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
)

const (
	// Every failover passes through states that would be faults if they lasted, so
	// these are reported only after lasting longer than they do in a good one.
	briefly = 2 * time.Second
	awhile  = syncWait
	// clearFor is how long a problem must stay away to count as over, so that one
	// that comes and goes is one log line. The flap counters show the rest.
	clearFor = 5 * time.Second
)

// problem is a Problem with what is needed to report it once.
type problem struct {
	Problem
	// key stays the same while the problem is the same.
	key   string
	after time.Duration
}

// problems lists what is wrong now. Names are left to the resolver, which reports its own.
func (d *decision) problems(o *observations, now time.Time) []problem {
	return slices.Concat(o.sentinelProblems(now), d.agreementProblems(o, now), d.nodeProblems(o, now))
}

func (o *observations) sentinelProblems(now time.Time) []problem {
	var all []problem
	for i := range o.sentinels {
		s := &o.sentinels[i]
		switch {
		case s.fault.failed() && !o.otherFamilyAnswers(s, now):
			text := fmt.Sprintf("Sentinel %s: %s", s.label(), s.fault.text)
			all = append(all, problem{Problem{text, s.fault.remedy(true)}, text, 0})
		case s.answering(now) && s.deafness.failed():
			text := fmt.Sprintf("Sentinel %s sends no events, so a failover may be seen too late to save its writes: %s", s.label(), s.deafness.text)
			all = append(all, problem{Problem{text, "allow the Sentinel user SUBSCRIBE, PING and all channels"}, "deaf " + s.label(), briefly})
		}
	}
	return all
}

// otherFamilyAnswers excuses the IPv6 address of a name whose Sentinel has only ever listened on IPv4, and the reverse.
func (o *observations) otherFamilyAnswers(s *sentinelView, now time.Time) bool {
	return s.runID == "" && !s.fault.fromRedis() && slices.ContainsFunc(o.sentinels, func(other sentinelView) bool {
		return other.seed == s.seed && other.addr.Addr().Is4() != s.addr.Addr().Is4() && (!other.tried || other.answering(now))
	})
}

func (d *decision) agreementProblems(o *observations, now time.Time) []problem {
	voters := o.voters(now)
	if len(voters) == 0 {
		if d.master.none() {
			return nil
		}
		text := fmt.Sprintf("degraded: no Sentinel answers, so %s is used on its own word", d.master.address)
		return []problem{{Problem{text, "restore the Sentinels; no failover can be followed without them"}, text, 0}}
	}
	var all []problem
	first := voters[0]
	if i := slices.IndexFunc(voters, func(v *sentinelView) bool { return !o.sameNode(v.master, first.master) }); i >= 0 {
		other := voters[i]
		text := fmt.Sprintf("the Sentinels disagree: %s names %s at epoch %d, and %s names %s at epoch %d",
			first.label(), first.master, first.epoch, other.label(), other.master, other.epoch)
		all = append(all, problem{Problem{text, "check that they can reach each other; SENTINEL RESET one that is stale"}, "disagree", briefly})
	}
	if n := o.node(o.nominees(voters)[0].address); n.answering(now) && !n.isMaster {
		text := o.whyNotMaster(n, now)
		all = append(all, problem{Problem{text, "Sentinel fails it over some 20 s after down-after; SENTINEL FAILOVER does so now"}, text, briefly})
	}
	return all
}

func (d *decision) nodeProblems(o *observations, now time.Time) []problem {
	var all []problem
	for i := range o.nodes {
		n := &o.nodes[i]
		if n.fault.failed() {
			text := fmt.Sprintf("Redis %s: %s", n.address, n.fault.text)
			all = append(all, problem{Problem{text, n.fault.remedy(false)}, text, 0})
		}
		if n.pauseRefusal != "" && n.address == d.fence.node && now.Before(d.fence.until) {
			text := fmt.Sprintf("Redis %s refused the fence, and the failover goes on without it: %s", n.address, n.pauseRefusal)
			all = append(all, problem{Problem{text, "allow the user CLIENT PAUSE, or set --fence=false"}, text, 0})
		}
	}
	if d.master.none() || d.failingOver {
		return all
	}
	if master := o.node(d.master.address); master.answering(now) && !master.writable {
		text := fmt.Sprintf("master %s refuses writes: too few replicas are in step", d.master.address)
		all = append(all, problem{Problem{text, "bring a replica back, or lower min-replicas-to-write"}, text, awhile})
	}
	for _, n := range o.claimants(now) {
		if n.runID != d.master.runID && !d.justDeposed(n, now) {
			text := fmt.Sprintf("two masters: %s is used, and %s also says it is master", d.master.address, n.address)
			all = append(all, problem{Problem{text, "Sentinel should demote it within 20 s; if not, send it REPLICAOF"}, text, briefly})
		}
	}
	return all
}

type report struct {
	text              string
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
			entry = &report{since: now}
			r.open[p.key] = entry
		}
		entry.text, entry.lastSeenAt = p.Text, now
		if now.Sub(entry.since) < p.after {
			continue
		}
		lasting = append(lasting, p.Problem)
		if !entry.logged {
			entry.logged = true
			r.log.Warn("problem", zap.String("cause", p.Text), zap.String("remedy", p.Remedy))
		}
	}
	for key, entry := range r.open {
		switch away := now.Sub(entry.lastSeenAt); {
		case away > 0 && !entry.logged:
			delete(r.open, key)
		case away > clearFor:
			delete(r.open, key)
			r.log.Info("problem over", zap.String("was", entry.text))
		}
	}
	return lasting
}
