package sim

import "testing"

// These seeds reach what only one run in tens of thousands does.
func TestRareRuns(t *testing.T) {
	for _, test := range []struct {
		name, fault string
		seed        uint64
	}{
		{"the balancer turns to the leader after its kill", "balanced address", 96032},
		{"the same behind NAT", "balanced address", 128862},
		{"the same as the leader goes on to its next step", "balanced address", 222172},
		{"the master is back before its replicas have noticed", "master reborn empty", 298911},
		{"a Sentinel that missed the demotion converts the candidate", "killed leader and stall", 113083},
		{"one that last saw it as a former master does so", "second failover", 664371},
		{"the hold has lapsed when the leader selects", "TILT", 79373},
		{"the first leader has not finished", "second failover", 40881},
		{"a poll goes over a link that was killed meanwhile", "paused machine", 39462},
		{"the stall begins while the announcement is on its way", "stall and lag", 113486},
		{"a write that was admitted before the stall goes to a master whose replica lags", "stall and lag", 997656},
	} {
		t.Run(test.name, func(t *testing.T) {
			o := seeded(test.seed)
			o.fault = kindNamed(t, test.fault) // a new kind of fault shifts the rota
			if r := run(o); len(r.violations) > 0 {
				t.Error(complaint(r))
			}
		})
	}
}
