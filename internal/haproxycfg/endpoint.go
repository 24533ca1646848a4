package haproxycfg

import (
	"net"
	"strconv"
	"strings"

	"github.com/baton/baton/internal/address"
)

// bind is one bind line.
type bind struct {
	line      int
	addresses []string
	tls       ServerTLS
}

// server is one server line.
type server struct {
	Server
	line                int
	dataTLS, checkTLS   bool
	verify, resolvers   string
	caFile, certFile    string
	verifyHost, sniName string
}

// splitAddress cuts at the last colon, as HAProxy does, so ":::6379" is IPv6.
func splitAddress(text string) (host, port string) {
	colon := strings.LastIndexByte(text, ':')
	return strings.Trim(text[:max(colon, 0)], "[]"), text[colon+1:]
}

func (p *parser) serverAddress(line int, text string) string {
	a, err := address.New(splitAddress(text))
	if err != nil {
		p.refuse(line, "the address is not host:port: "+err.Error(), "write both the host and the port that it listens on")
	}
	return a.String()
}

func (p *parser) bind(d directive) bind {
	b := bind{line: d.line}
	for text := range strings.SplitSeq(d.arg(1), ",") {
		host, port := splitAddress(text)
		if _, err := strconv.ParseUint(port, 10, 16); err == nil && (host == "" || isOneOf(host, "* :: 0.0.0.0")) {
			b.addresses = append(b.addresses, net.JoinHostPort("", port))
		} else {
			b.addresses = append(b.addresses, p.serverAddress(d.line, text))
		}
	}
	var secure bool
	var verify string
	for i := 2; i < len(d.words); i++ {
		switch option := d.arg(i); {
		case option == "v4v6":
		case option == "ssl":
			secure = true
		case option == "crt" && b.tls.CertFile == "":
			i++
			b.tls.CertFile = d.arg(i)
		case option == "ca-file":
			i++
			b.tls.ClientCAFile = d.arg(i)
		case option == "verify" && isOneOf(d.arg(i+1), "none required"):
			i++
			verify = d.arg(i)
		case option == "ssl-min-ver":
			i++
			b.tls.MinVersion = p.tlsVersion(d.line, d.arg(i))
		case isOneOf(option, "name backlog"):
			i++
			p.ignore("bind " + option)
		default:
			p.unsupported(d.line, "bind "+option)
			return b
		}
	}
	if verify != "required" {
		b.tls.ClientCAFile = ""
	}
	if secure != (b.tls.CertFile != "") || verify == "required" && (!secure || b.tls.ClientCAFile == "") {
		p.refuse(d.line, "the TLS options are incomplete", "write ssl with crt FILE, and verify required with ca-file FILE")
	}
	return b
}

func (p *parser) server(defaults server, d directive) server {
	s := defaults
	s.line, s.Name, s.Address = d.line, d.arg(1), p.serverAddress(d.line, d.arg(2))
	if !isName(s.Name) {
		p.refuse(d.line, "the server has no plain name", "use letters, digits and - _ . :")
	}
	p.serverOptions(&s, d, 3)
	return s
}

func (p *parser) serverOptions(s *server, d directive, from int) {
	const harmless = "inter fastinter downinter fall rise maxconn maxqueue slowstart resolve-prefer resolve-opts init-addr on-marked-down on-marked-up"
	for i := from; i < len(d.words); i++ {
		option := d.arg(i)
		if isOneOf(option, "check ssl check-ssl") {
			s.dataTLS, s.checkTLS = s.dataTLS || option == "ssl", s.checkTLS || option != "check"
			continue
		}
		i++
		switch value := d.arg(i); {
		case option == "verify" && isOneOf(value, "none required"):
			s.verify = value
		case option == "ca-file":
			s.caFile = value
		case option == "resolvers":
			s.resolvers = value
		case option == "crt":
			s.certFile = value
		case option == "verifyhost":
			s.verifyHost = value
		case option == "check-sni":
			s.sniName = value
		case option == "sni" && strings.HasPrefix(value, "str(") && strings.HasSuffix(value, ")"):
			s.sniName = value[len("str(") : len(value)-1]
		case isOneOf(option, harmless) && value != "":
			p.ignore("server " + option)
		default:
			p.unsupported(d.line, "server "+option)
			return
		}
	}
}
