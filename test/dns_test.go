package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton/test/testbed"
)

func TestStartsWithoutDNSAndServesWhenItReturns(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]testbed.DNSMode{"dropping": testbed.DNSDrop, "SERVFAIL": testbed.DNSServFail, "NXDOMAIN": testbed.DNSNXDomain} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster, dns := testbed.StartCluster(t, testbed.ClusterOptions{Nodes: 1}), testbed.StartDNS(t)
			dns.SetMode(mode)
			b := startWith(t, "--sentinel", nameSentinels(cluster, dns), "--dns-server", dns.Addr())
			if code, _ := b.Get("/healthz"); code != 200 {
				t.Errorf("/healthz is %d", code)
			}
			waitUnready(t, b, `"sentinel-0.baton.test": DNS server `+dns.Addr())
			for i := range cluster.Sentinels {
				name := fmt.Sprintf("sentinel-%d.baton.test", i)
				until(t, name+" has been retried", func() bool { return b.Metric("baton_dns_retries_total", "name", name) >= 3 })
			}
			if rate := float64(dns.Queries()) / time.Since(b.Started).Seconds(); rate >= 100 {
				t.Errorf("%v queries a second", rate)
			}
			log := b.Log()
			contains(t, log, dns.Addr(), "remedy")
			if strings.Count(log, `"name":"sentinel-1.baton.test"`) != 1 {
				t.Errorf("want one line for each name:\n%s", log)
			}
			dns.SetMode(testbed.DNSAnswer)
			expect(t, b.Dial(), "PING", "PONG")
		})
	}
}

func TestAnnouncedNamesAreFollowedWithDNSDownAndOneNameDead(t *testing.T) {
	t.Parallel()
	cluster, dns := testbed.StartCluster(t, testbed.ClusterOptions{HostNames: true}), testbed.StartDNS(t)
	dns.SetNameMode("dead.baton.test", testbed.DNSDrop)
	b := ready(startWith(t, "--sentinel", "dead.baton.test,"+nameSentinels(cluster, dns), "--dns-server", dns.Addr()))
	c := client(t, b)
	waitMetric(t, b, 3, "baton_node_up")
	dns.SetMode(testbed.DNSServFail)
	waitMetric(t, b, 0, "baton_dns_up")
	master := cluster.Failover()
	waitMaster(t, b, master)
	expectOn(t, c, master)
}

func TestAChangedAddressIsFollowed(t *testing.T) {
	t.Parallel()
	options := single()
	options.HostNames = true
	cluster, dns := testbed.StartCluster(t, options), testbed.StartDNS(t)
	b := ready(startWith(t, "--sentinel", nameSentinels(cluster, dns), "--dns-server", dns.Addr()))
	c, node, sentinel := client(t, b), cluster.Nodes[0], cluster.Sentinels[0]

	service := testbed.FreeIP(t)
	toNode := testbed.StartRelayAt(t, fmt.Sprint(service, ":", node.Port), node.Addr)
	testbed.StartRelayAt(t, fmt.Sprint(service, ":", sentinel.Port), sentinel.Addr)
	dns.Set(node.Host, ip(service))
	dns.Set("sentinel-0.baton.test", ip(service))
	waitMetric(t, b, 1, "baton_sentinel_up", "address", fmt.Sprint(service, ":", sentinel.Port))
	waitMetric(t, b, 1, "baton_connections_moved_total")
	before := toNode.Stats().BytesUp
	c.Must("SET", "k", pattern(1<<20))
	if toNode.Stats().BytesUp-before < 1<<20 {
		t.Error("the client still uses the old address")
	}
}

func TestANameWithManyAddressesIsManySentinels(t *testing.T) {
	t.Parallel()
	cluster, dns := testbed.StartCluster(t, testbed.ClusterOptions{FixedPorts: true, Nodes: 1}), testbed.StartDNS(t)
	dns.Set("all.baton.test", ip(cluster.Sentinels[0].IP), ip(cluster.Sentinels[1].IP), ip(cluster.Sentinels[2].IP))
	waitMetric(t, startWith(t, "--sentinel=all.baton.test", "--dns-server", dns.Addr()), 3, "baton_sentinel_agrees")
}
