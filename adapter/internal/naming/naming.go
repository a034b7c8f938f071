// Package naming names the routes and methods of frameworks, so that rules can
// spell them as the framework does or as Java Sentinel does.
package naming

import (
	"slices"
	"strings"
	"sync"

	"github.com/picket/picket"
	"github.com/picket/picket/internal/httpguard"
)

// Target asks a user's functions about a request. Only route must be set.
func Target[Context any](c Context, route, origin, key func(Context) string) httpguard.Target {
	target := httpguard.Target{Route: route(c)}
	if origin != nil {
		target.Origin = origin(c)
	}
	if key != nil {
		target.Key = key(c)
	}
	return target
}

// maxCached bounds a cache whose keys clients may influence.
const maxCached = 10_000

// Names finds resource names under the rules in force.
type Names struct {
	guard *picket.Guard

	mu       sync.RWMutex
	revision uint64
	cache    map[[2]string]string
}

// New returns Names that follow the rules of g.
func New(g *picket.Guard) *Names {
	return &Names{guard: g, cache: map[[2]string]string{}}
}

// Route names a route of gin or echo: "GET /orders/:id", or "GET /orders/{id}"
// if only that spelling has rules of its own. An empty method means any.
func (n *Names) Route(method, pattern string) string {
	return n.cached(method, pattern, func() string {
		if other := withBraces(pattern); other != pattern {
			own, others := n.routeRules(method, pattern), n.routeRules(method, other)
			if addsTo(others, own) && !addsTo(own, others) {
				return strings.TrimSpace(method + " " + other)
			}
		}
		return strings.TrimSpace(method + " " + pattern)
	})
}

// JavaMethod returns a gRPC method's name without its first slash if rules know
// it so, and "" if not.
func (n *Names) JavaMethod(method string) string {
	return n.cached("gRPC", method, func() string {
		if java := strings.TrimPrefix(method, "/"); addsTo(n.guard.RuleIDs(java), n.guard.RuleIDs(method)) {
			return java
		}
		return ""
	})
}

func (n *Names) routeRules(method, path string) []string {
	return slices.Concat(n.guard.RuleIDs(method+" "+path), n.guard.RuleIDs(method+":"+path), n.guard.RuleIDs(path))
}

func addsTo(ids, known []string) bool {
	return slices.ContainsFunc(ids, func(id string) bool { return !slices.Contains(known, id) })
}

func withBraces(pattern string) string {
	segments := strings.Split(pattern, "/")
	for i, segment := range segments {
		if name, ok := strings.CutPrefix(segment, ":"); ok {
			segments[i] = "{" + name + "}"
		} else if name, ok := strings.CutPrefix(segment, "*"); ok && name != "" {
			segments[i] = "{" + name + "...}"
		}
	}
	return strings.Join(segments, "/")
}

func (n *Names) cached(method, path string, find func() string) string {
	key, revision := [2]string{method, path}, n.guard.Revision()
	n.mu.RLock()
	name, ok := n.cache[key]
	ok = ok && n.revision == revision
	n.mu.RUnlock()
	if ok {
		return name
	}
	if name = find(); len(method)+len(path) > 1024 {
		return name
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.revision != revision || len(n.cache) >= maxCached {
		n.revision = revision
		clear(n.cache)
	}
	n.cache[key] = name
	return name
}
