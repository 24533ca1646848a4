// Package check looks once at everything that baton depends on, and says what is wrong with it.
package check

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton/baton/internal/diagnose"
	"github.com/baton/baton/internal/resolve"
	"github.com/baton/baton/sentinel"
)

const (
	// settleTime is how long a complete picture without a master may take to get one.
	settleTime = 1500 * time.Millisecond
	// timeLimit is above a search through DNS, a Sentinel and a node that are each as slow as baton allows.
	timeLimit = 20 * time.Second
)

// The results of a step. Only Fail makes the whole unhealthy.
const (
	OK   = "ok"
	Warn = diagnose.Warn
	Fail = diagnose.Fail
)

// Step is one thing that was looked at.
type Step struct {
	// Kind is setting, dns, sentinel, agreement, quorum, node, master or fence.
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	Result  string `json:"result"`
	Detail  string `json:"detail"`
	Remedy  string `json:"remedy"`
}

// Report is the output of `baton check --json`.
type Report struct {
	Healthy bool   `json:"healthy"`
	Master  string `json:"master"`
	Steps   []Step `json:"steps"`
}

// Run never fences and never writes. earlier are steps to list first.
func Run(ctx context.Context, config sentinel.Config, earlier []Step) (*Report, error) {
	config.Fence, config.CheckFence, config.CheckQuorum = false, config.Fence, true
	snapshot, err := observe(ctx, config)
	if err != nil {
		return nil, err
	}
	r := &Report{Steps: slices.Concat(earlier, lookUp(ctx, config.DNSServers, snapshot.Names), steps(snapshot, config.CheckFence))}
	r.Healthy = !slices.ContainsFunc(r.Steps, failed)
	if snapshot.State == sentinel.Serving {
		r.Master = snapshot.Master.Name
	}
	return r, nil
}

// observe runs the same watcher as the proxy does, until it has asked everyone.
func observe(ctx context.Context, config sentinel.Config) (*sentinel.Snapshot, error) {
	ctx, done := context.WithTimeout(ctx, timeLimit)
	defer done()
	var seen *sentinel.Snapshot
	var completeAt time.Time
	config.Publish = func(s *sentinel.Snapshot) {
		if ctx.Err() != nil {
			return // the probes are being stopped, which is no fault of their peers
		}
		seen = s
		if !s.AllTried || completeAt.IsZero() {
			completeAt = time.Now()
		}
		listening := !slices.ContainsFunc(s.Sentinels, func(v sentinel.Sentinel) bool { return v.Up && !v.Subscribed })
		if s.AllTried && (s.State == sentinel.Serving && listening || time.Since(completeAt) > settleTime) {
			done()
		}
	}
	watcher, err := sentinel.New(config)
	if err != nil {
		return nil, err
	}
	seen = watcher.Snapshot()
	watcher.Run(ctx)
	return seen, nil
}

// lookUp asks each DNS server alone for each name, since a dead one hides behind a live one.
func lookUp(ctx context.Context, configured []string, names []sentinel.Name) []Step {
	ctx, done := context.WithTimeout(ctx, timeLimit)
	defer done()
	servers := resolve.New(resolve.System(configured)).Servers()
	if len(servers) == 0 {
		servers = []string{""}
	}
	steps := make([]Step, len(names)*len(servers))
	var asking sync.WaitGroup
	for i := range steps {
		name, server := names[i/len(servers)], servers[i%len(servers)]
		asking.Go(func() {
			alone := slices.DeleteFunc([]string{server}, func(s string) bool { return s == "" })
			addrs, err := resolve.New(resolve.System(alone)).Lookup(ctx, name.Name)
			switch {
			case err == nil:
				steps[i] = Step{diagnose.DNS, name.Name, OK, fmt.Sprintf("%v from the hosts file or DNS server %s", addrs, server), ""}
			case name.Error == "":
				steps[i] = Step{diagnose.DNS, name.Name, Warn, err.Error(), resolve.Remedy(err)}
			case strings.HasPrefix(name.Remedy, resolve.Remedy(err)):
				steps[i] = Step{diagnose.DNS, name.Name, Fail, err.Error(), name.Remedy}
			default:
				steps[i] = Step{diagnose.DNS, name.Name, Fail, err.Error(), resolve.Remedy(err)}
			}
		})
	}
	asking.Wait()
	return steps
}

// Print writes the report for a person.
func (r *Report) Print(w io.Writer) {
	for _, s := range r.Steps {
		text := s.Detail
		if name, _, _ := strings.Cut(s.Subject, " "); s.Result == OK || !strings.Contains(text, name) {
			text = s.Subject + ": " + text
		}
		fmt.Fprintf(w, "%-4s  %-9s  %s\n", s.Result, s.Kind, Printable(text))
		if s.Remedy != "" {
			fmt.Fprintf(w, "%17sremedy: %s\n", "", s.Remedy)
		}
	}
	if r.Healthy {
		fmt.Fprintln(w, "healthy")
	}
}
