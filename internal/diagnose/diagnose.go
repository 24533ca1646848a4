// Package diagnose works out what is wrong, and what to do about it. The log,
// /status, /stats and baton check all show what Problems returns.
package diagnose

import (
	"time"

	"github.com/baton/baton/internal/election"
)

// The kinds of problem, which are also the kinds of step in baton check.
const (
	DNS         = "dns"
	Sentinel    = "sentinel"
	Agreement   = "agreement"
	Quorum      = "quorum"
	Node        = "node"
	Master      = "master"
	Fence       = "fence"
	Demotion    = "demotion"
	Connections = "connections"
)

// The severities. Only Fail makes baton check fail.
const (
	Warn = "warn"
	Fail = "fail"
)

// Every failover passes through states that would be problems if they lasted. Each
// has a grace, which is longer than it lasts in a good failover.
const (
	noGrace    = 0
	shortGrace = 2 * time.Second
	longGrace  = election.SyncWait
)

// FullRemedy is for clients that meet the connection limit.
const FullRemedy = "raise --max-connections, or look for a client that leaks connections"

// Problem is something that an operator should look at.
type Problem struct {
	Kind, Subject, Severity string
	Cause, Remedy           string
	grace                   time.Duration
	// key tells it from the subject's other problems, where the words of its cause vary while it lasts.
	key string
}

// Facts is what there is to go by. A part that is left out gives no problems.
type Facts struct {
	// View is of the group of that name.
	View  *election.View
	Group string
	// OneOff is for a single look, at which a failover excuses nothing.
	OneOff bool
	// Connections is the clients of all ports, and ConnectionLimit the most there may be.
	Connections, ConnectionLimit int64
}

// Problems lists what is wrong now.
func Problems(f Facts) []Problem {
	var all list
	if f.View != nil {
		all.sentinels(f.View)
		all.unheard(f.View)
		all.hellos(f.View, f.Group)
		all.agreement(f.View, f.Group)
		all.nodes(f.View, f.OneOff)
		all.names(f.View)
	}
	if f.ConnectionLimit > 0 && f.Connections >= f.ConnectionLimit {
		all.add(Problem{Kind: Connections, Severity: Fail, Cause: "the connection limit is reached, and new clients are turned away", Remedy: FullRemedy})
	}
	return all
}

type list []Problem

func (l *list) add(p Problem) { *l = append(*l, p) }

func (l *list) names(v *election.View) {
	for _, n := range v.Names {
		if n.Error != "" && !v.OnlyLearned(n.Host) {
			l.add(Problem{Kind: DNS, Subject: n.Host, Severity: Fail, Cause: n.Error, Remedy: NameRemedy(v, n)})
		}
	}
}
