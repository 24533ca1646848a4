package config

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/baton/baton/internal/secret"
)

// Settings is a checked configuration.
type Settings struct {
	Sentinels       []string
	MasterName      string
	Redis, Sentinel Login
	DNSServers      []string

	// Each port is a list of addresses, and empty if it is off.
	Listen, HealthListen, MetricsListen []string

	HoldTimeout, IdleTimeout, DrainTimeout time.Duration
	Fence                                  bool
	MaxConnections                         int
	LogLevel, LogFormat                    string
}

// Load reads the flags of AddFlags, and for those not given, the environment.
// Its error is an *Error.
func Load(flags *pflag.FlagSet, getenv func(string) string) (*Settings, error) {
	r := &reader{flags: flags, getenv: getenv}
	s := &Settings{
		Sentinels:      r.addresses("sentinel", 26379),
		MasterName:     r.word("master-name"),
		Redis:          r.login("", getenv("AUTH")),
		Sentinel:       r.login("sentinel-", getenv("SENTINELAUTH")),
		DNSServers:     r.dnsServers("dns-server"),
		Listen:         r.listen("listen"),
		HealthListen:   r.listen("health-listen"),
		MetricsListen:  r.listen("metrics-listen"),
		HoldTimeout:    r.duration("hold-timeout"),
		IdleTimeout:    r.duration("idle-timeout"),
		DrainTimeout:   r.duration("drain-timeout"),
		Fence:          r.enabled("fence"),
		MaxConnections: r.count("max-connections"),
		LogLevel:       r.oneOf("log-level", "debug", "info", "warn", "error"),
		LogFormat:      r.oneOf("log-format", "console", "json"),
	}
	r.checkTogether(s)
	return s, r.err
}

func (r *reader) checkTogether(s *Settings) {
	if len(s.Sentinels) == 0 {
		r.fail("sentinel", "no Sentinel is given", "write --sentinel host:26379,host:26379, or set BATON_SENTINEL")
	}
	if len(s.Listen) == 0 {
		r.fail("listen", "the master's port cannot be off", "write :6379, or host:port")
	}
	if s.HoldTimeout == 0 {
		r.fail("hold-timeout", "every failover would fail its clients", "give a duration above zero, such as 30s")
	}
	for _, listen := range s.Listen {
		if !strings.HasSuffix(listen, ":0") && slices.Contains(slices.Concat(s.HealthListen, s.MetricsListen), listen) {
			r.fail("listen", listen+" is also the address of --health-listen or --metrics-listen", "give each its own port")
		}
	}
}

// Secrets returns what follows files while baton runs.
func (s *Settings) Secrets() []secret.Watched {
	return []secret.Watched{s.Redis.Password, s.Sentinel.Password}
}
