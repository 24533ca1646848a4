package haproxycfg

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

const maxServers = 64

// derive works out what the sections are for.
func (p *parser) derive() {
	c := &p.config
	c.MaxConnections = p.global.maxConnections
	for _, s := range p.sections {
		switch {
		case s.role == sentinels:
			p.addSentinels(s)
		case s.kind != "backend" && s.healthPath+s.metricsPath+s.statsPath != "":
			p.addPages(s)
		case s.kind != "backend":
			p.addFrontend(s)
		}
	}
	switch m, r := c.First(Master), c.First(Replicas); {
	case m.Name == "":
		p.refuse(0, "no frontend leads to a backend whose check expects role:master", "give baton the file of a proxy in front of Redis Sentinel, or use --sentinel")
	case r.Name != "" && (r.Backend.Login != m.Backend.Login || r.Backend.TLS != m.Backend.TLS):
		p.refuse(0, "the master's and the replicas' backends differ in AUTH or TLS", "make them the same, since nodes change roles")
	case r.TLS.CertFile != "" && m.TLS.CertFile != "" && r.TLS != m.TLS:
		p.refuse(0, "the two frontends differ in their TLS options", "give both the same certificate and options")
	}
}

func (p *parser) addSentinels(s *section) {
	c, b := &p.config, p.backend(s)
	if c.Group == "" {
		c.Group, c.Sentinels = s.group, Backend{Login: b.Login, TLS: b.TLS}
	}
	if s.group != c.Group || b.Login != c.Sentinels.Login || b.TLS != c.Sentinels.TLS || len(s.binds) > 0 {
		p.refuse(s.line, "this Sentinel check differs from the first in group, AUTH or TLS, or has a bind", "run one baton for each group, and let clients reach Sentinel directly")
	}
	for _, server := range b.Servers {
		if len(c.Sentinels.Servers) <= maxServers && !slices.Contains(c.Sentinels.Addresses(), server.Address) {
			c.Sentinels.Servers = append(c.Sentinels.Servers, server)
		}
	}
}

func (p *parser) addPages(s *section) {
	c := &p.config
	addresses, secure := p.listen(s)
	if secure.CertFile != "" || len(s.servers) > 0 || s.kind == "frontend" && s.backend != "" {
		p.refuse(s.line, "a health or metrics port has TLS, or leads to servers", "serve it as plain HTTP, in a section of its own")
	}
	c.Pages = append(c.Pages, Page{Listen: addresses, HealthPath: s.healthPath, MetricsPath: s.metricsPath, StatsPath: s.statsPath})
}

func (p *parser) addFrontend(s *section) {
	c := &p.config
	at := slices.IndexFunc(p.sections, func(b *section) bool { return b.kind != "frontend" && b.name == s.backend })
	if at < 0 || p.sections[at].role != master && p.sections[at].role != replicas {
		p.refuse(s.line, fmt.Sprintf("%s %s does not lead to a backend whose check expects role:master or role:slave", s.kind, s.name), "remove it, or serve it with another proxy")
		return
	}
	backend, port := p.sections[at], Frontend{Leads: Replicas}
	if backend.role == master {
		port.Leads = Master
		c.ConnectTimeout = backend.connect
		// Once a connection is established, the tunnel timeout replaces the other two.
		c.IdleTimeout = cmp.Or(backend.tunnel, leastSet(s.client, backend.server))
		c.MaxConnections = leastSet(c.MaxConnections, s.maxConnections)
	} else if s.maxConnections > 0 || s.client+backend.connect+backend.server+backend.tunnel > 0 {
		p.ignore("the replica port's own timeouts and maxconn")
	}
	if other := c.First(port.Leads); other.Name != "" {
		p.refuse(s.line, "a second frontend leads to the same role as "+other.Name, "move its bind line there")
	}
	port.Name, port.Backend = s.name, p.backend(backend)
	port.Listen, port.TLS = p.listen(s)
	c.Frontends = append(c.Frontends, port)
}

// leastSet is min for settings in which zero means no limit.
func leastSet[T int | time.Duration](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func (p *parser) listen(s *section) ([]string, ServerTLS) {
	if len(s.binds) == 0 {
		p.refuse(s.line, s.kind+" "+s.name+" has no bind line", "add one")
		return nil, ServerTLS{}
	}
	var addresses []string
	secure := s.binds[0].tls
	for _, b := range s.binds {
		if b.tls != secure {
			p.refuse(b.line, "the bind lines of one section differ in TLS", "give them the same options")
		}
		addresses = append(addresses, b.addresses...)
	}
	slices.Sort(addresses) // for Compact: the IPv4 and the IPv6 wildcard have become the same
	secure.CertFile, secure.ClientCAFile = under(p.global.crtBase, secure.CertFile), under(p.global.caBase, secure.ClientCAFile)
	secure.MinVersion = max(secure.MinVersion, p.global.bindMinTLS)
	return slices.Compact(addresses), secure
}

func (p *parser) backend(s *section) Backend {
	b := Backend{Name: s.name, Login: s.login}
	if s.sticky {
		b.Balance = BySource
	}
	if len(s.servers) == 0 || len(s.servers) > maxServers {
		p.refuse(s.line, fmt.Sprintf("%s %s has %d servers", s.kind, s.name, len(s.servers)), fmt.Sprintf("give it from 1 to %d", maxServers))
		return b
	}
	for i, server := range s.servers {
		if server.resolvers != "" {
			p.useResolvers(server)
		}
		secure := p.clientTLS(s, server)
		if i > 0 && secure != b.TLS {
			p.refuse(server.line, "the servers of one backend differ in TLS", "give them the same options")
		}
		if slices.ContainsFunc(b.Servers, func(other Server) bool { return other.Name == server.Name }) {
			p.refuse(server.line, "two servers have the same name", "rename one")
		}
		b.Servers, b.TLS = append(b.Servers, server.Server), secure
	}
	return b
}

func (p *parser) clientTLS(s *section, server server) ClientTLS {
	if !s.checkTLS && !server.checkTLS {
		return ClientTLS{}
	}
	g := &p.global
	if server.caFile == "@system-ca" {
		server.caFile = ""
	}
	return ClientTLS{
		Checks: true, Data: server.dataTLS,
		CAFile: under(g.caBase, server.caFile), CertFile: under(g.crtBase, server.certFile),
		ServerName: cmp.Or(server.verifyHost, server.sniName), MinVersion: g.serverMinTLS,
		Unverified: server.verify == "none" || server.verify == "" && g.serversUnverifiedByDefault,
	}
}

func under(base, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}
