package diagnose

import (
	"github.com/baton/baton/internal/election"
	"github.com/baton/baton/internal/fault"
)

// These are for a node's address that is from a Sentinel.
const (
	announcedRemedy = "list the nodes with --redis, at addresses that baton can reach, or map this one with --address-map"
	ifAnnounced     = "; if Sentinel announces an address that is not for baton, " + announcedRemedy
)

// NameRemedy says what to do about a name that does not resolve. It begins with the resolver's own remedy.
func NameRemedy(v *election.View, n *election.Name) string {
	if n.Error != "" && v.OnlyAnnounced(n.Host) {
		return n.Remedy + ifAnnounced
	}
	return n.Remedy
}

// SentinelRemedy says what to do about a Sentinel's fault.
func SentinelRemedy(f fault.Fault) string {
	switch f.Kind {
	case fault.WrongKind:
		return "give --sentinel the Sentinels' port, usually 26379"
	case fault.WrongPassword:
		// A Redis server does not say what it is before a login.
		return "check --sentinel-password-file or BATON_SENTINEL_PASSWORD, and --sentinel-username; a Redis port in --sentinel, in place of 26379, fails in this way too"
	}
	return peerRemedy(f, "--sentinel-username", "--sentinel-tls")
}

// NodeRemedy says what to do about a node's fault.
func NodeRemedy(f fault.Fault) string {
	switch f.Kind {
	case fault.WrongKind:
		return "give the Redis nodes' port, usually 6379"
	case fault.WrongPassword:
		return "check --password-file or BATON_PASSWORD, and --username"
	}
	return peerRemedy(f, "--username", "--redis-tls")
}

func peerRemedy(f fault.Fault, userFlag, tlsFlag string) string {
	switch f.Kind {
	case fault.None:
		return ""
	case fault.Silent:
		return "check that the process is not frozen or overloaded, and that no firewall or mesh stands in between"
	case fault.Unreachable, fault.Broken:
		return "check that it is running and listens on this address and port, and that " + tlsFlag + " matches it"
	case fault.BadTLS:
		return "check the server's certificate, and " + tlsFlag + " with its -ca-file, -server-name and -cert-file"
	case fault.Garbled:
		return "check the address and port: something other than Redis answers there"
	case fault.WrongGroup:
		return "set --master-name to the name in the Sentinels' `sentinel monitor` line"
	case fault.Forbidden:
		return "grant the user of " + userFlag + " that command"
	}
	return "see that server's log"
}
