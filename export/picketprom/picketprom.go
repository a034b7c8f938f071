// Package picketprom shows a Guard in Prometheus: calls passed, blocked and
// failed, their latency, breakers, adaptive limits, rules and their sources.
//
// The Guard is read when Prometheus scrapes, so calls pay nothing for it. To
// register two Guards, tell them apart with [prometheus.WrapRegistererWith].
package picketprom

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picket/picket"
	"github.com/picket/picket/export/internal/series"
)

// Options are the settings of a collector. The zero value works.
type Options struct {
	// MaxResources is how many resources ever get a label of their own, apart
	// from those that a rule names, which always do. The others count under
	// [picket.Overflow]. Zero means 500, and a negative number none.
	MaxResources int
}

// NewCollector returns a collector of g's metrics, whose names begin with picket_.
func NewCollector(g *picket.Guard, opts Options) prometheus.Collector {
	c := &collector{reader: series.NewReader(g, opts.MaxResources), definitions: series.Definitions()}
	for _, d := range c.definitions {
		c.descs = append(c.descs, prometheus.NewDesc(name(d), d.Help, d.Labels, nil))
	}
	return c
}

// name follows OpenTelemetry's translation, so both exporters feed one dashboard.
func name(d series.Definition) string {
	name := strings.ReplaceAll(d.Name, ".", "_")
	switch d.Unit {
	case "s":
		name += "_seconds"
	case "1":
		name += "_ratio"
	}
	if d.Type == series.Counter {
		name += "_total"
	}
	return name
}

type collector struct {
	reader      *series.Reader
	definitions []series.Definition
	descs       []*prometheus.Desc
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		descs <- desc
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	for _, s := range c.reader.Read() {
		metric, err := c.convert(s)
		if err != nil {
			metric = prometheus.NewInvalidMetric(c.descs[s.Metric], err)
		}
		metrics <- metric
	}
}

func (c *collector) convert(s series.Series) (prometheus.Metric, error) {
	d, desc := c.definitions[s.Metric], c.descs[s.Metric]
	labels := s.Labels[:len(d.Labels)]
	switch d.Type {
	case series.Gauge:
		return prometheus.NewConstMetric(desc, prometheus.GaugeValue, s.Value, labels...)
	case series.Counter:
		return prometheus.NewConstMetric(desc, prometheus.CounterValue, s.Value, labels...)
	}
	bounds := series.Bounds()
	upTo := make(map[float64]uint64, len(bounds))
	var count uint64
	for i, bound := range bounds {
		count += s.Buckets[i]
		upTo[bound.Seconds()] = count
	}
	return prometheus.NewConstHistogram(desc, count+s.Buckets[len(bounds)], s.Value, upTo, labels...)
}
