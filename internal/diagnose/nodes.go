package diagnose

import (
	"fmt"
	"time"

	"github.com/baton/baton/internal/election"
)

// remembered is how long something that has happened stays a problem: long enough for an alert to fire and be seen.
const remembered = 15 * time.Minute

func (l *list) nodes(v *election.View, oneOff bool) {
	if v.Now.Sub(v.EmptiedAt) < remembered {
		l.add(Problem{
			Kind: Node, Subject: "data", Severity: Warn,
			Cause:  fmt.Sprintf("the data is gone: at %s the master came back empty, and its replicas copy that", v.EmptiedAt.UTC().Format(time.RFC3339)),
			Remedy: "restore a backup if the data matters; turn persistence on, or delay a master's restart until Sentinel has failed it over",
		})
	}
	if r := v.Refusal; v.Now.Sub(r.At) < remembered {
		effect := "a handover takes a second or more, where a fifth of one would do"
		if r.Command != "REPLICAOF" {
			effect = "clients that bypass baton stay on the demoted master"
		}
		l.add(Problem{
			Kind: Demotion, Subject: r.Command, Severity: Warn, key: r.Command,
			Cause:  fmt.Sprintf("Redis %s refused %s, so %s: %s", r.Node, r.Command, effect, r.Text),
			Remedy: "allow the user REPLICAOF, CONFIG REWRITE and CLIENT KILL under those names, or set --demote=false",
		})
	}
	for _, names := range v.Processes() {
		if v.OnlyOfStrays(names[0]) {
			continue
		}
		subject := names[0].Address.String()
		for _, n := range names {
			if n.Fault.Failed() {
				l.add(nodeFault(v, n))
			}
			if n.RefusesPause(v.Now) {
				l.add(Problem{
					Kind: Fence, Subject: subject, Severity: Warn,
					Cause:  fmt.Sprintf("Redis %s refused the fence, so a failover goes on without it: %s", n.Address, n.PauseRefusal),
					Remedy: "allow the user CLIENT PAUSE, or set --fence=false",
				})
			}
		}
		if p, found := roleProblem(v, names[0], oneOff); found {
			p.Kind, p.Subject, p.Severity = Node, subject, Fail
			l.add(p)
		}
	}
}

func nodeFault(v *election.View, n *election.Node) Problem {
	p := Problem{Kind: Node, Subject: n.Address.String(), Severity: Fail, Cause: fmt.Sprintf("Redis %s: %s", n.Address, n.Fault.Text), Remedy: NodeRemedy(n.Fault)}
	if !v.Listed(n) && n.RunID == "" {
		p.Remedy += ifAnnounced
		if len(v.Config.Nodes) > 0 {
			p.grace = shortGrace // a listed node may yet be matched to it
		}
	}
	return p
}

// roleProblem says what keeps a node that answers from doing its part.
func roleProblem(v *election.View, n *election.Node, oneOff bool) (Problem, bool) {
	switch {
	case !n.Answering(v.Now):
	case n.Loading:
		return Problem{grace: longGrace, Cause: fmt.Sprintf("Redis %s is loading its data", n.Address), Remedy: "wait for it"}, true
	case !oneOff && (v.Master.None() || v.Failover.Stage != election.Idle):
		// Roles are judged against a master that is staying.
	case n.RunID == v.Master.RunID && !n.Writable:
		return Problem{
			grace: longGrace, Cause: fmt.Sprintf("master %s refuses writes: too few replicas are in step", n.Address),
			Remedy: "bring a replica back, or lower min-replicas-to-write",
		}, true
	case n.RunID != v.Master.RunID && n.IsMaster && !v.Master.None() && (oneOff || !v.JustDeposed(n)):
		p := Problem{
			grace: shortGrace, Cause: fmt.Sprintf("two masters: %s is used, and %s also says it is master", v.Master.Address, n.Address),
			Remedy: "Sentinel should demote it within 20 s; if not, send it REPLICAOF",
		}
		if v.Standalone() {
			p.Remedy = "send REPLICAOF to the one that is not to be the master"
		}
		return p, true
	case !n.IsMaster && !v.Linked(n):
		return Problem{grace: longGrace, Cause: fmt.Sprintf("replica %s is not linked to the master", n.Address), Remedy: "see its log, and check its masterauth"}, true
	}
	return Problem{}, false
}
