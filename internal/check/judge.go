package check

import (
	"fmt"
	"slices"

	"github.com/baton/baton/internal/remedy"
	"github.com/baton/baton/sentinel"
)

// judge is a pure function from what the watcher saw to the steps.
func judge(s *sentinel.Snapshot, wantsFence bool) []Step {
	var steps []Step
	var voters []sentinel.Sentinel
	for _, v := range s.Sentinels {
		steps = append(steps, judgeSentinel(v))
		if v.Up && !slices.ContainsFunc(voters, func(other sentinel.Sentinel) bool { return other.RunID == v.RunID }) {
			voters = append(voters, v)
		}
	}
	if len(voters) > 0 {
		steps = append(steps, judgeAgreement(voters, s), judgeQuorum(voters, s.Group))
	}
	nodes := s.Nodes
	for _, n := range nodes {
		steps = append(steps, judgeNode(n, s))
	}
	steps = append(steps, judgeMaster(s))
	if wantsFence && slices.ContainsFunc(nodes, func(n sentinel.Node) bool { return n.Up }) {
		steps = append(steps, judgeFence(nodes))
	}
	return steps
}

func judgeSentinel(v sentinel.Sentinel) Step {
	step := Step{Kind: "sentinel", Subject: v.Name, Result: Fail}
	if v.Name != v.Addr.String() {
		step.Subject += " at " + v.Addr.Addr().String()
	}
	switch {
	case v.Unused:
		step.Result, step.Detail = OK, "unused: it answers on the other address family"
	case !v.Up:
		step.Detail, step.Remedy = unanswered(v.Contact)
	case !v.Subscribed:
		step.Detail, step.Remedy = "it answers but sends no events, so a failover would be seen too late", remedy.NoEvents
	case v.MasterDown:
		step.Detail, step.Remedy = fmt.Sprintf("it cannot reach master %s", v.Master), "check the master, the network between them, and Sentinel's auth-pass"
	default:
		step.Result, step.Detail = OK, fmt.Sprintf("credentials accepted; names %s at epoch %d", v.Master, v.Epoch)
	}
	return step
}

func unanswered(c sentinel.Contact) (detail, advice string) {
	if c.Error == "" {
		return "it could not be asked", "see the steps above"
	}
	return c.Error, c.Remedy
}

func judgeAgreement(voters []sentinel.Sentinel, s *sentinel.Snapshot) Step {
	first := voters[0]
	for _, v := range voters {
		if v.Master != first.Master && (!v.Agrees || !first.Agrees) {
			detail := fmt.Sprintf("the Sentinels disagree: %s names %s, and %s names %s", first.Name, first.Master, v.Name, v.Master)
			return Step{"agreement", s.Group, Fail, detail, remedy.Disagreement}
		}
	}
	given := len(voters)
	for _, v := range s.Sentinels {
		if !v.Up && !v.Unused {
			given++
		}
	}
	if known := first.Peers + 1; known > given {
		detail := fmt.Sprintf("baton is given %d of %d Sentinels, and cannot save the writes of a failover that another leads", given, known)
		return Step{"agreement", s.Group, Warn, detail, "give --sentinel all of them, or SENTINEL RESET to forget those that are gone"}
	}
	return Step{"agreement", s.Group, OK, fmt.Sprintf("all %d that answer name %s", len(voters), first.Master), ""}
}

func judgeQuorum(voters []sentinel.Sentinel, group string) Step {
	const advice = "bring Sentinels back, or lower the quorum; until then no failover can happen"
	for _, v := range voters {
		if v.QuorumError != "" {
			return Step{"quorum", group, Fail, fmt.Sprintf("no quorum at %s: %s", v.Name, v.QuorumError), advice}
		}
	}
	return Step{"quorum", group, OK, fmt.Sprintf("%d are needed, and no Sentinel says that it lacks them", voters[0].Quorum), ""}
}

func judgeNode(n sentinel.Node, s *sentinel.Snapshot) Step {
	step := Step{Kind: "node", Subject: n.Name, Result: Fail}
	switch {
	case !n.Up:
		step.Detail, step.Remedy = unanswered(n.Contact)
	case n.Loading:
		step.Detail, step.Remedy = "it is loading its data", "wait for it"
	case n.Role == sentinel.RoleMaster && s.Master != nil && n.RunID != s.Master.RunID:
		step.Detail = fmt.Sprintf("two masters: it says it is master, and so does %s, which is used", s.Master.Name)
		step.Remedy = remedy.TwoMasters
	case n.Role == sentinel.RoleMaster && !n.Writable:
		step.Detail, step.Remedy = "master, but it refuses writes: too few replicas are in step", remedy.Unwritable
	case n.Role == sentinel.RoleMaster:
		step.Result, step.Detail = OK, "credentials accepted; master; version "+n.Version
	case n.Linked:
		step.Result, step.Detail = OK, fmt.Sprintf("credentials accepted; replica, lag %d bytes; version %s", n.LagBytes, n.Version)
	default:
		step.Detail, step.Remedy = "replica, but not linked to the master", "see its log, and check its masterauth"
	}
	return step
}

func judgeMaster(s *sentinel.Snapshot) Step {
	switch {
	case s.State == sentinel.Serving && s.Degraded:
		return Step{"master", s.Master.Name, Fail, "it says it is master, and no Sentinel vouches for it", "see the steps above"}
	case s.State == sentinel.Serving:
		return Step{"master", s.Master.Name, OK, "clients would be served", ""}
	case slices.ContainsFunc(s.Nodes, func(n sentinel.Node) bool { return isNamedReplica(n, s) }):
		return Step{"master", "none", Fail, s.Reason, remedy.MasterIsReplica}
	}
	return Step{"master", "none", Fail, s.Reason, "see the steps above"}
}

func isNamedReplica(n sentinel.Node, s *sentinel.Snapshot) bool {
	return n.Role == sentinel.RoleReplica && slices.ContainsFunc(s.Sentinels, func(v sentinel.Sentinel) bool {
		return v.Master == n.Name || slices.Contains(n.Aliases, v.Master)
	})
}

func judgeFence(nodes []sentinel.Node) Step {
	for _, n := range nodes {
		if n.FenceError != "" {
			return Step{"fence", n.Name, Warn, "fencing is not permitted: " + n.FenceError, remedy.FenceRefused}
		}
	}
	return Step{"fence", "CLIENT PAUSE", OK, "fencing is permitted on every node that answers", ""}
}
