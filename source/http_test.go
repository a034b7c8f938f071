package source_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picket/picket/source"
	"github.com/picket/picket/source/internal/sourcetest"
)

// A site serves one document, over a socket or as a client's transport.
type site struct {
	sync.Mutex
	document, etag string
	status, bodies int
	hang           bool
}

func (s *site) change(f func()) {
	s.Lock()
	defer s.Unlock()
	f()
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Lock()
	defer s.Unlock()
	etag := cmp.Or(s.etag, fmt.Sprintf(`"%x"`, s.document))
	switch {
	case s.status != 0:
		http.Error(w, "cannot serve "+r.URL.String(), s.status)
	case r.Header.Get("If-None-Match") == etag:
		w.WriteHeader(http.StatusNotModified)
	default:
		s.bodies++
		w.Header().Set("ETag", etag)
		_, _ = io.WriteString(w, s.document)
	}
}

func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	var hang bool
	if s.change(func() { hang = s.hang }); hang {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w.Result(), nil
}

func (s *site) store() source.Store {
	return source.HTTP(source.HTTPConfig{URL: "http://rules.test/shop", Client: &http.Client{Transport: s}})
}

func TestHTTPKeepsSecretsAndFollowsEdits(t *testing.T) {
	s := &site{document: sourcetest.Document(1)}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret1" || r.FormValue("token") != "secret2" || r.Header.Get("X-Team") != "shop" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		s.ServeHTTP(w, r)
	}))
	defer server.Close()
	g := sourcetest.Watch(t, source.HTTP(source.HTTPConfig{
		URL:    strings.Replace(server.URL, "://", "://me:secret1@", 1) + "/rules?token=secret2",
		Header: http.Header{"X-Team": {"shop"}}, Client: server.Client(), Interval: 10 * time.Millisecond, Timeout: time.Minute,
	}), source.Options{})
	g.Edits(
		func(document string) { s.change(func() { s.document, s.status = document, 0 }) },
		func() { s.change(func() { s.status = http.StatusNotFound }) },
	)
	failsDiscreetly := func(want string) {
		t.Helper()
		g.Fails(want, 100)
		if got := g.Status(); strings.Contains(got.Name+got.Error, "secret") {
			t.Errorf("a secret shows in %+v", got)
		}
	}
	s.change(func() { s.status = http.StatusBadGateway })
	failsDiscreetly("502")
	server.Close()
	failsDiscreetly("refused")
}

func TestHTTPFetchesAnUnchangedDocumentTwiceOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{document: sourcetest.Document(1), etag: `"same second, same size"`}
		g := sourcetest.Watch(t, s.store(), source.Options{})
		s.change(func() { s.document = sourcetest.Document(2) })
		time.Sleep(time.Hour)
		g.Loads(2)
		s.change(func() {
			if s.bodies != 3 {
				t.Errorf("%d downloads, want one of the first version and two of the second", s.bodies)
			}
		})
	})
}

func TestHTTPServerThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{document: sourcetest.Document(1)}
		g := sourcetest.Watch(t, s.store(), source.Options{})
		s.change(func() { s.hang = true })
		g.Fails("", 1)
		s.change(func() { s.hang, s.document = false, sourcetest.Document(2) })
		g.Loads(2)
	})
}

func TestHTTPNamesTellQueriesApart(t *testing.T) {
	name := func(url string) string { return source.HTTP(source.HTTPConfig{URL: url}).Name() }
	if flow := name("https://rules.test/get?kind=flow"); flow == name("https://rules.test/get?kind=system") {
		t.Errorf("two documents are both named %s", flow)
	}
	if got := name("https://me:se/cret@rules.test/"); got != "(invalid URL)" {
		t.Errorf("a URL that does not parse is named %s", got)
	}
}
