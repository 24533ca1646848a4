// Chaos runs seeded faults against Redis, Sentinel and three proxies, under
// writers that keep a ledger, and checks what became of every write.
package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton/baton/test/testbed"
)

// maxParallel keeps a slip of the finger from starting thousands of processes: a cluster is nine.
const maxParallel = 32

type options struct {
	seed             uint64
	faults, parallel int
	proxy, only      string
	logs             string
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", uint64(rand.Uint32()), "fixes the faults, their targets and their lengths; the default is random")
	flag.IntVar(&o.faults, "faults", 200, "how many faults to run")
	flag.IntVar(&o.parallel, "parallel", 6, "how many independent clusters share the faults")
	flag.StringVar(&o.proxy, "proxy", "baton", "baton or haproxy")
	flag.StringVar(&o.only, "only", "", "run only the kinds of fault whose name contains this")
	flag.StringVar(&o.logs, "logs", "bin/chaos-logs", "the folder for every process's log")
	flag.Parse()
	if err := o.check(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(2)
	}
	testbed.Main(o.run)
}

func (o options) check(arguments []string) error {
	switch {
	case len(arguments) > 0:
		return fmt.Errorf("unexpected argument %q", arguments[0])
	case o.faults < 1:
		return fmt.Errorf("-faults is %d; it must be at least 1", o.faults)
	case o.parallel < 1 || o.parallel > maxParallel:
		return fmt.Errorf("-parallel is %d; it must be from 1 to %d", o.parallel, maxParallel)
	case o.proxy != "baton" && o.proxy != "haproxy":
		return fmt.Errorf("-proxy is %q; it must be baton or haproxy", o.proxy)
	case len(kindsNamed(o.only)) == 0:
		return fmt.Errorf("-only is %q, which is part of no fault's name", o.only)
	}
	return nil
}

func (o options) run(t testbed.TB) {
	began, clusters := time.Now(), min(o.parallel, o.faults)
	fmt.Printf("Seed %d: %d faults on %d clusters, each behind three of %s.\n", o.seed, o.faults, clusters, o.proxy)
	shares := make([][]fault, clusters)
	for i, f := range plan(o.seed, o.faults, kindsNamed(o.only)) {
		shares[i%clusters] = append(shares[i%clusters], f)
	}

	rounds := make([][]round, clusters)
	finished := make([]bool, clusters)
	var running sync.WaitGroup
	for i, share := range shares {
		running.Go(func() {
			t := clusterTB{TB: t, name: fmt.Sprint("cluster-", i)}
			r := startRig(t, o.proxy, o.seed+uint64(i))
			defer r.saveLogs(filepath.Join(o.logs, t.name))
			for _, f := range share {
				rounds[i] = append(rounds[i], r.play(f))
			}
			r.checkLeaks()
			finished[i] = true
		})
	}
	running.Wait()

	all := slices.Concat(rounds...)
	fmt.Printf("\n%s\nSeed %d, %v. The logs are in %s.\n", table(all), o.seed, time.Since(began).Round(time.Second), o.logs)
	failures := slices.Concat(broken(all), lostInPlanned(all))
	if slices.Contains(finished, false) {
		failures = append(failures, "a cluster stopped early or leaked: see above")
	}
	if len(failures) > 0 {
		t.Fatalf("FAILED\n%s", strings.Join(failures, "\n"))
	}
	fmt.Println("Passed: nothing doubled, misrouted, stale or leaked, and nothing lost in a planned failover.")
}

// clusterTB says which cluster a message is about. It also hides the Failed
// method, by which the testbed would print the logs that saveLogs keeps.
type clusterTB struct {
	testbed.TB
	name string
}

func (c clusterTB) Logf(format string, args ...any)   { c.TB.Logf(c.name+": "+format, args...) }
func (c clusterTB) Fatalf(format string, args ...any) { c.TB.Fatalf(c.name+": "+format, args...) }
