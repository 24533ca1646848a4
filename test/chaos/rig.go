package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/baton/baton/test/testbed"
)

const (
	password = "chaos-password"
	// patience is twice baton's hold timeout, and only matters when something is broken.
	patience = time.Minute
)

// rig is one cluster with its proxies and writers.
type rig struct {
	t       testbed.TB
	cluster *testbed.Cluster
	dns     *testbed.DNS
	proxies []*proxy
	batons  []*proxy
	writers []*writer
	// stop ends the writers and the watching of /status.
	stop func()

	ledger ledger
	ran    map[string][]string
	// logRead is how much of each node's log is in ran.
	logRead map[*testbed.Server]int
}

func startRig(t testbed.TB, proxyName string, seed uint64) *rig {
	r := &rig{t: t, dns: testbed.StartDNS(t), ran: map[string][]string{}, logRead: map[*testbed.Server]int{}}
	r.cluster = testbed.StartCluster(t, testbed.ClusterOptions{
		ArgoCD: true, Password: password, Relays: true, HostNames: true, DownAfter: downAfter,
		// Each split vote costs twice this, and a loaded machine has many.
		FailoverTimeout: 5 * time.Second,
	})
	r.hastenSentinels()
	for number := range 3 {
		var p *proxy
		if proxyName == "haproxy" {
			p = startHAProxy(r.cluster)
		} else {
			p = startBaton(t, r.cluster, r.dns)
			r.batons = append(r.batons, p)
		}
		p.number = number
		r.proxies = append(r.proxies, p)
	}
	for _, p := range r.batons {
		testbed.Eventually(t, patience, p.inTouch)
	}
	if len(r.batons) > 0 {
		measureBaselines(r.batons)
	}
	r.startTraffic(seed)
	r.settle()
	// HAProxy starts with every node up, and its first errors are no fault's doing.
	r.ledger.writes = r.take().writes
	return r
}

func (r *rig) startTraffic(seed uint64) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	r.stop = func() {
		cancel()
		running.Wait()
	}
	r.t.Cleanup(r.stop)
	for _, p := range r.batons {
		running.Go(func() { p.watch(ctx) })
	}
	for i, s := range styles() {
		w := &writer{style: s, name: fmt.Sprint("w", i), proxy: r.proxies[i%len(r.proxies)], random: rand.New(rand.NewPCG(seed, uint64(i)))}
		r.writers = append(r.writers, w)
		running.Go(func() { w.run(ctx, r.t) })
	}
}

// hastenSentinels shortens the waits between faults. The steps of a failover keep
// their pace, but a deposed master is demoted after four hellos: 4 s, not 8.
// A Sentinel forgets this when it restarts.
func (r *rig) hastenSentinels() {
	for _, s := range r.cluster.Sentinels {
		conn := s.Dial()
		conn.Must("SENTINEL", "DEBUG", "info-period", "1000", "publish-period", "1000", "tilt-period", "3000")
		conn.Close()
	}
}

// play runs one fault and audits the ledger once all has settled.
func (r *rig) play(f fault) round {
	began := time.Now()
	f.inject(r, f)
	r.hastenSentinels()
	r.settle()

	// Writes go on during the audit. Those that end after this are the next round's.
	seen := r.take()
	result := round{fault: f, errors: seen.errors, closed: seen.closed, found: r.ledger.audit(seen.writes, r.gather())}
	for _, w := range seen.writes {
		if w.outcome == acknowledged {
			result.acknowledged++
		}
	}
	r.t.Logf("%s fault %d (%s): settled in %.1f s, %d lost, %d errors, %d closed",
		clock(began), f.number, f.name, time.Since(began).Seconds(), len(result.found[lost]), result.errors, result.closed)
	return result
}

func (r *rig) take() entries {
	var all entries
	for _, w := range r.writers {
		all.add(w.take())
	}
	return all
}

func (r *rig) settle() {
	r.cluster.WaitSettled()
	for _, p := range r.batons {
		testbed.Eventually(r.t, patience, p.inTouch)
	}
	r.waitServed()
}

// waitServed waits until each writer has had a fresh write acknowledged.
func (r *rig) waitServed() {
	since := time.Now()
	testbed.Eventually(r.t, patience, func() error {
		for _, w := range r.writers {
			if !w.servedSince(since) {
				return fmt.Errorf("writer %s is not served by proxy %d", w.name, w.proxy.number)
			}
		}
		return nil
	})
}

// gather reads the master, and reads again if a loaded machine has failed it over meanwhile.
func (r *rig) gather() evidence {
	var e evidence
	since := time.Now()
	testbed.Eventually(r.t, patience, func() (err error) {
		master := r.cluster.Master()
		for _, p := range r.batons {
			if !p.named(master, since) {
				return fmt.Errorf("proxy %d does not name the master, %s", p.number, master.AnnouncedAddr())
			}
		}
		e.stored, err = readLists(master)
		if err == nil && r.cluster.Master() != master {
			return fmt.Errorf("%s was deposed while it was read", master.AnnouncedAddr())
		}
		return err
	})
	for _, p := range r.proxies {
		e.reigns = append(e.reigns, p.history())
	}
	r.readLogs()
	e.ran = r.ran
	return e
}

func readLists(node *testbed.Server) (map[string][]int, error) {
	ctx := context.Background()
	databases := map[int]bool{}
	for _, s := range styles() {
		databases[s.database] = true
	}
	stored := map[string][]int{}
	conn := node.Client().Conn()
	defer conn.Close()
	// The connection returns to a pool whose users expect database 0.
	defer conn.Select(ctx, 0)
	for database := range databases {
		if err := conn.Select(ctx, database).Err(); err != nil {
			return nil, err
		}
		ids, err := conn.LRange(ctx, listKey, 0, -1).Result()
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			stored[id] = append(stored[id], database)
		}
	}
	return stored, nil
}

func (r *rig) readLogs() {
	for _, node := range r.cluster.Nodes {
		for line := range strings.Lines(node.Log()[r.logRead[node]:]) {
			text, whole := strings.CutSuffix(line, "\n")
			if !whole {
				break
			}
			r.logRead[node] += len(line)
			if _, id, found := strings.Cut(text, ranMark); found {
				// Cloned, or each key would keep a whole copy of the log alive.
				r.ran[strings.Clone(id)] = append(r.ran[id], node.AnnouncedAddr())
			}
		}
	}
}

// checkLeaks ends the traffic and waits for each baton to be as it was before any.
func (r *rig) checkLeaks() {
	r.stop()
	for _, p := range r.batons {
		var now usage
		testbed.Eventually(r.t, patience, func() error {
			now = p.usage()
			if !now.within(p.baseline) {
				return fmt.Errorf("proxy %d leaks: it began with %+v and ends with %+v", p.number, p.baseline, now)
			}
			return nil
		})
		r.t.Logf("proxy %d began with %+v and ends with %+v", p.number, p.baseline, now)
	}
}

func (r *rig) saveLogs(dir string) {
	r.must(os.MkdirAll(dir, 0o750))
	save := func(name string, number int, p *testbed.Process) {
		r.must(os.WriteFile(filepath.Join(dir, fmt.Sprint(name, "-", number, ".log")), []byte(p.Log()), 0o600))
	}
	for i, p := range r.proxies {
		save("proxy", i, p.process)
		save("redis", i, r.cluster.Nodes[i].Process)
		save("sentinel", i, r.cluster.Sentinels[i].Process)
	}
}

func (r *rig) must(err error) {
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}
