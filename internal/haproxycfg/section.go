package haproxycfg

import (
	"slices"
	"strings"
	"time"
)

// role is what a backend's checks look for.
type role uint8

const (
	noRole role = iota
	sentinels
	master
	replicas
)

// section is a defaults, frontend, backend or listen section.
type section struct {
	kind, name string
	line       int

	binds          []bind
	backend        string
	ruled          bool // backend comes from use_backend
	maxConnections int
	// The timeouts are zero where unset.
	connect, client, server, tunnel time.Duration
	healthPath, metricsPath         string
	statsPath                       string

	servers       []server
	defaultServer server
	sticky        bool

	role     role
	group    string
	login    Login
	checkTLS bool
	// asked is the latest command of the check, in lower case.
	asked string
}

func (s section) inherit(kind, name string, line int) *section {
	s.kind, s.name, s.line, s.binds, s.servers = kind, name, line, nil, nil
	if kind == "listen" {
		s.backend = name
	}
	return &s
}

func (p *parser) applyProxy(s *section, d directive) {
	const harmless = "log log-format log-tag retries hash-type fullconn backlog description id errorfile"
	switch keyword := d.arg(0); {
	case keyword == "mode" && isOneOf(d.arg(1), "tcp http"):
	case keyword == "bind":
		s.binds = append(s.binds, p.bind(d))
	case keyword == "server":
		s.servers = append(s.servers, p.server(s.defaultServer, d))
	case keyword == "default-server":
		p.serverOptions(&s.defaultServer, d, 1)
	case isOneOf(keyword, "use_backend default_backend") && len(d.words) == 2:
		// A rule without a condition beats the default, and the first such rule wins.
		if !s.ruled {
			s.backend, s.ruled = d.arg(1), keyword == "use_backend"
		}
	case keyword == "use-server" && isSentinelVote(d):
	case keyword == "balance" && isOneOf(d.arg(1), "source roundrobin static-rr leastconn random"):
		s.sticky = d.arg(1) == "source"
		if isOneOf(d.arg(1), "leastconn random") {
			p.ignore("balance " + d.arg(1))
		}
	case keyword == "maxconn":
		s.maxConnections = p.number(d)
	case keyword == "timeout":
		p.timeout(s, d)
	case keyword == "tcp-check":
		p.check(s, d)
	case keyword == "option" || keyword == "no" && d.arg(1) == "option":
		p.option(d)
	case isOneOf(keyword, "monitor-uri http-request stats"):
		p.page(s, d)
	case isOneOf(keyword, harmless) || keyword == "no" && d.arg(1) == "log":
		p.ignore(keyword)
	default:
		p.unsupported(d.line, keyword)
	}
}

// isSentinelVote recognises "use-server R0 if { srv_is_up(R0) } { nbsrv(check_0) ge 2 }",
// the rule that baton's election replaces.
func isSentinelVote(d directive) bool {
	want := []string{"if", "{", "srv_is_up(" + d.arg(1) + ")", "}", "{", d.arg(7), "ge", d.arg(9), "}"}
	return slices.Equal(d.args(2), want) && strings.HasPrefix(d.arg(7), "nbsrv(")
}

func (p *parser) timeout(s *section, d directive) {
	value := p.duration(d.line, strings.Join(d.args(2), " "))
	switch which := d.arg(1); {
	case which == "connect":
		s.connect = value
	case which == "client":
		s.client = value
	case which == "server":
		s.server = value
	case which == "tunnel":
		s.tunnel = value
	case isOneOf(which, "check queue client-fin server-fin http-request http-keep-alive tarpit"):
		p.ignore("timeout " + which)
	default:
		p.unsupported(d.line, "timeout "+which)
	}
}

func (p *parser) option(d directive) {
	const harmless = `dontlognull dontlog-normal tcplog httplog logasap log-health-checks log-separate-errors redispatch
		tcpka clitcpka srvtcpka splice-auto splice-request splice-response tcp-smart-accept tcp-smart-connect
		nolinger contstats socket-stats abortonclose http-use-htx http-server-close http-keep-alive httpclose`
	name := d.arg(1)
	if d.arg(0) == "no" {
		name = d.arg(2)
	}
	switch {
	case name == "tcp-check" && d.arg(0) == "option":
	case isOneOf(name, harmless):
		p.ignore("option " + name)
	default:
		p.unsupported(d.line, "option "+name)
	}
}

// page reads the directives of the health and metrics ports.
func (p *parser) page(s *section, d directive) {
	const exporter = "http-request use-service prometheus-exporter"
	switch whole := strings.Join(d.args(0), " "); {
	case d.arg(0) == "monitor-uri":
		s.healthPath = d.arg(1)
	case whole == exporter:
		s.metricsPath = "/metrics"
	case whole == exporter+" if { path "+d.arg(6)+" }":
		s.metricsPath = d.arg(6)
	case d.arg(0) == "stats" && d.arg(1) == "uri":
		s.statsPath, _, _ = strings.Cut(d.arg(2), "?")
	case d.arg(0) == "stats" && isOneOf(d.arg(1), "enable refresh hide-version show-legends show-node show-desc show-modules"):
		p.ignore("stats " + d.arg(1))
	default:
		p.unsupported(d.line, d.arg(0)+" "+d.arg(1))
	}
}

// check reads one step of a backend's health check, which tells what its servers are.
func (p *parser) check(s *section, d directive) {
	switch step := d.arg(1); {
	case step == "comment":
	case step == "connect":
		for _, option := range d.args(2) {
			s.checkTLS = s.checkTLS || option == "ssl"
			if !isOneOf(option, "ssl default linger") {
				p.unsupported(d.line, "tcp-check connect "+option)
			}
		}
	case step == "send" && len(d.words) == 3:
		p.checkSend(s, d)
	case step == "expect" && len(d.words) == 4 && d.arg(2) == "string":
		switch want := d.arg(3); {
		case want == "role:master":
			s.role = master
		case want == "role:slave":
			s.role = replicas
		case s.asked == "sentinel" || isOneOf(want, "+OK +PONG OK PONG"):
		case want == "master_link_status:up" && s.role != master:
		default:
			p.unsupported(d.line, "this tcp-check expect")
		}
	default:
		p.unsupported(d.line, "this tcp-check")
	}
}

func (p *parser) checkSend(s *section, d directive) {
	command := slices.Clone(d.words[2])
	last := len(command) - 1
	command[last] = strings.TrimRight(command[last], "\r\n")
	s.asked = strings.ToLower(command[0])
	switch {
	case s.asked == "auth" && last == 1:
		s.login = Login{Wanted: true, Password: command[1]}
	case s.asked == "auth" && last == 2:
		s.login = Login{Wanted: true, Username: command[1], Password: command[2]}
	case s.asked == "sentinel" && last == 2 && isOneOf(strings.ToLower(command[1]), "get-master-addr-by-name get-primary-addr-by-name"):
		s.role, s.group = sentinels, command[2]
	case !isOneOf(s.asked, "ping quit info"):
		p.unsupported(d.line, "this tcp-check send")
	}
}
