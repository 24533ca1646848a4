package sentinel

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func randomLine(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	node, sentinel := func() string { return pick("A", "B", "C") }, pick("s1", "s2", "s3")
	return pick(
		fmt.Sprint(sentinel, " says ", node(), " ", random.IntN(4), pick("", " down")),
		fmt.Sprint(sentinel, " says ", node(), " ", random.IntN(4)),
		sentinel+" "+pick("refuses", "freezes", "tries "+node(), "selects "+node()+" "+node()),
		node()+" is "+pick("master", "master", "replica", "master loading", "master unwritable"),
		node()+" "+pick("refuses", "freezes"),
		"after "+pick("10ms", "300ms", "2s"),
	)
}

func TestElectionKeepsItsPromisesWhateverIsObserved(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t)
		w.play("healthy")
		var script []string
		check := func(ok bool, promise string) {
			if !ok {
				t.Fatalf("seed %d: %s; have %+v after\n%s", seed, promise, w.d, strings.Join(script, "\n"))
			}
		}
		for range 60 {
			line, before := randomLine(random), w.d.master
			script = append(script, line)
			w.play(line)

			master, voters := w.o.node(w.d.master.address), w.o.voters(w.now)
			check((w.d.gate == Open) == (w.d.state == Serving), "the gate is open only while serving")
			check(w.d.state == Serving || w.d.reason != "", "a wait has a reason")
			check(w.d.state != Serving || master.isMaster && !master.loading && master.fault.kind != unreachable, "only a master is served")
			if w.d.master.none() || w.d.master.id() == before.id() || strings.HasPrefix(line, "after") || len(voters) == 0 {
				continue
			}
			highest := slices.MaxFunc(voters, func(a, b *sentinelView) int { return int(a.epoch) - int(b.epoch) }).epoch
			backers := len(slices.DeleteFunc(voters, func(v *sentinelView) bool { return v.epoch != highest || v.master != master.address }))
			check(backers > 0, "a new master is named at the highest epoch")
			wasHealthy := w.o.standing(before) && w.o.absence(before, w.now) == ""
			check(!wasHealthy || highest > before.epoch || backers >= 2, "leaving a healthy master takes an epoch or a majority")
		}
		// Whatever came before, agreement is followed.
		for _, line := range []string{"A,C is replica", "B is master", "s1,s2,s3 says B 0", "after 50ms"} {
			w.play(line)
		}
		check(w.d.state == Serving && w.d.master.address == at("B"), "it recovers")
	}
}
