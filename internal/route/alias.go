package route

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/picket/picket"
)

// maxCached bounds the cache of aliases, whose keys clients may influence.
const maxCached = 10_000

// Aliases finds the other names under which rules know a route. Java Sentinel
// calls "GET /orders/{id}" either "GET:/orders/{id}" or, for all methods
// together, "/orders/{id}". Gin and echo write the wildcard as ":id".
type Aliases struct {
	guard *picket.Guard

	mu       sync.RWMutex
	revision uint64
	cache    map[aliasKey][]string
}

type aliasKey struct{ entered, route, method string }

// NewAliases returns Aliases that follow the rules of g.
func NewAliases(g *picket.Guard) *Aliases {
	return &Aliases{guard: g, cache: map[aliasKey][]string{}}
}

// Resources appends to dst the resources of a request that a router has matched
// to route: the route, its aliases that have rules, and the API groups of path.
func (a *Aliases) Resources(dst []string, route, method, path string) []string {
	dst = append(append(dst, route), a.of(aliasKey{route, route, method})...)
	return appendGroups(dst, a.guard, path)
}

// of returns the spellings of a route that have a rule which the entered
// resource lacks. A regex rule that matches several therefore counts once.
func (a *Aliases) of(key aliasKey) []string {
	revision := a.guard.Revision()
	a.mu.RLock()
	names, ok := a.cache[key]
	ok = ok && a.revision == revision
	a.mu.RUnlock()
	if ok {
		return names
	}

	names = withOwnRules(a.guard, key.entered, spellings(key.route, key.method))
	if len(key.method) > maxMethod {
		return names
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.revision != revision || len(a.cache) >= maxCached {
		a.revision = revision
		clear(a.cache)
	}
	a.cache[aliasKey{strings.Clone(key.entered), strings.Clone(key.route), strings.Clone(key.method)}] = names
	return names
}

func spellings(route, requestMethod string) []string {
	method, _, path, _ := splitPattern(route)
	if path == "" {
		return nil
	}
	method = cmp.Or(method, upperMethod(requestMethod))
	names := []string{route}
	for _, path := range slices.Compact([]string{path, withBraces(path)}) {
		java := strings.TrimSuffix(path, "{$}")
		names = append(names, method+" "+path, method+":"+java, path, java)
	}
	return names
}

// withBraces writes the wildcards of gin and echo as net/http does.
func withBraces(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if name, ok := strings.CutPrefix(segment, ":"); ok {
			segments[i] = "{" + name + "}"
		} else if name, ok := strings.CutPrefix(segment, "*"); ok && name != "" {
			segments[i] = "{" + name + "...}"
		}
	}
	return strings.Join(segments, "/")
}

func withOwnRules(g *picket.Guard, entered string, candidates []string) []string {
	covered := slices.Clone(g.RuleIDs(entered))
	var names []string
	for _, name := range candidates {
		ids := g.RuleIDs(name)
		if slices.ContainsFunc(ids, func(id string) bool { return !slices.Contains(covered, id) }) {
			names, covered = append(names, name), append(covered, ids...)
		}
	}
	return names
}

// appendGroups adds the API groups that match any reading of path.
func appendGroups(dst []string, g *picket.Guard, path string) []string {
	dst = appendNew(dst, g.APIGroups(unescape(path))...)
	if plain(path) && (path == "/" || !strings.HasSuffix(path, "/")) {
		return dst
	}
	clean := Clean(path)
	dst = appendNew(dst, g.APIGroups(clean)...)
	if clean != "/" {
		dst = appendNew(dst, g.APIGroups(strings.TrimSuffix(clean, "/"))...)
	}
	return dst
}

func appendNew(dst []string, names ...string) []string {
	for _, name := range names {
		if !slices.Contains(dst, name) {
			dst = append(dst, name)
		}
	}
	return dst
}
