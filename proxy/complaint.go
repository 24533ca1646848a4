package proxy

import (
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
