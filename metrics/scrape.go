package metrics

import "github.com/prometheus/client_golang/prometheus"

// scrape sends the samples of one collection, under one prefix and set of labels.
type scrape struct {
	out           chan<- prometheus.Metric
	prefix        string
	names, values []string
}

// with returns a scrape whose samples have one more label.
func (s scrape) with(name, value string) scrape {
	// The capacities are capped so that two scrapes never share an appended label.
	s.names = append(s.names[:len(s.names):len(s.names)], name)
	s.values = append(s.values[:len(s.values):len(s.values)], value)
	return s
}

func (s scrape) send(kind prometheus.ValueType, name, help string, value float64) {
	desc := prometheus.NewDesc(s.prefix+name, help, s.names, nil)
	metric, err := prometheus.NewConstMetric(desc, kind, value, s.values...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}

func (s scrape) gauge(name, help string, value float64) {
	s.send(prometheus.GaugeValue, name, help, value)
}

func (s scrape) counter(name, help string, value uint64) {
	s.send(prometheus.CounterValue, name, help, float64(value))
}

func (s scrape) flag(name, help string, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}
