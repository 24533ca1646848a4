package sentinel

import (
	"fmt"
	"slices"
	"time"

	"github.com/baton/baton/internal/remedy"
)

const (
	// Every failover passes through states that would be faults if they lasted, so
	// these are reported only after lasting longer than they do in a good one.
	briefly = 2 * time.Second
	awhile  = syncWait
)

// problem is a Problem with what is needed to report it once.
type problem struct {
	Problem
	// subject is what is wrong. The problem is over only when it has none left, of any cause.
	subject string
	// key stays the same while the cause is the same.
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
		case s.fault.failed() && !o.unused(s):
			text := fmt.Sprintf("Sentinel %s: %s", s.label(), s.fault.text)
			all = append(all, problem{Problem{text, s.fault.remedy(true)}, "Sentinel " + s.label(), text, 0})
		case s.answering(now) && s.deafness.failed():
			text := fmt.Sprintf("Sentinel %s sends no events, so a failover may be seen too late to save its writes: %s", s.label(), s.deafness.text)
			all = append(all, problem{Problem{text, remedy.NoEvents}, "Sentinel " + s.label(), "deaf " + s.label(), briefly})
		}
	}
	return all
}

func (d *decision) agreementProblems(o *observations, now time.Time) []problem {
	voters := o.voters(now)
	if len(voters) == 0 {
		if d.state != Serving {
			return nil
		}
		text := fmt.Sprintf("degraded: no Sentinel answers, so %s is used on its own word", d.master.address)
		return []problem{{Problem{text, "restore the Sentinels; no failover can be followed without them"}, "degraded", text, 0}}
	}
	var all []problem
	first := voters[0]
	if i := slices.IndexFunc(voters, func(v *sentinelView) bool { return !o.sameNode(v.master, first.master) }); i >= 0 {
		other := voters[i]
		text := fmt.Sprintf("the Sentinels disagree: %s names %s at epoch %d, and %s names %s at epoch %d",
			first.label(), first.master, first.epoch, other.label(), other.master, other.epoch)
		all = append(all, problem{Problem{text, remedy.Disagreement}, "disagree", "disagree", briefly})
	}
	if n := o.node(o.nominees(voters)[0].address); n.answering(now) && !n.isMaster {
		text := o.whyNotMaster(n, now)
		all = append(all, problem{Problem{text, remedy.MasterIsReplica}, "nominee", text, briefly})
	}
	return all
}

func (d *decision) nodeProblems(o *observations, now time.Time) []problem {
	var all []problem
	for i := range o.nodes {
		n := &o.nodes[i]
		if n.fault.failed() {
			text := fmt.Sprintf("Redis %s: %s", n.address, n.fault.text)
			all = append(all, problem{Problem{text, n.fault.remedy(false)}, "Redis " + n.address.String(), text, 0})
		}
		if n.pauseRefusal != "" && n.address == d.fence.node && now.Before(d.fence.until) {
			text := fmt.Sprintf("Redis %s refused the fence, and the failover goes on without it: %s", n.address, n.pauseRefusal)
			all = append(all, problem{Problem{text, remedy.FenceRefused}, "fence", text, 0})
		}
	}
	if d.master.none() || d.failingOver {
		return all
	}
	if master := o.node(d.master.address); master.answering(now) && !master.writable {
		text := fmt.Sprintf("master %s refuses writes: too few replicas are in step", d.master.address)
		all = append(all, problem{Problem{text, remedy.Unwritable}, "unwritable", text, awhile})
	}
	for _, n := range o.claimants(now) {
		if n.runID != d.master.runID && !d.justDeposed(n, now) {
			text := fmt.Sprintf("two masters: %s is used, and %s also says it is master", d.master.address, n.address)
			all = append(all, problem{Problem{text, remedy.TwoMasters}, "two masters", text, briefly})
		}
	}
	return all
}
