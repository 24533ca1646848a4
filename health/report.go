// Package health serves /healthz, /readyz and /status. It only reads.
package health

import (
	"time"

	"github.com/baton/baton/proxy"
	"github.com/baton/baton/sentinel"
)

// Report is everything that is known of a running baton at one moment.
type Report struct {
	Version  string
	Started  time.Time
	Draining bool
	Snapshot *sentinel.Snapshot
	// Ports begins with the master's.
	Ports   []Port
	History History
}

// Port is a port that clients connect to.
type Port struct {
	// Name is "master" or "replica".
	Name  string
	Stats proxy.Stats
}

// History is what has happened since the start.
type History struct {
	Failovers, Holds uint64
	// Held is the length of all the holds that have ended.
	Held time.Duration
	// Recent is the latest failovers, newest first.
	Recent []Failover
}

// Failover is one change of master.
type Failover struct {
	// At is when clients were first held.
	At          time.Time `json:"at"`
	From        string    `json:"from"`
	To          string    `json:"to"`
	Why         string    `json:"why"`
	HoldSeconds float64   `json:"hold_seconds"`
	Moved       uint64    `json:"moved"`
	Closed      uint64    `json:"closed"`
	// Lossless says that the new master was seen to have every write of the old one.
	// False means only that this is not known.
	Lossless bool `json:"lossless"`
}

// Ready reports whether new clients should be sent here, and if not, why. A
// hold that follows a master is ready: every other baton is holding too.
func (r *Report) Ready() (bool, string) {
	switch s := r.Snapshot; {
	case r.Draining:
		return false, "draining"
	case s.State == sentinel.Serving || s.State == sentinel.Holding:
		return true, ""
	default:
		return false, s.Reason
	}
}
