// Package testbed starts real Redis, Sentinel, HAProxy and baton processes on
// loopback addresses, for the tests, the demo and the benchmark.
package testbed

import (
	"os"
	"path/filepath"
	"time"
)

// TB is the part of testing.TB that the testbed needs. Main gives one to
// programs that are not tests.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Cleanup(f func())
	TempDir() string
}

// patience bounds the testbed's own waits. It is long because it only matters
// when something is broken or the machine is heavily loaded.
const patience = 60 * time.Second

// Eventually calls check until it returns nil, and fails with its last error
// once timeout has passed.
func Eventually(t TB, timeout time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	// The pause grows so that short waits end promptly and long ones cost little.
	for pause := 2 * time.Millisecond; ; pause = min(pause+pause/4, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", timeout, err)
		}
		time.Sleep(pause)
	}
}

// WriteFile writes content to a new temporary folder and returns the file's path.
func WriteFile(t TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
