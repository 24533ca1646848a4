// Package testbed starts real Redis, Sentinel, HAProxy and baton processes on
// loopback addresses, for the tests, the demo and the benchmark.
package testbed

// TB is the part of testing.TB that the testbed needs. Main gives one to
// programs that are not tests.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Cleanup(f func())
	TempDir() string
}
