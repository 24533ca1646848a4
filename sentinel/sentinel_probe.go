package sentinel

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// sentinelProbe polls and listens to one address of a Sentinel.
type sentinelProbe struct {
	watcher *Watcher
	cue     cue
	stop    context.CancelFunc
	// view belongs to the watcher's goroutine, except for its addresses, which never change.
	view sentinelView
	// listedAt, when DNS last gave its address, belongs there too.
	listedAt time.Time
	// runID belongs to the polling goroutine.
	runID string
}

func (p *sentinelProbe) interval() time.Duration {
	if p.watcher.urgent.Load() {
		// Events bring the news. This is for when they are missed.
		return 4 * urgentInterval
	}
	return pollInterval
}

func (p *sentinelProbe) failed(ctx context.Context, f fault) {
	p.watcher.post(ctx, func(time.Time) { p.view.fail(f) })
}

func (p *sentinelProbe) open(ctx context.Context) (*link, error) {
	return p.watcher.config.SentinelAccess.connect(ctx, p.view.seed.Host, p.view.addr, func(l *link) error {
		text, err := l.client.Info(ctx, "server").Result()
		if err != nil {
			return err
		}
		server := parseInfo(text)
		if p.runID = server.text("run_id"); p.runID == "" {
			return notRedis()
		}
		if !server.isSentinel() {
			return fault{wrongKind, "it is a Redis server, not a Sentinel"}
		}
		return p.ask(ctx, l)
	})
}

func (p *sentinelProbe) ask(ctx context.Context, l *link) error {
	group, err := p.findGroup(ctx, l)
	if err != nil {
		return err
	}
	askedAt := time.Now()
	before := redis.NewMapStringStringCmd(ctx, "sentinel", "master", group)
	master := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", group)
	replicas := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "replicas", group)
	after := redis.NewMapStringStringCmd(ctx, "sentinel", "master", group)
	pipe := l.client.Pipeline()
	_ = pipe.BatchProcess(ctx, before, master, replicas, after) // only queues
	if _, err := pipe.Exec(ctx); err != nil {
		if redis.HasErrorPrefix(err, "No such master") {
			groups, _ := listGroups(ctx, l) // only to improve the message
			return fault{wrongGroup, fmt.Sprintf("wrong group name: it does not monitor %q; it has %s", group, describeGroups(groups))}
		}
		return err
	}
	// Sentinel has no transactions. An address between two epochs belongs to neither.
	if before.Val()["config-epoch"] != after.Val()["config-epoch"] {
		p.cue.give()
		return nil
	}
	a, err := parseAnswer(after.Val(), master.Val(), replicas.Val())
	if err != nil {
		return err
	}
	a.runID = p.runID
	if p.watcher.config.CheckQuorum {
		// Not being allowed to ask says nothing about the quorum.
		if err := l.client.Do(ctx, "sentinel", "ckquorum", group).Err(); redis.HasErrorPrefix(err, "NOQUORUM") {
			a.quorumError = l.explain(err).text
		}
	}
	p.watcher.post(ctx, func(now time.Time) { p.view.hearAnswer(a, askedAt, now) })
	return nil
}

// findGroup settles for good on the first lone group that any Sentinel shows,
// so that a group added later changes nothing.
func (p *sentinelProbe) findGroup(ctx context.Context, l *link) (string, error) {
	if p.watcher.group.Load() == nil {
		groups, err := listGroups(ctx, l)
		if err != nil {
			return "", err
		}
		if len(groups) != 1 {
			return "", fault{wrongGroup, "no group name is set, and it has " + describeGroups(groups)}
		}
		p.watcher.group.CompareAndSwap(nil, &groups[0])
	}
	return *p.watcher.group.Load(), nil
}

func listGroups(ctx context.Context, l *link) ([]string, error) {
	listing := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "masters")
	err := l.client.Process(ctx, listing)
	var groups []string
	for _, entry := range listing.Val() {
		groups = append(groups, fields(entry).text("name"))
	}
	slices.Sort(groups)
	return groups, err
}

func describeGroups(groups []string) string {
	const maxListed = 20
	switch {
	case len(groups) == 0:
		return "no groups"
	case len(groups) > maxListed:
		return fmt.Sprintf("%q and %d more", groups[:maxListed], len(groups)-maxListed)
	}
	return fmt.Sprintf("%q", groups)
}

// listen keeps a subscription to the Sentinel's events.
func (p *sentinelProbe) listen(ctx context.Context) {
	for retry := minRetry; ctx.Err() == nil; retry = min(2*retry, maxRetry) {
		began := time.Now()
		f := p.subscribe(ctx)
		p.watcher.post(ctx, func(time.Time) { p.view.subscribed, p.view.deafness = false, f })
		if time.Since(began) > maxRetry && f.kind == broken {
			retry = minRetry
		}
		sleep(ctx, retry)
	}
}

func (p *sentinelProbe) subscribe(ctx context.Context) fault {
	var events *redis.PubSub
	l, err := p.watcher.config.SentinelAccess.connect(ctx, p.view.seed.Host, p.view.addr, func(l *link) error {
		events = l.client.Subscribe(ctx)
		err := events.Subscribe(ctx, eventChannels()...)
		if err == nil {
			_, err = receive(ctx, events, ioTimeout)
		}
		if err != nil {
			_ = events.Close()
		}
		return err
	})
	if err != nil {
		return classify(err, true, nil)
	}
	defer events.Close()
	defer l.close()
	p.watcher.post(ctx, func(time.Time) { p.view.subscribed, p.view.deafness = true, fault{} })
	p.cue.give() // for whatever happened while nobody listened

	for pinged := false; ; {
		message, err := receive(ctx, events, ioTimeout)
		var network net.Error
		if quiet := errors.As(err, &network) && network.Timeout(); quiet && !pinged {
			pinged, err = true, events.Ping(ctx)
		} else {
			pinged = false
		}
		if err != nil {
			return l.explain(err)
		}
		if message != nil {
			p.heard(ctx, message)
		}
	}
}

// receive returns nil for a confirmation or a pong.
func receive(ctx context.Context, events *redis.PubSub, timeout time.Duration) (message *redis.Message, err error) {
	defer func() {
		// go-redis indexes into a message without checking its shape.
		if recover() != nil {
			err = notRedis()
		}
	}()
	received, err := events.ReceiveTimeout(ctx, timeout)
	message, _ = received.(*redis.Message)
	return message, err
}

func (p *sentinelProbe) heard(ctx context.Context, message *redis.Message) {
	group := p.watcher.group.Load()
	if group == nil || !slices.Contains(strings.Fields(message.Payload), *group) {
		return
	}
	news, ok := parseEvent(message.Channel, message.Payload, *group)
	p.watcher.post(ctx, func(now time.Time) {
		if ok {
			p.view.hearEvent(news, now)
		}
		p.cue.give()
		p.watcher.cueNodes()
	})
}
