package testbed

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/miekg/dns"
)

// DNSMode is how a DNS server treats queries.
type DNSMode int

// The modes of a DNS server. It starts in DNSAnswer.
const (
	DNSAnswer DNSMode = iota
	DNSDrop
	DNSServFail
	DNSNXDomain
	DNSRefuse
)

// DNS is a name server on loopback, over UDP and TCP. Names are matched without
// regard to case or a last dot, and an unknown one gets NXDOMAIN.
//
// Modes can be set for a name, a record type and the whole server. The first of
// these that is not DNSAnswer applies.
type DNS struct {
	addr string

	mu        sync.Mutex
	addrs     map[string][]netip.Addr
	aliases   map[string]string
	services  map[string][]dns.SRV
	ttl       uint32
	mode      DNSMode
	nameModes map[string]DNSMode
	typeModes map[uint16]DNSMode
	queries   int
}

// StartDNS starts a server on a free port of 127.0.0.1, until the test ends.
func StartDNS(t TB) *DNS {
	t.Helper()
	return StartDNSAt(t, "127.0.0.1:0")
}

// StartDNSAt is StartDNS on a given loopback address, such as "[::1]:0".
func StartDNSAt(t TB, addr string) *DNS {
	t.Helper()
	at, err := netip.ParseAddrPort(addr)
	if err != nil || !at.Addr().IsLoopback() {
		t.Fatalf("DNS server: %q is not a loopback ip:port", addr)
	}
	udp, tcp, err := listenUDPAndTCP(addr)
	// A free TCP port may be taken in UDP.
	for try := 0; at.Port() == 0 && errors.Is(err, syscall.EADDRINUSE) && try < 20; try++ {
		udp, tcp, err = listenUDPAndTCP(addr)
	}
	if err != nil {
		t.Fatalf("DNS server: %v", err)
	}
	d := &DNS{
		addr:      tcp.Addr().String(),
		addrs:     map[string][]netip.Addr{},
		aliases:   map[string]string{},
		services:  map[string][]dns.SRV{},
		ttl:       1,
		nameModes: map[string]DNSMode{},
		typeModes: map[uint16]DNSMode{},
	}
	runDNSServer(t, &dns.Server{PacketConn: udp, Handler: dns.HandlerFunc(d.serve)})
	runDNSServer(t, &dns.Server{Listener: tcp, Handler: dns.HandlerFunc(d.serve)})
	return d
}

func listenUDPAndTCP(addr string) (net.PacketConn, net.Listener, error) {
	var config net.ListenConfig
	tcp, err := config.Listen(context.Background(), "tcp", addr)
	if err != nil {
		return nil, nil, err
	}
	udp, err := config.ListenPacket(context.Background(), "udp", tcp.Addr().String())
	if err != nil {
		return nil, nil, errors.Join(err, tcp.Close())
	}
	return udp, tcp, nil
}

func runDNSServer(t TB, server *dns.Server) {
	t.Helper()
	started, ended := make(chan struct{}), make(chan error, 1)
	server.NotifyStartedFunc = func() { close(started) }
	go func() { ended <- server.ActivateAndServe() }()
	select {
	case <-started:
	case err := <-ended:
		t.Fatalf("DNS server: %v", err)
	}
	t.Cleanup(func() {
		if err := errors.Join(server.Shutdown(), <-ended); err != nil {
			t.Logf("DNS server: %v", err)
		}
	})
}

// Addr returns the server's ip:port.
func (d *DNS) Addr() string { return d.addr }

// Set replaces the records of name. With no addresses, the name exists but has none.
func (d *DNS) Set(name string, addrs ...netip.Addr) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.aliases, dns.CanonicalName(name))
	d.addrs[dns.CanonicalName(name)] = slices.Clone(addrs)
}

// SetCNAME makes name an alias of target.
func (d *DNS) SetCNAME(name, target string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.addrs, dns.CanonicalName(name))
	d.aliases[dns.CanonicalName(name)] = dns.CanonicalName(target)
}

// SetSRV replaces the SRV records of name. Each target is name:port, and needs a Set of its own.
func (d *DNS) SetSRV(name string, targets ...string) {
	records := []dns.SRV{}
	for _, target := range targets {
		host, port, _ := net.SplitHostPort(target)
		number, _ := strconv.ParseUint(port, 10, 16)
		records = append(records, dns.SRV{Target: dns.CanonicalName(host), Port: uint16(number)})
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.services[dns.CanonicalName(name)] = records
}

// Remove deletes the records of name.
func (d *DNS) Remove(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.addrs, dns.CanonicalName(name))
	delete(d.aliases, dns.CanonicalName(name))
	delete(d.services, dns.CanonicalName(name))
}

// SetTTL sets the TTL of every record. It starts at one second.
func (d *DNS) SetTTL(seconds uint32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ttl = seconds
}

// SetMode sets the mode of the whole server.
func (d *DNS) SetMode(mode DNSMode) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mode = mode
}

// SetNameMode sets the mode for queries about one full name.
func (d *DNS) SetNameMode(name string, mode DNSMode) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.nameModes[dns.CanonicalName(name)] = mode
}

// SetTypeMode sets the mode for queries of one type, such as dns.TypeAAAA.
func (d *DNS) SetTypeMode(qtype uint16, mode DNSMode) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.typeModes[qtype] = mode
}

// Queries returns how many queries have arrived, dropped ones included.
func (d *DNS) Queries() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queries
}

func (d *DNS) serve(w dns.ResponseWriter, query *dns.Msg) {
	reply := d.reply(query)
	if reply == nil {
		return
	}
	size := dns.MaxMsgSize
	if w.LocalAddr().Network() == "udp" {
		size = dns.MinMsgSize
		if edns := query.IsEdns0(); edns != nil {
			size = int(edns.UDPSize())
		}
	}
	reply.Truncate(size)
	_ = w.WriteMsg(reply) // The client may have given up.
}

// reply returns nil for a query that is to be dropped.
func (d *DNS) reply(query *dns.Msg) *dns.Msg {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queries++
	// miekg/dns has already rejected messages without exactly one question.
	name, qtype := dns.CanonicalName(query.Question[0].Name), query.Question[0].Qtype
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	switch cmp.Or(d.nameModes[name], d.typeModes[qtype], d.mode) {
	case DNSAnswer:
		reply.Answer, reply.Rcode = d.recordsLocked(name, qtype)
	case DNSDrop:
		return nil
	case DNSServFail:
		reply.Rcode = dns.RcodeServerFailure
	case DNSNXDomain:
		reply.Rcode = dns.RcodeNameError
	case DNSRefuse:
		reply.Rcode = dns.RcodeRefused
	}
	return reply
}

// recordsLocked follows aliases to their end, or once round a loop.
func (d *DNS) recordsLocked(name string, qtype uint16) (answer []dns.RR, rcode int) {
	header := func(rrtype uint16) dns.RR_Header {
		return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: d.ttl}
	}
	for seen := map[string]bool{}; d.aliases[name] != ""; name = d.aliases[name] {
		if seen[name] {
			return answer, dns.RcodeSuccess
		}
		seen[name] = true
		answer = append(answer, &dns.CNAME{Hdr: header(dns.TypeCNAME), Target: d.aliases[name]})
	}
	addrs, exists := d.addrs[name]
	if !exists && d.services[name] == nil {
		return answer, dns.RcodeNameError
	}
	for _, service := range d.services[name] {
		if qtype == dns.TypeSRV {
			service.Hdr = header(qtype)
			answer = append(answer, &service)
		}
	}
	for _, addr := range addrs {
		switch {
		case qtype == dns.TypeA && addr.Is4():
			answer = append(answer, &dns.A{Hdr: header(qtype), A: addr.AsSlice()})
		case qtype == dns.TypeAAAA && addr.Is6():
			answer = append(answer, &dns.AAAA{Hdr: header(qtype), AAAA: addr.AsSlice()})
		}
	}
	return answer, dns.RcodeSuccess
}
