package alarm

import "time"

// UntilBeat returns the time to the next multiple of interval on the clock.
// Periodic work that waits for it shares one wake-up of the process.
func UntilBeat(interval time.Duration) time.Duration {
	return interval - time.Duration(time.Now().UnixNano())%interval
}
