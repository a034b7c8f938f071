package pickethttp_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picket/picket"
	"github.com/picket/picket/adapter/pickethttp"
)

const day = 24 * time.Hour

func newGuard(t testing.TB, rules picket.Rules) *picket.Guard {
	t.Helper()
	g, err := picket.New(picket.Config{Rules: rules})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.Close() })
	return g
}

func newServer(t *testing.T, h http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(h)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func newMux(patterns ...string) *http.ServeMux {
	mux := http.NewServeMux()
	for _, pattern := range patterns {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) })
	}
	return mux
}

// send serves "METHOD target", with headers given as name and value in turn.
func send(h http.Handler, request string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, target, nil)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func expect(t *testing.T, h http.Handler, status int, request string, headers ...string) {
	t.Helper()
	if w := send(h, request, headers...); w.Code != status {
		t.Errorf("%s %q: status %d (%q), want %d", request, headers, w.Code, w.Body, status)
	}
}

func stats(g *picket.Guard, resource string) picket.Stats {
	s, _ := g.Stats(picket.Node{Resource: resource})
	return s
}

func wantResources(t *testing.T, g *picket.Guard, want ...string) {
	t.Helper()
	var got []string
	for _, r := range g.Resources() {
		if total := r.Stats.Total; total.Passed+total.Blocked > 0 {
			got = append(got, r.Name)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("resources = %q, want %q", got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func TestResourcesArePatternsNeverPaths(t *testing.T) {
	g := newGuard(t, picket.Rules{})
	h := pickethttp.Handler(g, newMux("GET /orders/{id}", "/users/{name}/"), pickethttp.Options{})
	for i := range 2000 {
		for _, request := range []string{"GET /orders/%d", "GET //orders/%d", "PUT /orders/%d", "GET /%d", "M%d /users/a/", "CONNECT /users/%d"} {
			send(h, fmt.Sprintf(request, i))
		}
	}
	wantResources(t, g, pickethttp.Unmatched, "/users/{name}/", "GET /orders/{id}")
	if r, _ := g.Resource("GET /orders/{id}"); r.Kind != picket.KindWeb || !r.Inbound {
		t.Errorf("kind %q, inbound %v; want an inbound web resource", r.Kind, r.Inbound)
	}
}

func TestWaysToFindTheRoute(t *testing.T) {
	g := newGuard(t, picket.Rules{})
	inner := newMux("GET /behind/{id}")
	expect(t, pickethttp.Handler(g, http.AllowQuerySemicolons(inner), pickethttp.Options{Mux: inner}), 200, "GET /behind/1")

	outer := http.NewServeMux()
	outer.Handle("GET /single/{id}", pickethttp.Handler(g, http.NotFoundHandler(), pickethttp.Options{}))
	outer.Handle("/api/", pickethttp.Handler(g, newMux("GET /api/nested"), pickethttp.Options{}))
	send(outer, "GET /single/1")
	send(outer, "GET /api/nested")
	wantResources(t, g, "GET /api/nested", "GET /behind/{id}", "GET /single/{id}")
}

func TestRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, picket.Rules{
			Flow:      []picket.FlowRule{{Resource: "GET /flow", Limit: 1}},
			Authority: []picket.AuthorityRule{{Resource: "GET /admin", Allow: []string{"ops"}}},
			HotKeys:   []picket.HotKeyRule{{Resource: "GET /users/{name}/{file...}", Limit: 1, Per: time.Minute}},
		})
		h := pickethttp.Handler(g, newMux("GET /flow", "GET /admin", "GET /users/{name}/{file...}"), pickethttp.Options{
			Origin: func(r *http.Request) string { return r.Header.Get("X-App") },
			Key:    func(r *http.Request) string { return r.PathValue("name") + r.PathValue("file") },
		})
		expect(t, h, 200, "GET /flow")
		if w := send(h, "GET /flow"); w.Code != 429 || w.Header().Get("Retry-After") != "1" {
			t.Errorf("over the limit: %d, Retry-After %q", w.Code, w.Header().Get("Retry-After"))
		}
		expect(t, h, 403, "GET /admin")
		expect(t, h, 200, "GET /admin", "X-App", "ops")
		expect(t, h, 200, "GET /users/kim/a/b")
		expect(t, h, 200, "GET /users/kim/a/c")
		expect(t, h, 200, "GET /users/lee/a/b")
		if w := send(h, "GET /users/%6Bim/a/b"); w.Code != 429 || strings.Contains(w.Body.String(), "kim") {
			t.Errorf("hot key: %d %q, want 429 without the key", w.Code, w.Body)
		}
	})
}

func TestJavaNames(t *testing.T) {
	g := newGuard(t, picket.Rules{})
	h := pickethttp.Handler(g, newMux("GET /orders/{id}", "PUT /orders/{id}"), pickethttp.Options{})
	expect(t, h, 200, "GET /orders/1")
	if err := g.SetRules(picket.Rules{Flow: []picket.FlowRule{
		{Resource: "GET:/orders/{id}", Limit: 1, Per: day},
		{Resource: "/orders/{id}", Limit: 2, Per: day},
	}}); err != nil {
		t.Fatal(err)
	}
	expect(t, h, 200, "GET /orders/2")
	expect(t, h, 429, "GET /orders/3")
	expect(t, h, 200, "PUT /orders/4")
	expect(t, h, 429, "PUT /orders/5")

	for _, node := range []picket.Node{{Inbound: true}, {Entrance: "http"}} {
		if s, _ := g.Stats(node); s.Total.Passed != 3 || s.Total.Blocked != 2 {
			t.Errorf("%+v: %+v, want each request once: 3 passed, 2 blocked", node, s.Total)
		}
	}
	if total := stats(g, "PUT /orders/{id}").Total; total.Passed != 1 || total.Blocked != 1 {
		t.Errorf("the route: %+v, want 1 passed, 1 blocked", total)
	}
}

func TestGatewayRulesAndGroups(t *testing.T) {
	g := newGuard(t, picket.Rules{
		APIGroups: []picket.APIGroup{{Name: "shop", Paths: []picket.Match{{Glob: "/shop/**"}}}},
		Gateway: []picket.GatewayRule{
			{Resource: "shop", By: picket.ByHeader, Name: "X-Tenant", Limit: 1, Per: day},
			{Resource: "GET /login", By: picket.ByClientIP, Limit: 1, Per: day},
		},
	})
	mux := newMux("GET /shop/a", "GET /shop/b", "GET /login")
	h := pickethttp.Handler(g, mux, pickethttp.Options{})
	expect(t, h, 200, "GET /shop/a", "X-Tenant", "acme")
	expect(t, h, 429, "GET /%73hop/b", "X-Tenant", "acme")
	expect(t, h, 200, "GET /shop/b", "X-Tenant", "other")
	expect(t, h, 200, "GET /login", "X-Forwarded-For", "198.51.100.1")
	expect(t, h, 429, "GET /login", "X-Forwarded-For", "198.51.100.2")

	behindProxy := pickethttp.Handler(g, mux, pickethttp.Options{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}})
	expect(t, behindProxy, 200, "GET /login", "X-Forwarded-For", "198.51.100.2")
	expect(t, behindProxy, 429, "GET /login", "X-Forwarded-For", "198.51.100.2")
}

func TestWhatTripsABreaker(t *testing.T) {
	status := func(codes ...int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			for _, code := range codes {
				w.WriteHeader(code)
			}
		}
	}
	tests := []struct {
		name      string
		handler   http.HandlerFunc
		isFailure func(int) bool
		trips     bool
	}{
		{"500", status(500), nil, true},
		{"500 after early hints", status(103, 500), nil, true},
		{"panic", func(http.ResponseWriter, *http.Request) { panic("bug") }, nil, true},
		{"abort", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, nil, true},
		{"included 429", status(429), func(s int) bool { return s == 429 }, true},
		{"nothing written", status(), nil, false},
		{"404", status(404), nil, false},
		{"excluded 501", status(501), func(s int) bool { return s == 500 }, false},
		{"nested refusal", func(w http.ResponseWriter, r *http.Request) {
			pickethttp.Refuse(w, r, &picket.BlockError{Resource: "payments", Check: picket.CheckBreaker})
		}, nil, false},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			g := newGuard(t, picket.Rules{DefaultBreakers: []picket.BreakerRule{{ErrorCount: new(0), MinCalls: 1, OpenFor: time.Hour}}})
			h := pickethttp.Handler(g, tt.handler, pickethttp.Options{IsFailure: tt.isFailure})
			done := make(chan struct{})
			server := newServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				defer close(done)
				h.ServeHTTP(w, r)
			}))
			if resp, err := http.Get(server.URL); err == nil {
				resp.Body.Close()
			}
			<-done
			if open := g.Breakers(pickethttp.Unmatched)[0].State == picket.BreakerOpen; open != tt.trips {
				t.Fatalf("breaker open = %v, want %v", open, tt.trips)
			}
			if tt.trips {
				expect(t, h, 503, "GET /")
			}
		})
	}
}

func TestNoRequestLeaksItsPlace(t *testing.T) {
	g := newGuard(t, picket.Rules{Concurrency: []picket.ConcurrencyRule{{Resource: "POST /{how}", Limit: 2}, {Resource: "/{how}", Limit: 2}}})
	hangUp, left := make(chan context.CancelFunc, 1), make(chan any, 1)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{how}", func(w http.ResponseWriter, r *http.Request) {
		switch r.PathValue("how") {
		case "panic":
			panic("bug")
		case "disconnect":
			(<-hangUp)()
			<-r.Context().Done()
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	h := pickethttp.Handler(g, mux, pickethttp.Options{})
	server := newServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { left <- recover() }()
		h.ServeHTTP(w, r)
	}))
	// One request at a time: cancelling one whose answer is arriving can close a
	// pooled connection that the next has already taken.
	for i := range 100 {
		how := []string{"panic", "disconnect"}[i%2]
		ctx, cancel := context.WithCancel(t.Context())
		if how == "disconnect" {
			hangUp <- cancel
		}
		r, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/"+how, nil)
		resp, err := server.Client().Do(r)
		if err == nil {
			resp.Body.Close()
		} else if ctx.Err() == nil {
			t.Fatalf("%s: %v", how, err)
		}
		if how == "disconnect" && ctx.Err() == nil {
			t.Fatalf("a request did not reach its handler: %s", resp.Status)
		}
		cancel()
		if p := <-left; (p == "bug") != (how == "panic") {
			t.Fatalf("%s: the server recovered %v", how, p)
		}
	}
	for _, resource := range []string{"POST /{how}", "/{how}"} {
		if s := stats(g, resource); s.Concurrency != 0 || s.Total.Failed != 50 || s.Ignored != 50 {
			t.Errorf("%s: %d in flight, %d failed, %d ignored; want 0, 50, 50", resource, s.Concurrency, s.Total.Failed, s.Ignored)
		}
	}
	expect(t, h, 200, "POST /well")
}

func TestFlushAndHijack(t *testing.T) {
	g := newGuard(t, picket.Rules{})
	release := make(chan struct{})
	defer close(release)
	mux := http.NewServeMux()
	mux.HandleFunc("/stream", func(w http.ResponseWriter, _ *http.Request) {
		if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)); err != nil {
			t.Error(err)
		}
		_, _ = io.Copy(w, io.LimitReader(strings.NewReader("early"), 5))
		w.(http.Flusher).Flush()
		<-release
	})
	mux.HandleFunc("/hijack", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\nearly")
		<-release
	})
	server := newServer(t, pickethttp.Handler(g, mux, pickethttp.Options{}))
	for path, inFlight := range map[string]int64{"/stream": 1, "/hijack": 0} {
		resp, err := server.Client().Get(server.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if text, err := io.ReadAll(io.LimitReader(resp.Body, 5)); string(text) != "early" {
			t.Errorf("%s: read %q, %v", path, text, err)
		}
		if got := stats(g, path).Concurrency; got != inFlight {
			t.Errorf("%s: %d in flight, want %d", path, got, inFlight)
		}
	}
}

func TestHandlersCallsAreChildrenOfTheRoute(t *testing.T) {
	g := newGuard(t, picket.Rules{})
	mux := http.NewServeMux()
	mux.HandleFunc("GET /a", func(_ http.ResponseWriter, r *http.Request) {
		_ = g.Do(r.Context(), "db", func(context.Context) error { return nil })
	})
	r := httptest.NewRequestWithContext(picket.WithEntrance(t.Context(), "admin"), http.MethodGet, "/a", nil)
	pickethttp.Handler(g, mux, pickethttp.Options{}).ServeHTTP(httptest.NewRecorder(), r)

	node := g.Tree()
	for _, name := range []string{"admin", "GET /a", "db"} {
		i := slices.IndexFunc(node.Children, func(n picket.TreeNode) bool { return n.Name == name })
		if i < 0 {
			t.Fatalf("%q has no child %q", node.Name, name)
		}
		node = node.Children[i]
	}
	if r.Pattern != "GET /a" {
		t.Errorf("outer middleware sees the pattern %q", r.Pattern)
	}
}

func TestClassifySeesOnlyErrorsAndCannotExcuseAPanic(t *testing.T) {
	var seen []string
	g, err := picket.New(picket.Config{Classify: func(_ string, err error) picket.Outcome {
		seen = append(seen, err.Error())
		return picket.Success
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	mux := newMux("/well")
	mux.HandleFunc("/500", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	mux.HandleFunc("/panic", func(http.ResponseWriter, *http.Request) { panic("bug") })
	h := pickethttp.Handler(g, mux, pickethttp.Options{})
	defer func() {
		if p := recover(); p != "bug" || stats(g, "/panic").Total.Failed != 1 || !slices.Equal(seen, []string{"HTTP status 500"}) {
			t.Errorf("recovered %v, recorded %+v, and Classify saw %q", p, stats(g, "/panic").Total, seen)
		}
	}()
	send(h, "GET /well")
	send(h, "GET /500")
	send(h, "GET /panic")
}

func TestUploadsLeaveNoTemporaryFiles(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	files := func() int {
		entries, _ := os.ReadDir(dir)
		return len(entries)
	}
	server := newServer(t, pickethttp.Handler(newGuard(t, picket.Rules{}), http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := r.ParseMultipartForm(0); err != nil || files() != 1 {
			t.Errorf("the upload is in %d files: %v", files(), err)
		}
	}), pickethttp.Options{}))
	const form = "--b\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\ntext\r\n--b--\r\n"
	resp, err := server.Client().Post(server.URL, "multipart/form-data; boundary=b", strings.NewReader(form))
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	server.Close()
	if files() != 0 {
		t.Error("the upload is still on disk")
	}
}

func TestTheEntranceJoinsWhatTheContextHas(t *testing.T) {
	h := pickethttp.Handler(newGuard(t, picket.Rules{}), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s/%s", picket.EntranceOf(r.Context()), picket.OriginOf(r.Context()))
	}), pickethttp.Options{})
	for want, ctx := range map[string]context.Context{
		"http/": t.Context(), "http/app": picket.WithOrigin(t.Context(), "app"), "admin/": picket.WithEntrance(t.Context(), "admin"),
	} {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		if w.Body.String() != want {
			t.Errorf("entrance and origin are %q, want %q", w.Body, want)
		}
	}
}
