package proxy

import (
	"fmt"
	"net/netip"
	"testing"
	"time"
)

func TestWhatAConnectionDoesNext(t *testing.T) {
	now := time.Unix(1000, 0)
	ago := func(d time.Duration) time.Time { return now.Add(-d) }
	onA := &Route{Targets: []Target{{ID: "a", CheckedAt: ago(time.Second)}}, Gate: Open}
	onB := &Route{Targets: []Target{{ID: "b"}}, Gate: Open}
	held := &Route{Targets: onA.Targets, Gate: Held}
	down := &Route{Targets: onA.Targets, Gate: Held, Refusal: "why"}
	resting, owed, pinned := session{sent: 1, answered: 1}, session{sent: 1}, session{pinned: true}
	on := func(s session, quiet time.Duration) state {
		return state{session: s, phase: linked, serverID: "a", quietSince: ago(quiet)}
	}
	for name, c := range map[string]struct {
		state    state
		route    *Route
		draining bool
		want     action
	}{
		"a hold keeps the link":               {on(owed, 0), held, false, stay},
		"at rest moves":                       {on(resting, 0), onB, false, unlink},
		"owed a reply is closed":              {on(owed, 0), onB, false, drop},
		"pinned is closed":                    {on(pinned, 0), &Route{}, false, drop},
		"owed is closed when the hold ends":   {on(owed, 0), down, false, drop},
		"idle is cut":                         {on(resting, time.Hour), onA, false, retire},
		"idle is not cut during a hold":       {on(resting, time.Hour), held, false, stay},
		"a blocked command is not idle":       {on(owed, time.Hour), onA, false, stay},
		"a subscriber is not idle":            {on(pinned, time.Hour), onA, false, stay},
		"a drain closes at rest":              {on(resting, 0), onA, true, retire},
		"a drain waits for a reply":           {on(owed, time.Minute), onA, true, stay},
		"a drain waits for a first request":   {on(session{}, 0), onA, true, stay},
		"a drain closes a quiet subscriber":   {on(pinned, 2*time.Second), onA, true, retire},
		"a new client waits":                  {state{}, held, false, stay},
		"a new client is refused":             {state{}, down, false, refuse},
		"an idle client outlives the refusal": {state{serverID: "a"}, down, false, stay},
		"until it asks":                       {state{serverID: "a", waiting: true}, down, false, refuse},
		"closed by a server since seen well":  {state{serverID: "a", lostAt: ago(2 * time.Second)}, onA, false, hangUp},
		"closed by a server not yet checked":  {state{serverID: "a", lostAt: now}, onA, false, stay},
		"closed by a server since replaced":   {state{serverID: "a", lostAt: now}, onB, false, enqueue},
		"a dial to a deposed server stops":    {state{phase: dialing, dialID: "a", dialedAt: now}, onB, false, unlink},
		"a slow replay starts again":          {state{phase: replaying, dialID: "a", dialedAt: ago(time.Minute)}, onA, false, redial},
		"failing dials end in a refusal":      {state{dialFailed: true, quietSince: ago(time.Minute)}, onA, false, refuse},
	} {
		given := conditions{route: c.route, now: now, draining: c.draining, connectTimeout: time.Second, holdTimeout: 30 * time.Second, idleTimeout: 5 * time.Minute}
		if got := c.state.next(&given); got != c.want {
			t.Errorf("%s: action %d, want %d", name, got, c.want)
		}
	}
}

func TestStickyClientsSpreadAndStayWhenAnotherServerGoes(t *testing.T) {
	var three Route
	for i := range 3 {
		three.Targets = append(three.Targets, Target{ID: fmt.Sprint(i), Addr: netip.MustParseAddrPort(fmt.Sprintf("127.0.0.%d:6379", i+1))})
	}
	two := Route{Targets: three.Targets[:2]}
	shares := map[string]int{}
	for i := range 240 {
		source := netip.AddrFrom4([4]byte{127, 1, 0, byte(i)})
		id := three.bySource(source).ID
		if shares[id]++; id != "2" && two.bySource(source).ID != id {
			t.Errorf("%s left server %s, which is still there", source, id)
		}
	}
	for _, target := range three.Targets {
		if shares[target.ID] < 55 {
			t.Errorf("shares %v are uneven", shares)
		}
	}
}
