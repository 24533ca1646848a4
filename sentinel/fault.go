package sentinel

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/tlsfault"
)

// faultKind rises with how much the fault tells an operator.
type faultKind uint8

const (
	noFault faultKind = iota
	silent
	// broken is an established connection that ended, or a failure on baton's own side.
	broken
	unreachable
	garbled
	badTLS
	// From here on, Redis itself has answered.
	rejected
	wrongKind
	wrongGroup
	forbidden
	wrongPassword
)

// fault is why a query failed, in words that hold no secret and do not vary between attempts.
type fault struct {
	kind faultKind
	text string
}

func (f fault) Error() string { return f.text }

func (f fault) failed() bool { return f.kind != noFault }

func (f fault) fromRedis() bool { return f.kind >= rejected }

const maxErrorText = 200

// classify explains err. fresh says that the connection had not carried a reply yet.
func classify(err error, fresh bool, passwords []string) fault {
	var known fault
	var reply redis.Error
	var errno syscall.Errno
	var network net.Error
	switch {
	case errors.As(err, &known):
		return known
	case tlsfault.Explain(err) != "":
		return fault{badTLS, tlsfault.Explain(err)}
	case errors.As(err, &reply):
		return classifyReply(reply.Error(), passwords)
	case errors.Is(err, os.ErrDeadlineExceeded) || errors.As(err, &network) && network.Timeout():
		return fault{silent, "it accepts the connection but does not answer"}
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE):
		if fresh {
			return fault{unreachable, "it closes the connection without a reply, as a mesh does with nothing behind it, and a TLS port does to plain text"}
		}
		return fault{broken, "the connection was closed"}
	case errors.As(err, &errno):
		return fault{broken, errno.Error()}
	}
	// The text could quote what the peer sent, which may be an echo of the password.
	return notRedis()
}

func notRedis() fault { return fault{garbled, "its reply is not one that Redis would give"} }

func classifyDial(err error) fault {
	var errno syscall.Errno
	if !errors.As(err, &errno) || errno == syscall.ETIMEDOUT {
		return fault{silent, "the connection attempt timed out"}
	}
	if errno == syscall.ECONNREFUSED || errno == syscall.ECONNRESET || errno == syscall.EHOSTUNREACH || errno == syscall.ENETUNREACH {
		return fault{unreachable, errno.Error()}
	}
	return fault{broken, errno.Error()}
}

func classifyHandshake(err error) fault {
	switch f := classify(err, true, nil); f.kind {
	case silent:
		return fault{silent, "it does not answer the TLS handshake: it is stalled, or it is a plain-text port"}
	case unreachable:
		return fault{unreachable, "it closes the connection during the TLS handshake"}
	default:
		return f
	}
}

func classifyReply(text string, passwords []string) fault {
	// An unknown command is echoed with its arguments, possibly cut short.
	text, _, _ = strings.Cut(text, ", with args beginning")
	code, _, _ := strings.Cut(text, " ")
	switch {
	case code == "WRONGPASS" || strings.HasPrefix(text, "ERR invalid password"):
		return fault{wrongPassword, "wrong password or user name"}
	case code == "NOAUTH":
		return fault{wrongPassword, "wrong password: it requires one, and none is set"}
	}
	for _, password := range passwords {
		text = strings.ReplaceAll(text, password, "***")
	}
	text = strings.ToValidUTF8(text[:min(len(text), maxErrorText)], "?")
	if code == "NOPERM" {
		return fault{forbidden, text}
	}
	return fault{rejected, "it answers " + text}
}

// remedy says what to do about a fault of a Sentinel, or else of a node.
func (f fault) remedy(ofSentinel bool) string {
	prefix, variable, tlsFlag := "--", "BATON_PASSWORD", "--redis-tls"
	if ofSentinel {
		prefix, variable, tlsFlag = "--sentinel-", "BATON_SENTINEL_PASSWORD", "--sentinel-tls"
	}
	switch f.kind {
	case silent:
		return "check that the process is not frozen or overloaded, and that no firewall or mesh stands in between"
	case unreachable, broken:
		return "check that it is running and listens on this address and port, and that " + tlsFlag + " matches it"
	case badTLS:
		return "check the server's certificate, and " + tlsFlag + " with its -ca-file, -server-name and -cert-file"
	case garbled:
		return "check the address and port: something other than Redis answers there"
	case wrongKind:
		if ofSentinel {
			return "give --sentinel the Sentinels' port, usually 26379"
		}
		return "give the Redis nodes' port, usually 6379"
	case wrongGroup:
		return "set --master-name to the name in the Sentinels' `sentinel monitor` line"
	case forbidden:
		return "grant the user of " + prefix + "username that command"
	case wrongPassword:
		advice := "check " + prefix + "password-file or " + variable + ", and " + prefix + "username"
		if ofSentinel {
			// A Redis server does not say what it is before a login.
			advice += "; a Redis port in --sentinel, in place of 26379, fails in this way too"
		}
		return advice
	}
	return "see that server's log"
}
