package sentinel

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/baton/baton/internal/address"
)

const (
	// minorityGrace is how long the others get to contradict a minority of
	// Sentinels that brings no higher epoch.
	minorityGrace = time.Second
	// demotionGrace covers the ten seconds or so for which a deposed master still claims the role.
	demotionGrace = 30 * time.Second
	// longSilence is when a master counts as gone although no Sentinel says so. It is
	// above the down-after of Argo CD and the chart, so that Sentinel has the first word.
	longSilence = 15 * time.Second
)

// choice is a process that was verified to be the master. The zero choice is none.
type choice struct {
	address address.Address
	addr    netip.AddrPort
	runID   string
	// epoch is what the Sentinels last agreed on for it.
	epoch uint64
}

func (c choice) none() bool { return c.runID == "" }

func (c choice) id() string {
	if c.none() {
		return ""
	}
	return c.runID + "@" + c.addr.String()
}

func choose(n *nodeView, epoch uint64) choice {
	return choice{address: n.address, addr: n.addr, runID: n.runID, epoch: epoch}
}

// nominee is a node and the Sentinels that name it at the highest epoch.
type nominee struct {
	address address.Address
	epoch   uint64
	votes   int
	// since is when the first of them began to answer.
	since time.Time
}

// nominees returns the nodes with the most votes at the highest current epoch.
func (o *observations) nominees(voters []*sentinelView) []nominee {
	var all []nominee
	var epoch uint64
	for _, v := range voters {
		epoch = max(epoch, v.epoch)
	}
	most := 0
	for _, v := range voters {
		if v.epoch != epoch {
			continue
		}
		i := slices.IndexFunc(all, func(n nominee) bool { return o.sameNode(n.address, v.master) })
		if i < 0 {
			i, all = len(all), append(all, nominee{address: v.master, epoch: epoch, since: v.answeringSince})
		}
		all[i].votes++
		most = max(most, all[i].votes)
		if v.answeringSince.Before(all[i].since) {
			all[i].since = v.answeringSince
		}
	}
	return slices.DeleteFunc(all, func(n nominee) bool { return n.votes < most })
}

// standing reports whether nothing that the node has said contradicts the choice.
func (o *observations) standing(c choice) bool {
	n := o.node(c.address)
	return !c.none() && n.runID == c.runID && n.addr == c.addr && n.isMaster && !n.loading
}

// absence says why a standing master cannot be used, or nothing if it can.
func (o *observations) absence(c choice, now time.Time) string {
	n := o.node(c.address)
	silentFor := now.Sub(n.heardAt)
	switch {
	case n.gone != "":
		return fmt.Sprintf("master %s is gone: %s", c.address, n.fault.text)
	case silentFor > longSilence:
		return fmt.Sprintf("master %s does not answer", c.address)
	case silentFor > silence && slices.ContainsFunc(o.voters(now), func(v *sentinelView) bool { return v.down && o.sameNode(v.master, c.address) }):
		return fmt.Sprintf("master %s does not answer, and Sentinel says it is down", c.address)
	}
	return ""
}

// elect returns the master, or none and why.
func (d *decision) elect(o *observations, now time.Time) (choice, string) {
	current := d.master
	if !o.standing(current) {
		current = choice{}
	}
	healthy := !current.none() && o.absence(current, now) == ""
	voters := o.voters(now)
	if len(voters) == 0 {
		if healthy {
			return current, ""
		}
		return d.electUnaided(o, current, now)
	}

	nominees := o.nominees(voters)
	isMajority := nominees[0].votes > o.knownSentinels()/2
	epoch := nominees[0].epoch
	if !current.none() && slices.ContainsFunc(nominees, func(n nominee) bool { return o.sameNode(n.address, current.address) }) {
		// Epochs return to 0 when every Sentinel is replaced, so a majority may lower it.
		if isMajority || epoch > current.epoch {
			current.epoch = epoch
		}
		return current, ""
	}
	// A node that has not been asked yet may be the current master by another name.
	unasked := !o.node(nominees[0].address).tried
	if healthy && epoch <= current.epoch && (!isMajority || unasked) {
		return current, ""
	}

	if len(nominees) > 1 {
		nominees = slices.DeleteFunc(nominees, func(n nominee) bool { return !o.node(n.address).claimsMaster(now) })
		if len(nominees) != 1 {
			return choice{}, "the Sentinels disagree about the master"
		}
	}
	named, node := nominees[0], o.node(nominees[0].address)
	if !node.claimsMaster(now) {
		return choice{}, o.whyNotMaster(node, now)
	}
	if !isMajority && (d.last.none() || epoch <= d.last.epoch) {
		if d.justDeposed(node, now) || now.Sub(named.since) < minorityGrace || d.state != Serving && now.Sub(d.since) < minorityGrace {
			return current, fmt.Sprintf("only a minority of the Sentinels names %s", named.address)
		}
	}
	return choose(node, epoch), ""
}

// electUnaided is for when no Sentinel answers: one claimant is taken, and of two neither.
func (d *decision) electUnaided(o *observations, current choice, now time.Time) (choice, string) {
	why := o.whyNoSentinel()
	claimants := o.claimants(now)
	switch {
	case len(claimants) > 1:
		return current, fmt.Sprintf("%s; both %s and %s say they are master", why, claimants[0].address, claimants[1].address)
	case len(claimants) == 1 && o.allTried() && !d.justDeposed(claimants[0], now):
		return choose(claimants[0], 0), ""
	}
	return current, why
}

// claimants returns each process that says it is a master, once.
func (o *observations) claimants(now time.Time) []*nodeView {
	var all []*nodeView
	for i := range o.nodes {
		n := &o.nodes[i]
		if n.claimsMaster(now) && !slices.ContainsFunc(all, func(other *nodeView) bool { return other.runID == n.runID }) {
			all = append(all, n)
		}
	}
	return all
}

func (d *decision) justDeposed(n *nodeView, now time.Time) bool {
	return n.runID == d.deposed && now.Sub(d.deposedAt) < demotionGrace
}

func (o *observations) whyNotMaster(n *nodeView, now time.Time) string {
	prefix := fmt.Sprintf("Sentinel's master %s", n.address)
	switch name := o.name(n.address.Host); {
	case len(n.resolved) == 0 && name.err != "":
		return prefix + " has no address: " + name.err
	case n.fault.failed():
		return prefix + " cannot be verified: " + n.fault.text
	case !n.answering(now):
		return prefix + " has not answered yet"
	case !n.isMaster:
		return prefix + " says it is a replica"
	}
	return prefix + " is loading its data"
}

// whyNoSentinel prefers what a peer has said to the silence of another.
func (o *observations) whyNoSentinel() string {
	var telling *sentinelView
	for i := range o.sentinels {
		if s := &o.sentinels[i]; s.fault.failed() && (telling == nil || s.fault.kind > telling.fault.kind) {
			telling = s
		}
	}
	if telling != nil {
		return fmt.Sprintf("no usable Sentinel: %s: %s", telling.label(), telling.fault.text)
	}
	for _, seed := range o.seeds {
		if name := o.name(seed.Host); name.err != "" {
			return "no usable Sentinel: " + name.err
		}
	}
	return "no Sentinel has answered yet"
}

// label names the Sentinel as configured, with its IP address if that says more.
func (s *sentinelView) label() string {
	if s.seed.Host == s.addr.Addr().String() {
		return s.seed.String()
	}
	return fmt.Sprintf("%s (%s)", s.seed, s.addr.Addr())
}
