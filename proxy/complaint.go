package proxy

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	complaintInterval = time.Minute
	// maxCauses bounds the lines of one interval, since a cause can hold text of a client's choosing.
	maxCauses = 32
)

// Remedies is the advice that the log gives where it depends on how the program is
// set up. An empty one gets advice in general terms.
type Remedies struct {
	// Limit is for clients that are rejected at Config.Limit.
	Limit string
	// Admit is for clients that Config.Admit denies.
	Admit string
	// OpenFiles is for a process that has run out of descriptors.
	OpenFiles string
	// ServerTLS is for a failure of TLS to a server.
	ServerTLS string
}

func (r Remedies) withDefaults() Remedies {
	return Remedies{
		Limit:     cmp.Or(r.Limit, "raise the connection limit, or look for a client that leaks connections"),
		Admit:     cmp.Or(r.Admit, "if it should be served, admit its network"),
		OpenFiles: cmp.Or(r.OpenFiles, "raise the open-files limit, or lower the connection limit"),
		ServerTLS: cmp.Or(r.ServerTLS, "check the server's certificate, and the CA, server name and client certificate in use"),
	}
}

// complaints keeps a failure that many clients meet to one log line a minute.
type complaints struct {
	mu     sync.Mutex
	saidAt map[string]time.Time
}

func (c *complaints) isNews(cause string, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.saidAt, func(_ string, at time.Time) bool { return now.Sub(at) > complaintInterval })
	if _, said := c.saidAt[cause]; said || len(c.saidAt) == maxCauses {
		return false
	}
	c.saidAt[cause] = now
	return true
}

func (p *Proxy) complain(message, cause, remedy string, details ...zap.Field) {
	if p.complaints.isNews(cause, time.Now()) {
		p.config.Log.Warn(message, append(details, zap.String("cause", cause), zap.String("remedy", remedy))...)
	}
}
