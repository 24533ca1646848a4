package health

// termsSection explains every word that the page uses in a sense of its own.
func termsSection() markup {
	terms := [][2]string{
		{"Ready", "The Sentinels have their quorum and baton hears them all, a replica is in step, and the master permits the fence and the demotion."},
		{"Quorum", "The Sentinels that must agree before a dead master is replaced."},
		{"Fence", "baton's pause of the old master's writes during a failover, so that none is lost."},
		{"Demotion", "baton's making the old master a replica, sooner than Sentinel would."},
		{"Linked", "A replica that is loaded, and receives the master's writes."},
		{"In step, behind", "Whether a replica had every write that the master had reported before the replica was asked."},
		{"Agrees", "A Sentinel that names the master in use. One that names another is not followed."},
		{"Epoch", "Sentinel's number for a choice of master. Each failover raises it."},
		{"Held", "Clients that wait for a server. They see a pause, and no error."},
		{"Pinned", "Clients that any failover would close, such as one in MONITOR."},
		{"Peak, accepted", "The most clients at a time, and all that have connected."},
		{"Moved", "Clients that went on with another server, on the same connection."},
		{"Closed", "Clients that could not be moved safely, and had to connect again."},
		{"Refused", "Clients that were answered MASTERDOWN, after too long without a master."},
		{"Over limit, denied", "Clients turned away at the connection limit, or for their address."},
		{"Hold, outage", "A short or a long time without a master, after which the same one came back."},
		{"Writes may be lost", "baton has no proof that the new master has every write of the old one."},
	}
	item := func(term [2]string) markup { return figure(term[0], term[1]) }
	return tag(`details id="terms" class="wide"`, tag("summary", escaped("What the words mean")), listOf("dl", terms, item, markup{}))
}
