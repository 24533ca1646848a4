package main

import (
	"net"
	"strconv"

	"github.com/baton/baton/internal/testbed"
)

// load is one run of redis-benchmark: so many SETs, then as many GETs.
type load struct {
	name, title string
	clients     int
	pipeline    int
	valueSize   int
	requests    int // of each command; enough for a second or two
}

func loads() []load {
	return []load{
		{name: "small", title: "50 clients, 64 B", clients: 50, pipeline: 1, valueSize: 64, requests: 50_000},
		{name: "pipeline", title: "50 clients, 64 B, pipeline 16", clients: 50, pipeline: 16, valueSize: 64, requests: 480_000},
		{name: "1m", title: "8 clients, 1 MiB", clients: 8, pipeline: 1, valueSize: 1 << 20, requests: 1000},
	}
}

func (l load) measure(b *bench) []row {
	return b.compare([]string{"CPU µs a request: " + l.title}, func(p proxy) []float64 {
		l.apply(b, p, l.requests/10) // The first requests pay for page faults and pools.
		before := p.CPUTime()
		served := l.apply(b, p, l.requests)
		return []float64{float64((p.CPUTime() - before).Microseconds()) / float64(served)}
	})
}

// apply returns how many commands Redis ran, by its own count.
func (l load) apply(b *bench, p proxy, requests int) int {
	host, port, err := net.SplitHostPort(p.addr)
	if err != nil {
		b.t.Fatalf("%v", err)
	}
	before := b.commandsProcessed()
	client := testbed.Start(b.t, testbed.Command{
		Path: testbed.RedisProgram(b.t, "redis-benchmark"),
		Args: []string{
			"-h", host, "-p", port, "-t", "set,get", "--csv",
			"-c", strconv.Itoa(l.clients), "-P", strconv.Itoa(l.pipeline),
			"-d", strconv.Itoa(l.valueSize), "-n", strconv.Itoa(requests),
		},
		CPUs: b.loadCPU,
	})
	code := client.Wait()
	served := b.commandsProcessed() - before
	if code != 0 || served < 2*requests {
		b.t.Fatalf("redis-benchmark exited with code %d after %d of %d requests", code, served, 2*requests)
	}
	return served
}

func (b *bench) commandsProcessed() int {
	count, err := strconv.Atoi(b.redis().Info("total_commands_processed"))
	if err != nil {
		b.t.Fatalf("read Redis's count of commands: %v", err)
	}
	return count
}
