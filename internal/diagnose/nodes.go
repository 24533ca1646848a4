package diagnose

import (
	"fmt"

	"github.com/baton/baton/internal/election"
)

func (l *list) nodes(v *election.View) {
	for _, names := range v.Processes() {
		subject := names[0].Address.String()
		for _, n := range names {
			if n.Fault.Failed() {
				l.add(Problem{Kind: Node, Subject: n.Address.String(), Severity: Fail, Cause: fmt.Sprintf("Redis %s: %s", n.Address, n.Fault.Text), Remedy: NodeRemedy(n.Fault)})
			}
			if n.RefusesPause() {
				l.add(Problem{
					Kind: Fence, Subject: subject, Severity: Warn,
					Cause:  fmt.Sprintf("Redis %s refused the fence, so a failover goes on without it: %s", n.Address, n.PauseRefusal),
					Remedy: "allow the user CLIENT PAUSE, or set --fence=false",
				})
			}
		}
		if p, found := roleProblem(v, names[0]); found {
			p.Kind, p.Subject, p.Severity = Node, subject, Fail
			l.add(p)
		}
	}
}

// roleProblem says what keeps a node that answers from doing its part.
func roleProblem(v *election.View, n *election.Node) (Problem, bool) {
	switch {
	case !n.Answering(v.Now):
	case n.Loading:
		return Problem{grace: longGrace, Cause: fmt.Sprintf("Redis %s is loading its data", n.Address), Remedy: "wait for it"}, true
	case v.Master.None() || v.Leader != nil:
		// Roles are judged against a master that is staying.
	case n.RunID == v.Master.RunID && !n.Writable:
		return Problem{
			grace: longGrace, Cause: fmt.Sprintf("master %s refuses writes: too few replicas are in step", n.Address),
			Remedy: "bring a replica back, or lower min-replicas-to-write",
		}, true
	case n.RunID != v.Master.RunID && n.IsMaster && !v.JustDeposed(n):
		return Problem{
			grace: shortGrace, Cause: fmt.Sprintf("two masters: %s is used, and %s also says it is master", v.Master.Address, n.Address),
			Remedy: "Sentinel should demote it within 20 s; if not, send it REPLICAOF",
		}, true
	case !n.IsMaster && !v.Linked(n):
		return Problem{grace: longGrace, Cause: fmt.Sprintf("replica %s is not linked to the master", n.Address), Remedy: "see its log, and check its masterauth"}, true
	}
	return Problem{}, false
}
