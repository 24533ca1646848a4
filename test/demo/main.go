// Demo writes through baton during a planned failover and shows what the clients saw.
package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/baton/baton/internal/testbed"
)

const (
	clients = 8
	// writesPerPhase must reach the master before the failover, and again after it.
	writesPerPhase = 1500
	// timeLimit ends the demo if the writes do not arrive.
	timeLimit = time.Minute
)

func main() { testbed.Main(run) }

func run(t testbed.TB) {
	fmt.Println("Starting three Redis nodes and three Sentinels on loopback, with Argo CD's replication settings.")
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{ArgoCD: true})
	baton := cluster.StartBaton("--log-format", "console")
	baton.WaitReady()
	fmt.Printf("baton listens on %s and leads to the master, %s.\n", baton.Addr, baton.Status().Master)

	fmt.Printf("%d clients append unique values through baton. They reconnect, but never retry a write.\n", clients)
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	var running sync.WaitGroup
	ledgers := make([]ledger, clients)
	for id := range ledgers {
		running.Go(func() { ledgers[id] = write(ctx, t, baton.Addr, id) })
	}
	waitForWrites(t, cluster.Master())

	fmt.Println("Sending SENTINEL FAILOVER.")
	master := cluster.Failover()
	fmt.Printf("Sentinel promoted %s.\n", master.Addr)
	waitForWrites(t, master)
	stop()
	running.Wait()

	fmt.Printf("\nbaton's log:\n")
	for line := range strings.Lines(baton.Log()) {
		fmt.Print("  ", line)
	}
	report(ledgers, master.Dial().Must("LRANGE", listKey, "0", "-1").Elems)
}

func waitForWrites(t testbed.TB, master *testbed.Server) {
	length := func() int64 {
		n, err := master.Client().LLen(context.Background(), listKey).Result()
		if err != nil {
			t.Fatalf("read %s: %v", master.Addr, err)
		}
		return n
	}
	before := length()
	testbed.Eventually(t, timeLimit, func() error {
		if arrived := length() - before; arrived < writesPerPhase {
			return fmt.Errorf("only %d of %d writes reached %s", arrived, writesPerPhase, master.Addr)
		}
		return nil
	})
}

func report(ledgers []ledger, stored []testbed.Reply) {
	copies := map[string]int{}
	for _, value := range stored {
		copies[value.Text]++
	}
	var acknowledged, lost, errors, reconnects int
	var longestPause time.Duration
	for _, l := range ledgers {
		acknowledged += len(l.acknowledged)
		errors += l.errors
		reconnects += l.reconnects
		longestPause = max(longestPause, l.longestPause)
		for _, value := range l.acknowledged {
			if copies[value] == 0 {
				lost++
			}
		}
	}
	fmt.Printf("\nWhat the clients saw:\n")
	fmt.Printf("  writes acknowledged     %d\n", acknowledged)
	fmt.Printf("  acknowledged but lost   %d\n", lost)
	fmt.Printf("  stored twice            %d\n", len(stored)-len(copies))
	fmt.Printf("  errors                  %d\n", errors)
	fmt.Printf("  reconnects              %d\n", reconnects)
	fmt.Printf("  longest pause           %.1f s\n", longestPause.Seconds())
}
