package diagnose

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/baton/baton/internal/election"
)

// SentinelSubject is the Subject of the problems of the Sentinel at one address of name.
func SentinelSubject(name string, addr netip.AddrPort) string {
	if name == addr.String() {
		return name
	}
	return name + " at " + addr.Addr().String()
}

func (l *list) sentinels(v *election.View) {
	for _, s := range v.Sentinels {
		if p, found := sentinelProblem(v, s); found {
			p.Kind, p.Subject, p.Cause = Sentinel, SentinelSubject(s.Name.String(), s.Addr), "Sentinel "+s.Label()+p.Cause
			l.add(p)
		}
	}
}

// sentinelProblem returns the worst that the Sentinel has. Its cause follows the Sentinel's name.
func sentinelProblem(v *election.View, s *election.Sentinel) (Problem, bool) {
	switch {
	case s.Fault.Failed() && !v.Unused(s):
		return Problem{Severity: Fail, Cause: ": " + s.Fault.Text, Remedy: SentinelRemedy(s.Fault)}, true
	case !s.Answering(v.Now):
	case !s.Subscribed:
		return Problem{
			Severity: Fail, grace: shortGrace, key: "no events",
			Cause:  " sends no events, so a failover may be seen too late to save its writes: " + cmp.Or(s.SubscriptionFault.Text, "it has not confirmed the subscription"),
			Remedy: "allow the Sentinel user SUBSCRIBE, PING and all channels",
		}, true
	case s.MasterDown:
		return Problem{
			Severity: Fail, grace: longGrace, Cause: " cannot reach master " + s.Master.String(),
			Remedy: "check the master, the network between them, and Sentinel's auth-pass",
		}, true
	}
	return Problem{}, false
}

func (l *list) agreement(v *election.View, group string) {
	voters := v.Voters()
	if v.State == election.Serving && v.Degraded() {
		l.add(degraded(v, voters))
	}
	if len(voters) == 0 {
		return
	}
	first := voters[0]
	if i := slices.IndexFunc(voters, func(s *election.Sentinel) bool { return !v.SameNode(s.Master, first.Master) }); i >= 0 {
		other := voters[i]
		l.add(Problem{
			Kind: Agreement, Subject: group, Severity: Fail, grace: shortGrace, key: "disagree",
			Cause: fmt.Sprintf("the Sentinels disagree: %s names %s at epoch %d, and %s names %s at epoch %d",
				first.Label(), first.Master, first.Epoch, other.Label(), other.Master, other.Epoch),
			Remedy: "check that they can reach each other; SENTINEL RESET one that is stale",
		})
	}
	if given, known := givenSentinels(v, voters), first.Peers+1; known > given {
		l.add(Problem{
			Kind: Agreement, Subject: group, Severity: Warn, grace: longGrace,
			Cause:  fmt.Sprintf("baton is given %d of %d Sentinels, and cannot save the writes of a failover that another leads", given, known),
			Remedy: "give --sentinel all of them, or SENTINEL RESET to forget those that are gone",
		})
	}
	if i := slices.IndexFunc(voters, func(s *election.Sentinel) bool { return s.QuorumError != "" }); i >= 0 {
		l.add(Problem{
			Kind: Quorum, Subject: group, Severity: Fail, Cause: fmt.Sprintf("no quorum at %s: %s", voters[i].Name, voters[i].QuorumError),
			Remedy: "bring Sentinels back, or lower the quorum; until then no failover can happen",
		})
	}
	if n := v.Nominee(voters); n.Answering(v.Now) && !n.IsMaster {
		l.add(Problem{
			Kind: Master, Subject: "none", Severity: Fail, grace: shortGrace, Cause: v.WhyNotMaster(n),
			Remedy: "Sentinel fails it over some 20 s after down-after; SENTINEL FAILOVER does so now",
		})
	}
}

func degraded(v *election.View, voters []*election.Sentinel) Problem {
	p := Problem{Kind: Master, Subject: v.Master.Address.String(), Severity: Fail}
	if len(voters) == 0 {
		p.Cause = fmt.Sprintf("degraded: no Sentinel answers, so %s is used on its own word", p.Subject)
		p.Remedy = "restore the Sentinels; no failover can be followed without them"
	} else {
		p.Cause, p.grace = fmt.Sprintf("degraded: no Sentinel that answers names %s, which is used on its own word", p.Subject), shortGrace
		p.Remedy = "restore the other Sentinels; no failover of this master can be followed without them"
	}
	return p
}

// givenSentinels counts the voters, and each address that does not answer.
func givenSentinels(v *election.View, voters []*election.Sentinel) int {
	given := len(voters)
	for _, s := range v.Sentinels {
		if !s.Answering(v.Now) && !v.Unused(s) {
			given++
		}
	}
	return given
}
