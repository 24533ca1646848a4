package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton/baton/test/testbed"
)

// statusPeriod is far below the seconds for which a deposed master stays reachable as one.
const statusPeriod = 100 * time.Millisecond

// proxy is a baton or an HAProxy.
type proxy struct {
	number  int
	addr    string
	process *testbed.Process
	restart func()

	// The rest is for a baton only.
	baton    *testbed.Baton
	baseline usage
	mu       sync.Mutex
	reigns   []reign
}

func startBaton(t testbed.TB, cluster *testbed.Cluster, dns *testbed.DNS) *proxy {
	for name, ip := range cluster.Names() {
		dns.Set(name, netip.MustParseAddr(ip))
	}
	var sentinels []string
	for i, s := range cluster.Sentinels {
		name := fmt.Sprintf("sentinel-%d.baton.test", i)
		dns.Set(name, netip.MustParseAddr(s.IP))
		sentinels = append(sentinels, fmt.Sprint(name, ":", s.Port))
	}
	b := testbed.StartBaton(t, testbed.BatonOptions{
		Args: []string{"--sentinel", strings.Join(sentinels, ","), "--master-name", cluster.Group, "--dns-server", dns.Addr()},
		Env:  []string{"BATON_PASSWORD=" + password},
	})
	b.WaitReady()
	return &proxy{addr: b.Addr, process: b.Process, restart: b.Restart, baton: b}
}

func startHAProxy(cluster *testbed.Cluster) *proxy {
	h := cluster.StartHAProxy()
	return &proxy{addr: h.Addr, process: h.Process, restart: h.Restart}
}

// watch records whom /status names as the master. It bears a restart, which
// the testbed's Status does not.
func (p *proxy) watch(ctx context.Context) {
	client := &http.Client{Transport: &http.Transport{}, Timeout: patience}
	defer client.CloseIdleConnections()
	for ctx.Err() == nil {
		asked := time.Now()
		if master := askMaster(client, p.baton.HealthAddr); master != "" {
			p.saw(master, asked, time.Now())
		}
		time.Sleep(statusPeriod)
	}
}

func askMaster(client *http.Client, addr string) string {
	response, err := client.Get("http://" + addr + "/status")
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	var status testbed.Status
	if json.NewDecoder(response.Body).Decode(&status) != nil {
		return ""
	}
	return status.Master
}

func (p *proxy) saw(master string, asked, answered time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.reigns) == 0 || p.reigns[len(p.reigns)-1].master != master {
		p.reigns = append(p.reigns, reign{master: master, firstAnswer: answered})
	}
	p.reigns[len(p.reigns)-1].lastAsked = asked
}

func (p *proxy) history() []reign {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.reigns)
}

// named reports whether /status, asked after since, last named the node.
func (p *proxy) named(node *testbed.Server, since time.Time) bool {
	reigns := p.history()
	last := len(reigns) - 1
	return last >= 0 && reigns[last].master == node.AnnouncedAddr() && reigns[last].lastAsked.After(since)
}

// inTouch returns an error until baton hears every node and Sentinel.
func (p *proxy) inTouch() error {
	for _, name := range []string{"baton_node_up", "baton_sentinel_up", "baton_sentinel_subscribed"} {
		if n, _ := p.baton.LookupMetric(name); n != 3 {
			return fmt.Errorf("%s of proxy %d adds up to %v", name, p.number, n)
		}
	}
	return nil
}

// usage is what a leak would raise.
type usage struct{ connections, goroutines, descriptors int }

func (p *proxy) usage() usage {
	return usage{
		descriptors: p.process.Descriptors(),
		connections: int(p.baton.Metric("baton_connections")),
		goroutines:  int(p.baton.Metric("go_goroutines")),
	}
}

// measureBaselines takes the upper quartile of two seconds. Goroutines and sockets
// come and go with each poll and lookup, so one sample may be too low ever to
// recur, and the highest would leave room for a leak.
func measureBaselines(batons []*proxy) {
	const samples = 20
	goroutines, descriptors := make([][]int, len(batons)), make([][]int, len(batons))
	for range samples {
		time.Sleep(2 * time.Second / samples)
		for i, p := range batons {
			now := p.usage()
			goroutines[i], descriptors[i] = append(goroutines[i], now.goroutines), append(descriptors[i], now.descriptors)
		}
	}
	for i, p := range batons {
		slices.Sort(goroutines[i])
		slices.Sort(descriptors[i])
		p.baseline = usage{goroutines: goroutines[i][samples*3/4], descriptors: descriptors[i][samples*3/4]}
	}
}

func (u usage) within(limit usage) bool {
	return u.connections <= limit.connections && u.goroutines <= limit.goroutines && u.descriptors <= limit.descriptors
}
