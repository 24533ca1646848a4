package sentinel

import (
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestAProblemWhoseCauseChangesIsNotOver(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	r, now := reporter{log: zap.New(core), open: map[string]*report{}}, time.Unix(0, 0)
	expect := func(f fault, lasting time.Duration, want ...string) {
		t.Helper()
		o := observations{sentinels: []sentinelView{{contact: contact{tried: true, fault: f}}}}
		for end := now.Add(lasting); now.Before(end); now = now.Add(time.Second) {
			r.update(o.sentinelProblems(now), now)
		}
		var have []string
		for _, entry := range logs.TakeAll() {
			have = append(have, entry.Message)
		}
		if !slices.Equal(have, want) {
			t.Errorf("%q is logged as %q, want %q", f.text, have, want)
		}
	}
	expect(fault{unreachable, "connection reset by peer"}, time.Second, "problem")
	expect(fault{unreachable, "connection refused"}, 2*clearFor, "problem")
	expect(fault{}, 2*clearFor, "problem over")
}
