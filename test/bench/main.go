// Bench measures what baton costs beside HAProxy, in one run on one machine.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baton/baton/test/testbed"
)

// section is one selectable part of the report.
type section struct {
	name    string
	measure func(b *bench) []row
	// slow says that a round takes seconds.
	slow bool
}

type contender int

const (
	baton contender = iota
	haproxy
	haproxySplicing
	direct
	contenders
)

// row is one quantity, with a sample a round for each contender.
type row struct {
	title   string
	samples [contenders][]float64 // nil where a contender has no such figure
}

// bench is the setting that every measurement shares.
type bench struct {
	t       testbed.TB
	rounds  int
	cluster *testbed.Cluster
	// The proxy under test has a core to itself. Redis and the load share another.
	proxyCPU, loadCPU []int
}

// proxy is a contender, running. A direct connection has no Process.
type proxy struct {
	*testbed.Process
	addr string
}

func sections() []section {
	var all []section
	for _, l := range loads() {
		all = append(all, section{l.name, l.measure, false})
	}
	return append(all, section{"idle", measureIdle, true}, section{"splice", measureSplice, true},
		section{"scale", measureScale, true}, section{"dns", measureDNS, true}, section{"failover", measureFailovers, true})
}

func main() {
	var names []string
	for _, s := range sections() {
		names = append(names, s.name)
	}
	rounds := flag.Int("rounds", 21, "samples of each figure under load; a quarter as many of the others")
	list := flag.String("loads", strings.Join(names, ","), "what to measure, separated by commas")
	flag.Parse()

	if *rounds < 1 || flag.NArg() > 0 {
		usageError("-rounds must be at least 1, and there are no arguments but flags")
	}
	var chosen []section
	for name := range strings.SplitSeq(*list, ",") {
		i := slices.Index(names, strings.ToLower(strings.TrimSpace(name)))
		if i < 0 {
			usageError(fmt.Sprintf("unknown load %q; choose from %s", name, strings.Join(names, ", ")))
		}
		chosen = append(chosen, sections()[i])
	}
	testbed.Main(func(t testbed.TB) { run(t, *rounds, chosen) })
}

func usageError(message string) {
	fmt.Fprintln(os.Stderr, "bench:", message)
	os.Exit(2)
}

func run(t testbed.TB, rounds int, chosen []section) {
	b := &bench{t: t}
	b.proxyCPU, b.loadCPU = twoCores(t)
	// Sentinel shares its core with the load, and must not take that for an outage.
	b.cluster = testbed.StartCluster(t, testbed.ClusterOptions{Nodes: 1, DownAfter: time.Minute, CPUs: b.loadCPU})
	fmt.Printf("HAProxy %s, Redis %s. Proxy on core %d, Redis and load on core %d.\n",
		testbed.HAProxyVersion(t), b.redis().Info("redis_version"), b.proxyCPU[0], b.loadCPU[0])
	fmt.Println("Median (lowest to highest) of interleaved rounds. A ratio is the median of the rounds' ratios.")

	var rows []row
	for _, s := range chosen {
		if b.rounds = rounds; s.slow {
			b.rounds = max(rounds/4, 1)
		}
		t.Logf("measuring %s in %d rounds", s.name, b.rounds)
		rows = append(rows, s.measure(b)...)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\n\tbaton\tHAProxy\tratio\twith splice-auto\tratio\tdirect")
	for _, r := range rows {
		of := r.samples
		if of[baton] == nil {
			continue
		}
		fmt.Fprintln(table, strings.Join([]string{
			r.title, summary(of[baton]), summary(of[haproxy]), ratio(of[baton], of[haproxy]),
			summary(of[haproxySplicing]), ratio(of[baton], of[haproxySplicing]), summary(of[direct]),
		}, "\t"))
	}
	table.Flush()
}

func twoCores(t testbed.TB) (first, second []int) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatalf("list the cores: %v", err)
	}
	if allowed.Count() < 2 {
		t.Fatalf("the benchmark needs two cores: one for the proxy, one for Redis and the load")
	}
	var cores []int
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	// The two furthest apart, since neighbours may be threads of one core.
	return cores[:1], cores[len(cores)-1:]
}

func (b *bench) redis() *testbed.Server { return b.cluster.Nodes[0] }

func (b *bench) startBaton(args ...string) *testbed.Baton {
	options := b.cluster.BatonOptions(args...)
	options.CPUs = b.proxyCPU
	started := testbed.StartBaton(b.t, options)
	started.WaitReady()
	return started
}

// start terminates TLS if it is given a certificate.
func (b *bench) start(who contender, certificate string) proxy {
	options := testbed.HAProxyOptions{Target: b.redis().Addr, CPUs: b.proxyCPU}
	switch who {
	case direct:
		return proxy{addr: b.redis().Addr}
	case baton:
		started := b.startBaton("--tls-cert-file", certificate)
		return proxy{started.Process, started.Addr}
	case haproxySplicing:
		options.Backend = []string{"option splice-auto"}
	}
	if certificate != "" {
		options.Bind = "ssl crt " + certificate
	}
	started := testbed.StartHAProxy(b.t, options)
	return proxy{started.Process, started.Addr}
}

// compare takes samples of a fresh process of each contender in each round, one
// for each title. The order is reversed each round, so that drift favours none.
func (b *bench) compare(order []contender, certificate string, titles []string, sample func(proxy) []float64) []row {
	rows := newRows(titles...)
	for range b.rounds {
		for _, who := range order {
			p := b.start(who, certificate)
			record(rows, who, sample(p)...)
			if p.Process != nil {
				p.Kill()
			}
		}
		slices.Reverse(order)
	}
	return rows
}

func newRows(titles ...string) []row {
	rows := make([]row, len(titles))
	for i, title := range titles {
		rows[i].title = title
	}
	return rows
}

// record adds a sample to each of the first rows.
func record(rows []row, who contender, values ...float64) {
	for i, value := range values {
		rows[i].samples[who] = append(rows[i].samples[who], value)
	}
}

// ratio is the median of each round's, since a shared machine drifts more between rounds than within one.
func ratio(ours, theirs []float64) string {
	if theirs == nil || slices.Min(theirs) <= 0 {
		return "-"
	}
	ratios := make([]float64, len(ours))
	for i := range ratios {
		ratios[i] = ours[i] / theirs[i]
	}
	return fmt.Sprintf("%.2f", median(ratios))
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func summary(samples []float64) string {
	if samples == nil {
		return "-"
	}
	format := "%.3g (%.3g to %.3g)"
	if slices.Max(samples) >= 999 {
		format = "%.0f (%.0f to %.0f)"
	}
	return fmt.Sprintf(format, median(samples), slices.Min(samples), slices.Max(samples))
}
