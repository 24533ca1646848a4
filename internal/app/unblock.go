package app

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/baton/baton/internal/control"
	"github.com/baton/baton/internal/haproxycfg"
	"github.com/baton/baton/internal/redisconn"
)

const (
	// unblockGrace lets a drain's blocked commands end by themselves first.
	unblockGrace    = time.Second
	unblockInterval = 250 * time.Millisecond
	// unblockTimeout is within the second after which a session gives up on it.
	unblockTimeout = 800 * time.Millisecond
	// maxClientList is some 70,000 clients.
	maxClientList = 32 << 20
)

// unblock has Redis end the blocked commands that keep connections from parting, as if they had timed out.
func (a *app) unblock(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, unblockTimeout)
	defer cancel()
	byServer := map[control.Link]map[string]bool{}
	for _, p := range a.ports {
		if p.Leads == haproxycfg.Sentinels {
			continue
		}
		links, _ := p.proxy.Internal().Unblocking(ctx) // a port that has closed has none
		for _, link := range links {
			server := control.Link{Host: link.Host, Server: link.Server}
			if byServer[server] == nil {
				byServer[server] = map[string]bool{}
			}
			byServer[server][asRedisWrites(link.Local)] = true
		}
	}
	for server, ends := range byServer {
		if err := a.unblockAt(ctx, server, ends); err != nil && !a.saidUnblockFailed {
			a.saidUnblockFailed = true
			a.log.Warn("blocked commands are ended by closing, which can lose an element that is pushed at that instant", zap.Error(err),
				zap.String("remedy", "allow baton's user CLIENT INFO, LIST and UNBLOCK, and let it reach Redis without NAT"))
		}
	}
}

func (a *app) unblockAt(ctx context.Context, server control.Link, ends map[string]bool) error {
	login := a.settings.Redis
	access := redisconn.Access{Username: login.Username, Passwords: login.Password.Candidates, TLS: login.TLS, Timeout: unblockTimeout, MaxReply: maxClientList}
	var self string
	link, err := access.Connect(ctx, server.Host, server.Server, func(l *redisconn.Link) (err error) {
		self, err = l.Client.Do(ctx, "client", "info").Text()
		return err
	})
	if err != nil {
		return err
	}
	defer link.Close()
	if clientField(self, "addr") != asRedisWrites(link.LocalAddr()) {
		return errors.New("the server sees baton at another address, so baton cannot tell its own links")
	}
	list, err := link.Client.Do(ctx, "client", "list", "type", "normal").Text()
	if err != nil {
		return err
	}
	pipe := link.Pipeline()
	for _, id := range blockedAmong(list, ends) {
		pipe.Do(ctx, "client", "unblock", id)
	}
	_, err = pipe.Exec(ctx)
	return err
}

func asRedisWrites(end netip.AddrPort) string {
	return netip.AddrPortFrom(end.Addr().Unmap().WithZone(""), end.Port()).String()
}

// blockedAmong returns the ids in a CLIENT LIST that are blocked and come from one of ends.
func blockedAmong(list string, ends map[string]bool) (ids []string) {
	for line := range strings.Lines(list) {
		if ends[clientField(line, "addr")] && strings.Contains(clientField(line, "flags"), "b") {
			ids = append(ids, clientField(line, "id"))
		}
	}
	return ids
}

// clientField takes the first of that name. No value has a space in it.
func clientField(line, name string) string {
	for field := range strings.FieldsSeq(line) {
		if key, value, _ := strings.Cut(field, "="); key == name {
			return value
		}
	}
	return ""
}
