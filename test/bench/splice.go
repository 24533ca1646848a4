package main

import (
	"strings"

	"github.com/baton/baton/internal/testbed"
)

const (
	splicedValueSize = 8 << 20
	splicedValues    = 10
)

func measureSplice(b *bench) []row {
	requests, replies := row{title: "% spliced: 8 MiB requests"}, row{title: "% spliced: 8 MiB replies"}
	value := strings.Repeat("v", splicedValueSize)
	for range b.rounds {
		baton := b.startBaton()
		conn := baton.Dial()
		for range splicedValues {
			conn.Must("SET", "large", value)
			if conn.Must("GET", "large").Text != value {
				b.t.Fatalf("a large value came back changed")
			}
		}
		requests.baton = append(requests.baton, percentSpliced(baton, "request"))
		replies.baton = append(replies.baton, percentSpliced(baton, "reply"))
		baton.Kill()
	}
	return []row{requests, replies}
}

func percentSpliced(baton *testbed.Baton, direction string) float64 {
	spliced := baton.Metric("baton_bytes_total", "direction", direction, "path", "spliced")
	return 100 * spliced / baton.Metric("baton_bytes_total", "direction", direction)
}
