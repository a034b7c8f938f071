package picketotel_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/picket/picket"
	"github.com/picket/picket/export/picketotel"
)

func Example() {
	ctx := context.Background()
	g, err := picket.New(picket.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	// metric.NewPeriodicReader takes the same option after its exporter.
	reader := metric.NewManualReader(metric.WithProducer(picketotel.NewProducer(g, picketotel.Options{})))
	provider := metric.NewMeterProvider(metric.WithReader(reader))
	defer func() { _ = provider.Shutdown(ctx) }()

	_ = g.Do(ctx, "checkout", func(context.Context) error { return nil })

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		log.Fatal(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "picket.calls.passed" {
			point := m.Data.(metricdata.Sum[float64]).DataPoints[0]
			resource, _ := point.Attributes.Value("resource")
			fmt.Println(resource.AsString(), point.Value)
		}
	}
	// Output: checkout 1
}
