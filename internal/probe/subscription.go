package probe

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/election"
	"github.com/baton/baton/internal/fault"
	"github.com/baton/baton/internal/redisconn"
)

// listen keeps a subscription to the Sentinel's events.
func (p *sentinelProbe) listen(ctx context.Context) {
	for retry := minRetry; ctx.Err() == nil; retry = min(2*retry, maxRetry) {
		began := time.Now()
		f := p.subscribe(ctx)
		p.set.post(ctx, election.SubscriptionFailed{Sentinel: p.address, Fault: f})
		if time.Since(began) > maxRetry && f.Kind == fault.Broken {
			retry = minRetry
		}
		sleep(ctx, retry)
	}
}

func (p *sentinelProbe) subscribe(ctx context.Context) fault.Fault {
	var events *redis.PubSub
	l, err := p.connect(ctx, func(l *redisconn.Link) error {
		events = l.Client.Subscribe(ctx)
		err := events.Subscribe(ctx, election.Channels()...)
		if err == nil {
			_, err = receive(ctx, events)
		}
		if err != nil {
			_ = events.Close()
		}
		return err
	})
	if err != nil {
		return redisconn.Explain(err)
	}
	defer events.Close()
	defer l.Close()
	p.set.post(ctx, election.Subscribed{Sentinel: p.address})

	for pinged := false; ; {
		message, err := receive(ctx, events)
		var network net.Error
		if quiet := errors.As(err, &network) && network.Timeout(); quiet && !pinged {
			pinged, err = true, events.Ping(ctx)
		} else {
			pinged = false
		}
		if err != nil {
			return l.Explain(err)
		}
		if message != nil {
			p.set.post(ctx, election.Published{Sentinel: p.address, Group: p.set.Group(), Channel: message.Channel, Payload: message.Payload})
		}
	}
}

// receive returns nil for a confirmation or a pong.
func receive(ctx context.Context, events *redis.PubSub) (message *redis.Message, err error) {
	defer func() {
		// go-redis indexes into a message without checking its shape.
		if recover() != nil {
			err = fault.NotRedis()
		}
	}()
	received, err := events.ReceiveTimeout(ctx, election.QueryTimeout)
	message, _ = received.(*redis.Message)
	return message, err
}
