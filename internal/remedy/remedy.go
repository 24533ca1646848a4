// Package remedy holds the advice that the log, /status and baton check have in common.
package remedy

// What an operator should do about each fault.
const (
	NoEvents        = "allow the Sentinel user SUBSCRIBE, PING and all channels"
	Disagreement    = "check that they can reach each other; SENTINEL RESET one that is stale"
	MasterIsReplica = "Sentinel fails it over some 20 s after down-after; SENTINEL FAILOVER does so now"
	FenceRefused    = "allow the user CLIENT PAUSE, or set --fence=false"
	Unwritable      = "bring a replica back, or lower min-replicas-to-write"
	TwoMasters      = "Sentinel should demote it within 20 s; if not, send it REPLICAOF"
	Full            = "raise --max-connections, or look for a client that leaks connections"
)
