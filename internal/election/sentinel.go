package election

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/baton/baton/internal/address"
	"github.com/baton/baton/internal/fault"
)

// SentinelAddress is one way to a Sentinel: its name, and one of that name's addresses.
type SentinelAddress struct {
	Name address.Address
	Addr netip.AddrPort
}

// Label gives the name, with the IP address if that says more.
func (a SentinelAddress) Label() string {
	if a.Name.Host == a.Addr.Addr().String() {
		return a.Name.String()
	}
	return fmt.Sprintf("%s (%s)", a.Name, a.Addr.Addr())
}

// Answer is one Sentinel's view of the group.
type Answer struct {
	RunID  string
	Master address.Address
	Epoch  uint64
	// MasterDown says that this Sentinel cannot reach the master.
	MasterDown bool
	DownAfter  time.Duration
	// Quorum is the votes that it needs to call the master down, and Peers the other Sentinels that it knows.
	Quorum, Peers int
	// QuorumError is why it could not lead a failover, if it was asked.
	QuorumError string
	Replicas    []address.Address
	Step        Step
}

// Sentinel is what has been heard at one address.
type Sentinel struct {
	SentinelAddress
	Contact
	Answer
	// Failover follows events as well as answers. publishedAt is when the last event
	// of it came, so that an answer asked for earlier does not undo that.
	Failover    Failover
	publishedAt time.Time

	Subscribed bool
	// SubscriptionFault is why the subscription last failed.
	SubscriptionFault fault.Fault
	// listedAt is when DNS last gave its address.
	listedAt time.Time
}

// Stage is how far a Sentinel has got with a failover in which it has not yet seen a promotion.
type Stage uint8

const (
	// Idle is no such failover.
	Idle Stage = iota
	// Announced has no candidate yet.
	Announced
	// Selected has a candidate, which may be promoted at any moment.
	Selected
)

// Step is a Sentinel's word on its failover.
type Step struct {
	Stage           Stage
	From, Candidate address.Address
}

// Failover is one that a Sentinel leads, or tries to.
type Failover struct {
	Step
	// began and selectedAt are when baton learned of each stage.
	began, selectedAt time.Time
}

// advance merges newer word of the same Sentinel's failover.
func (f Failover) advance(step Step, now time.Time) Failover {
	if step.Stage == Idle {
		return Failover{}
	}
	if f.Stage == Idle || f.From != step.From || step.Stage < f.Stage {
		f = Failover{began: now}
	}
	if step.Stage == Selected && f.selectedAt.IsZero() {
		f.selectedAt = now
	}
	f.Step = step
	return f
}

// Voters returns the latest current answer of each Sentinel, however many addresses lead to it.
func (v *View) Voters() []*Sentinel {
	voters := make([]*Sentinel, 0, len(v.Sentinels))
	for _, s := range v.Sentinels {
		if !s.Answering(v.Now) {
			continue
		}
		twin := slices.IndexFunc(voters, func(other *Sentinel) bool { return other.RunID == s.RunID })
		if twin < 0 {
			voters = append(voters, s)
		} else if s.askedAt.After(voters[twin].askedAt) {
			voters[twin] = s
		}
	}
	return voters
}

// knownSentinels counts those that have ever answered or have yet to be asked,
// and one for each configured name behind which there is neither.
func (v *View) knownSentinels() int {
	known := 0
	for i, s := range v.Sentinels {
		seenBefore := slices.ContainsFunc(v.Sentinels[:i], func(other *Sentinel) bool { return other.RunID == s.RunID })
		if !s.Tried || s.RunID != "" && !seenBefore {
			known++
		}
	}
	for _, name := range v.Config.Sentinels {
		if !slices.ContainsFunc(v.Sentinels, func(s *Sentinel) bool { return s.Name == name && (s.RunID != "" || !s.Tried) }) {
			known++
		}
	}
	return known
}

// Unused excuses the IPv6 address of a name whose Sentinel has only ever answered on IPv4, and the reverse.
func (o *Observations) Unused(s *Sentinel) bool {
	return s.RunID == "" && s.Fault.Failed() && !s.Fault.FromRedis() && slices.ContainsFunc(o.Sentinels, func(other *Sentinel) bool {
		return other.Name == s.Name && other.Addr.Addr().Is4() != s.Addr.Addr().Is4() && (!other.Tried || other.RunID != "")
	})
}

// Agrees reports whether the Sentinel answers, and names the master.
func (v *View) Agrees(s *Sentinel) bool {
	return s.Answering(v.Now) && !v.Master.None() && v.SameNode(s.Master, v.Master.Address)
}

// Degraded reports whether there is a master for which no Sentinel vouches.
func (v *View) Degraded() bool {
	return !v.Master.None() && !slices.ContainsFunc(v.Sentinels, v.Agrees)
}
