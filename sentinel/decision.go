package sentinel

import (
	"fmt"
	"time"

	"github.com/baton/baton/internal/address"
)

const (
	// Sentinel selects a replica 50 ms or more after it announces a failover, and
	// promotes it 50 ms or more after that. The fence goes up at the selection, but
	// waits up to maxFenceDelay for fenceNotice to have passed since the announcement:
	// by then a proxy that hears 50 ms late is holding too.
	fenceNotice   = 90 * time.Millisecond
	maxFenceDelay = 35 * time.Millisecond
	// maxFence bounds the pause. It also holds up Sentinel's own checks of the
	// node, so it is shorter still where down-after is.
	maxFence = 3 * time.Second
	// leaseMargin allows for the time that a closing gate takes to reach the clients.
	leaseMargin = 100 * time.Millisecond

	// quietFailover is when a failover without news is given up. Its longest
	// normal step, the wait for the promotion to show, takes about a second.
	quietFailover = 3 * time.Second
	// slowFailover replaces it while the leader is alive and its candidate is already
	// master, or is stalled with the order to become one in its socket.
	slowFailover = 10 * time.Second

	// A new master that takes no writes is used for reads after readsAfter, or
	// after syncWait if a replica is coming: a full resync begins with a 5 s delay.
	readsAfter = 3 * time.Second
	syncWait   = 10 * time.Second
)

type policy struct {
	holdTimeout time.Duration
	fence       bool
}

// fence is the order to keep one master's writes paused.
type fence struct {
	node         address.Address
	masterID     string
	since, until time.Time
}

// decision is the outcome of one step, and all that the next step remembers.
type decision struct {
	state State
	gate  Gate
	// reason says why clients are not served.
	reason string
	// since is when serving, or the outage, began.
	since time.Time

	master   choice
	chosenAt time.Time
	// opened says that clients have been let through to master.
	opened bool
	// inherits is the id of an earlier master, all of whose writes this one is known to have.
	inherits string
	// last is the latest master that there was.
	last choice
	// deposed is the run id of the master that was last left while it still claimed the role, at deposedAt.
	deposed   string
	deposedAt time.Time

	fence fence
	// failingOver says that time alone may soon change the decision.
	failingOver bool
}

// step is the whole of baton's judgement: a pure function of the last decision,
// the observations and the time.
func (d decision) step(o *observations, p policy, now time.Time) decision {
	master, whyNone := d.elect(o, now)
	d.adopt(master, o, now)
	d.failingOver = false
	if master.none() {
		return d.hold(Sealed, whyNone, p, now)
	}
	if leader := o.leader(master, now); leader != nil {
		d.failingOver = true
		gate := d.handOver(leader, o, p, now)
		reason := o.absence(master, now)
		if reason == "" {
			reason = fmt.Sprintf("Sentinel %s is failing %s over", leader.label(), master.address)
		}
		return d.hold(gate, reason, p, now)
	}
	if d.fence.masterID == master.id() {
		d.fence = fence{} // the failover was abandoned
	}
	if why := o.absence(master, now); why != "" {
		return d.hold(Held, why, p, now)
	}
	if why := d.unready(o, now); why != "" {
		return d.hold(Held, why, p, now)
	}
	if d.state != Serving {
		d.since = now
	}
	d.state, d.gate, d.reason, d.opened = Serving, Open, "", true
	return d
}

func (d *decision) adopt(master choice, o *observations, now time.Time) {
	if master.id() != d.master.id() {
		if o.standing(d.master) {
			d.deposed, d.deposedAt = d.master.runID, now
		}
		d.chosenAt, d.opened, d.inherits = now, false, ""
		if stopped, ok := d.fencedAt(o); ok && !master.none() && o.node(master.address).has(stopped) {
			d.inherits = d.fence.masterID
		}
	}
	if d.master = master; !master.none() {
		d.last = master
	}
}

func (d decision) hold(gate Gate, reason string, p policy, now time.Time) decision {
	if d.state == Serving {
		d.state, d.since = Holding, now
	}
	if now.Sub(d.since) >= p.holdTimeout {
		d.state = Down
	}
	d.gate, d.reason = gate, reason
	return d
}

// leader returns the Sentinel that has got furthest with a failover of master, if any is still to be waited for.
func (o *observations) leader(master choice, now time.Time) *sentinelView {
	var leader *sentinelView
	for i := range o.sentinels {
		s := &o.sentinels[i]
		if s.attempt.stage == idle || !o.sameNode(s.attempt.from, master.address) {
			continue
		}
		lastNews, patience := s.attempt.began, quietFailover
		if s.attempt.stage == selected {
			lastNews = s.attempt.selectedAt
			candidate := o.node(s.attempt.candidate)
			stalled := candidate.gone == "" && now.Sub(candidate.heardAt) > silence
			if s.answering(now) && (candidate.claimsMaster(now) || stalled) {
				patience = slowFailover
			}
		}
		if now.Sub(lastNews) < patience && (leader == nil || s.attempt.stage > leader.attempt.stage) {
			leader = s
		}
	}
	return leader
}

// handOver orders the fence when it is due, and returns the gate.
func (d *decision) handOver(leader *sentinelView, o *observations, p policy, now time.Time) Gate {
	a := leader.attempt
	if a.stage != selected || now.Sub(a.began) < fenceNotice && now.Sub(a.selectedAt) < maxFenceDelay {
		return Finishing
	}
	if p.fence && (d.fence.masterID != d.master.id() || d.fence.since.Before(a.selectedAt)) {
		length := maxFence
		if leader.downAfter > 0 {
			length = min(length, leader.downAfter)
		}
		d.fence = fence{node: d.master.address, masterID: d.master.id(), since: now, until: now.Add(length)}
	}
	// From here on, a reply may acknowledge a write that the candidate will never
	// get, unless writes have stopped and the candidate has all before them.
	stopped, fenced := d.fencedAt(o)
	if fenced && d.fence.masterID == d.master.id() && o.node(d.fence.node).pause.until.Sub(now) > leaseMargin && o.node(a.candidate).has(stopped) {
		return Held
	}
	return Sealed
}

// fencedAt returns where the current fence stopped its node's writes.
func (d *decision) fencedAt(o *observations) (position, bool) {
	pause := o.node(d.fence.node).pause
	return pause.position, d.fence.masterID != "" && !pause.since.Before(d.fence.since)
}

// unready says why clients should wait a little longer for a new master.
func (d *decision) unready(o *observations, now time.Time) string {
	if d.opened {
		return ""
	}
	node, waited := o.node(d.master.address), now.Sub(d.chosenAt)
	if !node.writable && (waited < readsAfter || node.syncing && waited < syncWait) {
		return fmt.Sprintf("master %s has too few replicas to take writes", d.master.address)
	}
	// If the leader dies before it has told its peers, they undo the promotion.
	voters, agreeing := o.voters(now), 0
	for _, v := range voters {
		if o.sameNode(v.master, d.master.address) {
			agreeing++
		}
	}
	if agreeing*2 < len(voters) && waited < readsAfter {
		return fmt.Sprintf("most Sentinels have yet to learn of master %s", d.master.address)
	}
	return ""
}
