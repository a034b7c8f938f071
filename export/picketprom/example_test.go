package picketprom_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/picket/picket"
	"github.com/picket/picket/export/picketprom"
)

func Example() {
	g, err := picket.New(picket.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(picketprom.NewCollector(g, picketprom.Options{}))
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	_ = g.Do(context.Background(), "checkout", func(context.Context) error { return nil })

	page := httptest.NewRecorder()
	metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "picket_calls_passed_total") {
			fmt.Print(line)
		}
	}
	// Output: picket_calls_passed_total{resource="checkout"} 1
}
