package pickethttp_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/picket/picket"
	"github.com/picket/picket/adapter/pickethttp"
)

func guarded(tb testing.TB, mux *http.ServeMux, resource string) http.Handler {
	return pickethttp.Handler(newGuard(tb, picket.Rules{
		Flow:     []picket.FlowRule{{Resource: resource, Limit: 1e9}},
		Breakers: []picket.BreakerRule{{Resource: resource, ErrorRatio: new(0.5)}},
	}), mux, pickethttp.Options{})
}

func TestAllocationsPerRequest(t *testing.T) {
	mux := newMux("GET /orders")
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/orders", nil)
	count := func(h http.Handler) float64 { return testing.AllocsPerRun(1000, func() { h.ServeHTTP(w, r) }) }
	// The recorder with the request's copy, and the entry's context.
	if added := count(guarded(t, mux, "GET /orders")) - count(mux); added > 2 {
		t.Errorf("the middleware adds %v allocations, want at most 2", added)
	}
}

func BenchmarkHandler(b *testing.B) {
	mux := newMux("GET /orders/{id}")
	run := func(name string, h http.Handler) {
		b.Run(name, func(b *testing.B) {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/orders/42", nil)
			b.ReportAllocs()
			for b.Loop() {
				h.ServeHTTP(w, r)
			}
		})
	}
	run("bare", mux)
	run("guarded", guarded(b, mux, "GET /orders/{id}"))
	run("javaName", guarded(b, mux, "/orders/{id}"))
}
