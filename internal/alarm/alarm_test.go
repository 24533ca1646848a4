package alarm

import (
	"testing"
	"time"
)

func TestItRingsAtTheLatestSettingUntilClosed(t *testing.T) {
	a, err := New()
	if err != nil {
		t.Fatal(err)
	}
	for _, delay := range []time.Duration{-time.Hour, 0, 20 * time.Millisecond} {
		at := time.Now().Add(delay)
		a.Set(at.Add(2 * time.Hour))
		a.Set(at)
		if !a.Wait() || time.Now().Before(at) {
			t.Errorf("set for %v from now, it rang early or not at all", delay)
		}
	}
	go a.Close()
	if a.Wait() {
		t.Error("it rang twice")
	}
}
