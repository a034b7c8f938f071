package pickethttp_test

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/picket/picket"
	"github.com/picket/picket/adapter/pickethttp"
)

func ExampleHandler() {
	g, err := picket.New(picket.Config{Rules: picket.Rules{
		Flow: []picket.FlowRule{{Resource: "GET /orders/{id}", Limit: 2, Per: time.Minute}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "an order") })
	handler := pickethttp.Handler(g, mux, pickethttp.Options{})

	for _, path := range []string{"/orders/1", "/orders/2", "/orders/3"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(path, w.Code)
	}
	// Output:
	// /orders/1 200
	// /orders/2 200
	// /orders/3 429
}

// chi runs middleware before it routes, so Route asks it for the pattern.
func ExampleMiddleware_chi() {
	g, err := picket.New(picket.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	router := chi.NewRouter()
	router.Use(pickethttp.Middleware(g, pickethttp.Options{
		Route: func(r *http.Request) string {
			return router.Find(chi.NewRouteContext(), r.Method, cmp.Or(r.URL.RawPath, r.URL.Path))
		},
	}))
	router.Get("/orders/{id}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "an order") })

	router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/orders/42", nil))
	fmt.Println(g.Resources()[0].Name)
	// Output: /orders/{id}
}

func ExampleTransport() {
	payments := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer payments.Close()

	g, err := picket.New(picket.Config{Rules: picket.Rules{
		Breakers: []picket.BreakerRule{{Resource: "payments", ErrorRatio: new(0.5), MinCalls: 1, OpenFor: time.Minute}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	client := &http.Client{Transport: pickethttp.Transport(g, nil, pickethttp.ClientOptions{
		Resource: func(*http.Request) string { return "payments" },
	})}

	for range 2 {
		resp, err := client.Get(payments.URL)
		if errors.Is(err, picket.ErrBlocked) {
			fmt.Println("not sent: the breaker is open")
			continue
		} else if err != nil {
			log.Fatal(err)
		}
		resp.Body.Close()
		fmt.Println(resp.Status)
	}
	// Output:
	// 500 Internal Server Error
	// not sent: the breaker is open
}
