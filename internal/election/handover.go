package election

import "time"

const (
	// Sentinel selects a replica 50 ms or more after it announces a failover, and
	// promotes it 50 ms or more after that. The fence goes up at the selection, but
	// waits up to maxFenceDelay for fenceNotice to have passed since the announcement:
	// by then a proxy that hears 50 ms late is holding too.
	fenceNotice   = 90 * time.Millisecond
	maxFenceDelay = 35 * time.Millisecond

	// quietFailover is when a failover without news is given up. Its longest
	// normal step, the wait for the promotion to show, takes about a second.
	quietFailover = 3 * time.Second
	// slowFailover replaces it while the leader is alive and its candidate is already
	// master, or is stalled with the order to become one in its socket.
	slowFailover = 10 * time.Second
)

// findLeader returns the Sentinel that has got furthest with a failover of the master, if any is still to be waited for.
func (v *View) findLeader() *Sentinel {
	var leader *Sentinel
	for _, s := range v.Sentinels {
		if v.awaited(s) && (leader == nil || s.Failover.Stage > leader.Failover.Stage) {
			leader = s
		}
	}
	return leader
}

func (v *View) awaited(s *Sentinel) bool {
	f := &s.Failover
	if f.Stage == Idle || !v.SameNode(f.From, v.Master.Address) {
		return false
	}
	if f.Stage == Announced {
		return v.Now.Sub(f.began) < quietFailover
	}
	candidate, patience := v.Node(f.Candidate), quietFailover
	stalled := !candidate.gone && v.Now.Sub(candidate.HeardAt) > silence
	if s.Answering(v.Now) && (candidate.claimsMaster(v.Now) || stalled) {
		patience = slowFailover
	}
	return v.Now.Sub(f.selectedAt) < patience
}

// handOver orders the fence when it is due, and returns the gate.
func (v *View) handOver(leader *Sentinel) Gate {
	f := &leader.Failover
	if f.Stage != Selected || v.Now.Sub(f.began) < fenceNotice && v.Now.Sub(f.selectedAt) < maxFenceDelay {
		return Finishing
	}
	v.raiseFence(leader)
	// From here on, a reply may acknowledge a write that the candidate will never
	// get, unless writes have stopped and the candidate has all before them.
	p, fenced := v.fencedPause()
	if fenced && v.Fence.master.ID == v.Master.ID && p.until.Sub(v.Now) > pauseMargin && v.Node(f.Candidate).has(p.position) {
		return Held
	}
	return Sealed
}
