package sentinel

import (
	"net/netip"
	"slices"
	"time"

	"github.com/baton/baton/internal/address"
)

const (
	// answerLife is how long an answer counts as current: a poll's interval and
	// its deadline, after which either a new answer or a fault has replaced it.
	answerLife = pollInterval + ioTimeout + 500*time.Millisecond
	// silence is how long the master, polled four times a second, must have said
	// nothing before a Sentinel's word that it is down is taken.
	silence = time.Second
)

// observations is all that is known, as plain values.
type observations struct {
	// seeds are the configured Sentinel addresses, before DNS.
	seeds     []address.Address
	sentinels []sentinelView
	nodes     []nodeView
	names     []nameView
}

// contact is the record of asking one peer.
type contact struct {
	// tried is false until the first attempt has ended.
	tried bool
	// fault is why the latest attempt failed. What was last answered is kept beside it.
	fault fault
	// askedAt is when the latest successful query began. Whatever happened before
	// then is reflected in its answer.
	askedAt time.Time
	// answeringSince is the start of the current run of successes.
	answeringSince time.Time
	failures       uint64
	// flaps counts changes from answering to failing.
	flaps uint64
}

func (c *contact) succeed(askedAt time.Time) {
	if !c.tried || c.fault.failed() {
		c.answeringSince = askedAt
	}
	c.tried, c.fault, c.askedAt = true, fault{}, askedAt
}

func (c *contact) fail(f fault) {
	if c.tried && !c.fault.failed() {
		c.flaps++
	}
	c.tried, c.fault = true, f
	c.failures++
}

func (c *contact) answering(now time.Time) bool {
	return c.tried && !c.fault.failed() && now.Sub(c.askedAt) < answerLife
}

type nameView struct {
	name              string
	addrs             []netip.Addr
	tried             bool
	err, remedy       string
	failures, changes uint64
}

// stage is how far a Sentinel has got with a failover that has not yet promoted anyone.
type stage uint8

const (
	idle stage = iota
	announced
	selected
)

// attempt is a failover that one Sentinel leads, or tries to.
type attempt struct {
	stage           stage
	from, candidate address.Address
	// began and selectedAt are when baton learned of each stage.
	began, selectedAt time.Time
}

// advance merges newer news of the same Sentinel's failover.
func (a attempt) advance(news attempt, now time.Time) attempt {
	if news.stage == idle {
		return attempt{}
	}
	news.began, news.selectedAt = a.began, a.selectedAt
	if a.stage == idle || a.from != news.from || news.stage < a.stage {
		news.began, news.selectedAt = now, time.Time{}
	}
	if news.stage == selected && news.selectedAt.IsZero() {
		news.selectedAt = now
	}
	return news
}

// answer is one Sentinel's view of the group.
type answer struct {
	runID  string
	master address.Address
	epoch  uint64
	// down says that this Sentinel cannot reach the master.
	down      bool
	downAfter time.Duration
	// quorum and peers are the votes it needs to call the master down, and the other Sentinels it knows.
	quorum, peers int
	quorumError   string
	replicas      []address.Address
	failover      attempt
}

type sentinelView struct {
	contact
	answer
	seed address.Address
	addr netip.AddrPort
	// attempt follows events as well as answers. eventAt is when the last event
	// came, so that an answer asked for earlier does not undo it.
	attempt    attempt
	eventAt    time.Time
	subscribed bool
	// deafness is why the subscription last failed.
	deafness fault
}

func (s *sentinelView) hearAnswer(a answer, askedAt, now time.Time) {
	s.succeed(askedAt)
	s.answer = a
	if askedAt.After(s.eventAt) {
		s.attempt = s.attempt.advance(a.failover, now)
	}
}

func (s *sentinelView) hearEvent(news attempt, now time.Time) {
	s.eventAt = now
	if news.stage == announced {
		// A poll may have outrun the event. Otherwise it starts a new attempt.
		if s.attempt.stage != idle && s.attempt.from == news.from && now.Sub(s.attempt.began) < time.Second {
			return
		}
		s.attempt = attempt{}
	}
	s.attempt = s.attempt.advance(news, now)
}

// position is a place in a replication history.
type position struct {
	history string
	offset  int64
}

func (p position) includes(other position) bool {
	return p.history != "" && p.history == other.history && p.offset >= other.offset
}

// nodeInfo is what a Redis node says of itself.
type nodeInfo struct {
	runID, version string
	isMaster       bool
	loading        bool
	// writable says that min-replicas-to-write is met, and syncing that a replica is on its way.
	writable, syncing bool
	// linked says that a replica is in step with its master.
	linked bool
	// position is how far it has got, and inherited how far it got under its previous master.
	position, inherited position
}

func (n *nodeInfo) has(p position) bool { return n.position.includes(p) || n.inherited.includes(p) }

// pause is an unbroken run of CLIENT PAUSE leases on a node.
type pause struct {
	since, until time.Time
	// position is where the node's writes stopped.
	position position
}

// renewed adds a lease that was asked for at askedAt and confirmed at now. The run
// is unbroken only if the last lease, of the same fence, was still in force then.
func (p pause) renewed(fenceSince, askedAt, now time.Time, lease time.Duration, reached position) pause {
	if !now.Before(p.until) || p.since.Before(fenceSince) {
		p = pause{since: askedAt, position: reached}
	}
	p.until = askedAt.Add(lease)
	return p
}

type nodeView struct {
	contact
	nodeInfo
	address address.Address
	// resolved is the addresses of its host, and addr the one that answered.
	resolved []netip.Addr
	addr     netip.AddrPort
	// heardAt is when the latest query began that got any Redis reply, even an error.
	heardAt time.Time
	// gone is why it was found unreachable. Whatever is there afterwards may be
	// another process, so only a full answer clears it, not a different fault.
	gone  string
	pause pause
	// pauseRefusal is Redis's error to the latest CLIENT PAUSE.
	pauseRefusal string
}

func (n *nodeView) hearAnswer(info nodeInfo, addr netip.AddrPort, askedAt time.Time) {
	n.succeed(askedAt)
	n.nodeInfo, n.addr, n.heardAt, n.gone = info, addr, askedAt, ""
}

func (n *nodeView) hearFault(f fault, askedAt time.Time) {
	if n.fail(f); f.fromRedis() {
		n.heardAt = askedAt
	} else if f.kind == unreachable {
		n.gone = f.text
	}
}

// claimsMaster reports whether the node says, now, that it is a master that can serve.
func (n *nodeView) claimsMaster(now time.Time) bool {
	return n.answering(now) && n.isMaster && !n.loading
}

// node returns an empty view for an address that is not watched yet.
func (o *observations) node(a address.Address) *nodeView {
	for i := range o.nodes {
		if o.nodes[i].address == a {
			return &o.nodes[i]
		}
	}
	return &nodeView{address: a}
}

// sameNode sees through names: one Sentinel may say a name where another says an IP address.
func (o *observations) sameNode(a, b address.Address) bool {
	if a == b {
		return true
	}
	x, y := o.node(a), o.node(b)
	if x.runID != "" && x.runID == y.runID {
		return true
	}
	return a.Port == b.Port && slices.ContainsFunc(x.resolved, func(ip netip.Addr) bool { return slices.Contains(y.resolved, ip) })
}

// voters returns the latest current answer of each Sentinel, however many addresses lead to it.
func (o *observations) voters(now time.Time) []*sentinelView {
	var voters []*sentinelView
	for i := range o.sentinels {
		s := &o.sentinels[i]
		if !s.answering(now) {
			continue
		}
		twin := slices.IndexFunc(voters, func(v *sentinelView) bool { return v.runID == s.runID })
		if twin < 0 {
			voters = append(voters, s)
		} else if s.askedAt.After(voters[twin].askedAt) {
			voters[twin] = s
		}
	}
	return voters
}

// knownSentinels counts those that have ever answered or have yet to be asked,
// and one for each configured address behind which there is neither.
func (o *observations) knownSentinels() int {
	var runIDs []string
	known := 0
	for i := range o.sentinels {
		if id := o.sentinels[i].runID; id != "" && !slices.Contains(runIDs, id) {
			runIDs = append(runIDs, id)
		} else if !o.sentinels[i].tried {
			known++
		}
	}
	known += len(runIDs)
	for _, seed := range o.seeds {
		if !slices.ContainsFunc(o.sentinels, func(s sentinelView) bool { return s.seed == seed && (s.runID != "" || !s.tried) }) {
			known++
		}
	}
	return known
}

// unused excuses the IPv6 address of a name whose Sentinel has only ever answered on IPv4, and the reverse.
func (o *observations) unused(s *sentinelView) bool {
	return s.runID == "" && s.fault.failed() && !s.fault.fromRedis() && slices.ContainsFunc(o.sentinels, func(other sentinelView) bool {
		return other.seed == s.seed && other.addr.Addr().Is4() != s.addr.Addr().Is4() && (!other.tried || other.runID != "")
	})
}

func (o *observations) name(host string) *nameView {
	for i := range o.names {
		if o.names[i].name == host {
			return &o.names[i]
		}
	}
	return &nameView{name: host}
}

// allTried reports whether every name, Sentinel and node has had its first attempt.
func (o *observations) allTried() bool {
	return !slices.ContainsFunc(o.names, func(n nameView) bool { return !n.tried }) &&
		!slices.ContainsFunc(o.sentinels, func(s sentinelView) bool { return !s.tried }) &&
		!slices.ContainsFunc(o.nodes, func(n nodeView) bool { return !n.tried && len(n.resolved) > 0 })
}
