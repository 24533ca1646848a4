package main

import (
	"context"
	"fmt"
	"time"

	"github.com/baton/baton/internal/testbed"
)

const (
	listKey       = "demo"
	writeInterval = 5 * time.Millisecond
)

// ledger is what one client saw.
type ledger struct {
	acknowledged []string
	errors       int // error replies, writes without a reply, and failed connects
	reconnects   int
	longestPause time.Duration // between two acknowledgements
}

// write appends unique values until ctx is done.
func write(ctx context.Context, t testbed.TB, addr string, id int) ledger {
	var seen ledger
	conn := testbed.Dial(t, addr)
	lastAcknowledged := time.Now()
	pace := time.NewTicker(writeInterval)
	defer pace.Stop()

	for n := 0; ctx.Err() == nil; n++ {
		<-pace.C
		if conn == nil {
			var err error
			if conn, err = testbed.TryDial(t, addr); err != nil {
				seen.errors++
				continue
			}
			seen.reconnects++
		}
		value := fmt.Sprintf("%d-%d", id, n)
		reply, err := conn.Do("RPUSH", listKey, value)
		switch {
		case err != nil:
			seen.errors++
			conn.Close()
			conn = nil
		case reply.Err() != nil:
			seen.errors++
		default:
			seen.acknowledged = append(seen.acknowledged, value)
			seen.longestPause = max(seen.longestPause, time.Since(lastAcknowledged))
			lastAcknowledged = time.Now()
		}
	}
	seen.longestPause = max(seen.longestPause, time.Since(lastAcknowledged))
	return seen
}
