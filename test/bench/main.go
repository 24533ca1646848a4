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

	"github.com/baton/baton/internal/testbed"
)

// section is one selectable part of the report.
type section struct {
	name    string
	measure func(b *bench) []row
}

// row is one quantity, with a sample a round for each proxy.
type row struct {
	title          string
	baton, haproxy []float64 // haproxy is nil where it has no such figure
}

// bench is the setting that every measurement shares.
type bench struct {
	t       testbed.TB
	rounds  int
	cluster *testbed.Cluster
	// The proxy under test has a core to itself. Redis and the load share another.
	proxyCPU, loadCPU []int
}

// proxy is baton or HAProxy, running.
type proxy struct {
	*testbed.Process
	addr string
}

func sections() []section {
	var all []section
	for _, l := range loads() {
		all = append(all, section{l.name, l.measure})
	}
	return append(all, section{"idle", measureIdle}, section{"splice", measureSplice})
}

func main() {
	var names []string
	for _, s := range sections() {
		names = append(names, s.name)
	}
	rounds := flag.Int("rounds", 5, "samples of each figure")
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
	b := &bench{t: t, rounds: rounds}
	b.proxyCPU, b.loadCPU = twoCores(t)
	// Sentinel shares its core with the load, and must not take that for an outage.
	b.cluster = testbed.StartCluster(t, testbed.ClusterOptions{Nodes: 1, DownAfter: time.Minute, CPUs: b.loadCPU})
	fmt.Printf("HAProxy %s, Redis %s. Proxy on core %d, Redis and load on core %d.\n",
		testbed.HAProxyVersion(t), b.redis().Info("redis_version"), b.proxyCPU[0], b.loadCPU[0])
	fmt.Printf("Median (lowest to highest) of %d interleaved rounds.\n", rounds)

	var rows []row
	for _, s := range chosen {
		t.Logf("measuring %s", s.name)
		rows = append(rows, s.measure(b)...)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\n\tbaton\tHAProxy\tratio")
	for _, r := range rows {
		ratio := "-"
		if r.haproxy != nil {
			ratio = fmt.Sprintf("%.2f", median(r.baton)/median(r.haproxy))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", r.title, summary(r.baton), summary(r.haproxy), ratio)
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

func (b *bench) startBaton() *testbed.Baton {
	options := b.cluster.BatonOptions()
	options.CPUs = b.proxyCPU
	baton := testbed.StartBaton(b.t, options)
	baton.WaitReady()
	return baton
}

// compare takes samples of a fresh baton and a fresh HAProxy in each round, one
// for each title. They take turns to go first, so that drift favours neither.
func (b *bench) compare(titles []string, sample func(proxy) []float64) []row {
	rows := make([]row, len(titles))
	turns := []func(){
		func() {
			baton := b.startBaton()
			defer baton.Kill()
			for i, value := range sample(proxy{baton.Process, baton.Addr}) {
				rows[i].baton = append(rows[i].baton, value)
			}
		},
		func() {
			haproxy := testbed.StartHAProxy(b.t, testbed.HAProxyOptions{Target: b.redis().Addr, CPUs: b.proxyCPU})
			defer haproxy.Kill()
			for i, value := range sample(proxy{haproxy.Process, haproxy.Addr}) {
				rows[i].haproxy = append(rows[i].haproxy, value)
			}
		},
	}
	for range b.rounds {
		for _, turn := range turns {
			turn()
		}
		slices.Reverse(turns)
	}
	for i, title := range titles {
		rows[i].title = title
	}
	return rows
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func summary(samples []float64) string {
	if samples == nil {
		return "-"
	}
	return fmt.Sprintf("%.2f (%.2f to %.2f)", median(samples), slices.Min(samples), slices.Max(samples))
}
