package diagnose

import "github.com/baton/baton/internal/fault"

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
