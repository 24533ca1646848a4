package election

import (
	"net/netip"
	"time"

	"github.com/baton/baton/internal/address"
	"github.com/baton/baton/internal/fault"
)

// Event is something that was heard, as a plain value. One about a name or a peer
// that is no longer watched changes nothing.
type Event interface{ apply(*View) }

// NameAnswered is the outcome of one lookup.
type NameAnswered struct {
	Host   string
	Lookup Lookup
}

func (e NameAnswered) apply(v *View) {
	name := v.Name(e.Host)
	name.Lookup, name.Tried = e.Lookup, true
}

// SentinelAnswered is a Sentinel's answer to a poll that began at AskedAt.
type SentinelAnswered struct {
	Sentinel SentinelAddress
	AskedAt  time.Time
	Answer   Answer
}

func (e SentinelAnswered) apply(v *View) {
	s := v.sentinel(e.Sentinel)
	if s.RunID != e.Answer.RunID {
		s.Stray, s.agreedOn = false, ""
	}
	s.succeed(e.AskedAt)
	s.Answer = e.Answer
	// In TILT it has stopped updating its flags.
	s.MasterDown = s.MasterDown && !s.Tilt
	v.learnFrom(s)
	if e.AskedAt.After(s.publishedAt) {
		s.Failover = s.Failover.advance(e.Answer.Step, v.Now)
	}
}

// SentinelFailed is a poll that got no usable answer.
type SentinelFailed struct {
	Sentinel SentinelAddress
	Fault    fault.Fault
}

func (e SentinelFailed) apply(v *View) {
	if !v.ownTimeout(e.Fault) {
		v.sentinel(e.Sentinel).fail(e.Fault)
	}
}

// ownTimeout reports whether the fault is a deadline that passed while baton was stalled.
func (v *View) ownTimeout(f fault.Fault) bool { return f.Kind == fault.Silent && v.justWoke() }

// Subscribed says that a Sentinel's events are heard from now on.
type Subscribed struct{ Sentinel SentinelAddress }

func (e Subscribed) apply(v *View) {
	s := v.sentinel(e.Sentinel)
	s.Subscribed, s.SubscriptionFault = true, fault.Fault{}
	s.askNow = true // for whatever happened while nobody listened
}

// SubscriptionFailed says that they are not.
type SubscriptionFailed struct {
	Sentinel SentinelAddress
	Fault    fault.Fault
}

func (e SubscriptionFailed) apply(v *View) {
	s := v.sentinel(e.Sentinel)
	s.Subscribed, s.SubscriptionFault = false, e.Fault
}

// NodeAnswered is a node's answer to a poll that began at AskedAt.
type NodeAnswered struct {
	Node    address.Address
	Addr    netip.AddrPort
	AskedAt time.Time
	Info    Info
	// Pause is the CLIENT PAUSE that went before the questions, if one did.
	Pause *PauseSent
}

// PauseSent is a CLIENT PAUSE, and Redis's error to it if there was one.
type PauseSent struct {
	Length  time.Duration
	Refusal string
}

func (e NodeAnswered) apply(v *View) {
	n := v.Node(e.Node)
	n.succeed(e.AskedAt)
	n.update(e.Info, e.Addr, v.Now)
	n.HeardAt, n.gone = e.AskedAt, false
	if e.Pause == nil {
		return
	}
	n.PauseRefusal, n.pausedAt = e.Pause.Refusal, e.AskedAt
	if e.Pause.Refusal == "" {
		n.pause = n.pause.renewed(v.Fence.Since, e.AskedAt, v.Now, e.Pause.Length, e.Info.Position)
	}
}

// NodeFailed is a poll that got no usable answer.
type NodeFailed struct {
	Node  address.Address
	Fault fault.Fault
}

func (e NodeFailed) apply(v *View) {
	// An error reply shows that Redis lived when it was sent, which was at most about this long ago.
	const transit = 25 * time.Millisecond
	if v.ownTimeout(e.Fault) {
		return
	}
	n := v.Node(e.Node)
	n.fail(e.Fault)
	if e.Fault.FromRedis() {
		n.HeardAt = v.Now.Add(-transit)
	} else if e.Fault.Kind == fault.Unreachable {
		n.gone = true
	}
}
