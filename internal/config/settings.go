package config

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/baton/baton/internal/haproxycfg"
	"github.com/baton/baton/internal/secret"
)

// Settings is a checked configuration.
type Settings struct {
	Sentinels, Nodes []string
	AddressMap       map[string]string
	MasterName       string
	Redis, Sentinel  Access
	DNSServers       []string
	// Passthrough has clients' bytes go to Redis as they are, although baton's own checks use TLS.
	Passthrough bool

	Master, Replica Port
	// Each port is a list of addresses, and empty if it is off.
	HealthListen, MetricsListen []string

	HoldTimeout, IdleTimeout, DrainTimeout time.Duration
	Discover, Fence, Demote                bool
	MaxConnections                         int
	LogLevel, LogFormat                    string

	// HAProxy is the file that was read, from HAProxyPath. Without one it is empty.
	HAProxy     *haproxycfg.Config
	HAProxyPath string
	// Secrets follow their files while baton runs.
	Secrets  []secret.Watched
	Warnings []Warning
	// Summary is every setting in force, as flags, without secrets.
	Summary []string
}

// Access is how baton reaches the nodes, or the Sentinels.
type Access struct {
	Username string
	Password *secret.Password
	// TLS is nil for plain text.
	TLS func(host string) *tls.Config
}

// Port is a port for clients.
type Port struct {
	Listen []string
	// TLS is nil unless baton terminates it.
	TLS    *tls.Config
	Sticky bool
}

// Warning is a setting that works, and should not stay as it is.
type Warning struct{ Cause, Remedy string }

// Load reads the flags of AddFlags, for those not given the environment, and
// then haproxy.cfg. Its error is an *Error or a *haproxycfg.Error.
func Load(flags *pflag.FlagSet, getenv func(string) string) (*Settings, error) {
	r := &reader{flags: flags, getenv: getenv}
	file, err := r.loadHAProxy()
	if err != nil {
		return nil, err
	}
	file = cmp.Or(file, &haproxycfg.Config{})
	s := &Settings{
		Sentinels:      r.addresses("sentinel", 26379),
		Nodes:          r.nodes(file),
		AddressMap:     r.addressMap("address-map"),
		MasterName:     r.word("master-name"),
		Redis:          r.access("redis", "", "AUTH", &file.First(haproxycfg.Master).Backend),
		Sentinel:       r.access("sentinel", "sentinel-", "SENTINELAUTH", &file.Sentinels),
		DNSServers:     r.dnsServers("dns-server"),
		Passthrough:    r.enabled("tls-passthrough"),
		HealthListen:   r.listen("health-listen"),
		MetricsListen:  r.listen("metrics-listen"),
		HoldTimeout:    r.duration("hold-timeout"),
		IdleTimeout:    r.duration("idle-timeout"),
		DrainTimeout:   r.duration("drain-timeout"),
		Discover:       r.enabled("discover"),
		Fence:          r.enabled("fence"),
		Demote:         r.enabled("demote"),
		MaxConnections: r.count("max-connections"),
		LogLevel:       r.oneOf("log-level", "debug", "info", "warn", "error"),
		LogFormat:      r.oneOf("log-format", "console", "json"),
		HAProxy:        file,
		HAProxyPath:    r.filePath,
	}
	secure := r.serverTLS(terminated(file).MinVersion)
	s.Master, s.Replica = r.port("listen", secure, file.First(haproxycfg.Master)), r.port("replica-listen", secure, file.First(haproxycfg.Replicas))
	r.checkTogether(s)
	s.Secrets, s.Warnings, s.Summary = r.secrets, r.warnings, r.summary(s)
	return s, r.err
}

// HealthListen reads that one setting, for a command that only asks a running baton.
func HealthListen(flags *pflag.FlagSet, getenv func(string) string) ([]string, error) {
	r := &reader{flags: flags, getenv: getenv}
	if !r.given("health-listen") {
		if _, err := r.loadHAProxy(); err != nil {
			return nil, err
		}
	}
	addresses := r.listen("health-listen")
	if len(addresses) == 0 {
		r.fail("health-listen", "the port is off, so there is nothing to ask", "give the address of a running baton")
	}
	return addresses, r.err
}

// nodes adds the file's servers to --redis, since its ports are defined by them.
func (r *reader) nodes(file *haproxycfg.Config) []string {
	all := r.addresses("redis", 6379)
	for _, f := range file.Frontends {
		if f.Leads != haproxycfg.Sentinels {
			all = append(all, f.Backend.Addresses()...)
		}
	}
	all = distinct(all)
	if len(all) > maxAddresses {
		r.fail("redis", fmt.Sprintf("with the servers of haproxy.cfg there are %d nodes", len(all)), fmt.Sprintf("give at most %d", maxAddresses))
	}
	return all
}

// distinct keeps the order.
func distinct(items []string) []string {
	var all []string
	for _, item := range items {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

func (r *reader) port(flag string, secure *tls.Config, frontend *haproxycfg.Frontend) Port {
	if frontend.Name != "" && frontend.TLS.CertFile == "" && !r.given("tls-cert-file") {
		secure = nil // the file has TLS on its other frontend only
	}
	return Port{Listen: r.listen(flag), TLS: secure, Sticky: frontend.Backend.Balance == haproxycfg.BySource}
}

// access reads the user, password and TLS for one kind of peer. The password is the
// first of: the file flag, the BATON_ variable beside it, haproxy.cfg, and chartVariable.
func (r *reader) access(peer, prefix, chartVariable string, backend *haproxycfg.Backend) Access {
	fileFlag, passwordVariable := prefix+"password-file", variable(prefix+"password")
	text, path := r.getenv(passwordVariable), r.text(fileFlag)
	if text == "" && path == "" {
		text, path = backend.Login.PasswordSource(r.getenv)
	}
	a := Access{
		Username: r.word(prefix + "username"),
		Password: secret.FixedPassword(cmp.Or(text, r.getenv(chartVariable))),
		TLS:      r.clientTLS(peer, backend.TLS),
	}
	if path != "" {
		password, err := secret.LoadPassword(path)
		if err != nil {
			r.fail(fileFlag, err.Error(), "name a readable file that holds the password alone")
			return a
		}
		a.Password, r.secrets = password, append(r.secrets, password)
	}
	remedy := "set --" + fileFlag + " or " + passwordVariable
	switch {
	case len(a.Password.Candidates()) > 0:
	case a.Username != "":
		r.fail(prefix+"username", "the user has no password", remedy)
	case backend.Login.Wanted:
		r.warn("haproxy.cfg sends AUTH to "+peer+", but its variable or placeholder has no value here", remedy)
	}
	return a
}

func (r *reader) checkTogether(s *Settings) {
	if len(s.Sentinels)+len(s.Nodes) == 0 {
		r.fail("sentinel", "no Sentinel is given", "write --sentinel host:26379,host:26379, or set BATON_SENTINEL, or list the nodes with --redis, or name a haproxy.cfg with -f")
	}
	if len(s.Master.Listen) == 0 {
		r.fail("listen", "the master's port cannot be off", "write :6379, or host:port")
	}
	if s.HoldTimeout == 0 {
		r.fail("hold-timeout", "every failover would fail its clients", "give a duration above zero, such as 30s")
	}
	if s.Passthrough && (s.Redis.TLS == nil || s.Master.TLS != nil) {
		r.fail("tls-passthrough", "it needs Redis to speak TLS, and baton not to terminate it", "set --redis-tls, and leave out --tls-cert-file")
	}
	taken := slices.Concat(s.HealthListen, s.MetricsListen)
	for i, flag := range []string{"listen", "replica-listen"} {
		for _, address := range []Port{s.Master, s.Replica}[i].Listen {
			if !strings.HasSuffix(address, ":0") && slices.Contains(taken, address) {
				r.fail(flag, address+" is also the address of another port", "give each its own")
			}
			taken = append(taken, address)
		}
	}
}

func (r *reader) summary(s *Settings) []string {
	var lines []string
	for _, spec := range flagSpecs() {
		if spec.name == "haproxy-config" {
			for _, path := range r.paths(spec.name) {
				lines = append(lines, "--"+spec.name+"="+path)
			}
		} else if text := r.text(spec.name); text != "" && (text != "false" || spec.fallback != text) {
			lines = append(lines, "--"+spec.name+"="+text)
		}
	}
	if len(s.Nodes) > 0 {
		lines = append(lines, "nodes: "+strings.Join(slices.Sorted(slices.Values(s.Nodes)), ","))
	}
	set := func(a Access) bool { return len(a.Password.Candidates()) > 0 }
	return append(lines, fmt.Sprintf("password set: Redis %v, Sentinel %v", set(s.Redis), set(s.Sentinel)))
}
