package picket

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// What the zero values of rule fields mean.
const (
	defaultPeriod       = time.Second
	defaultMaxWait      = 500 * time.Millisecond
	defaultColdFactor   = 3
	defaultMinCalls     = 5
	defaultOpenFor      = 5 * time.Second
	defaultProbeTimeout = time.Minute
)

// A spec is a pointer to a rule of any kind.
type spec interface {
	head() ruleHead
	setID(id string)
	// selectors returns what tells the rule from others of its kind and
	// resource, thresholds aside.
	selectors() string
	check(f *fault)
	// normal returns a deep copy without an id and with defaults filled in.
	normal() spec
}

// ruleHead holds the fields that all kinds share.
type ruleHead struct {
	id, resource  string
	regex, shadow bool
}

// A listedSpec is a rule with its place in a Rules.
type listedSpec struct {
	spec
	kind  RuleKind
	index int
}

// specs lists the rules in load order. They point into r.
func (r *Rules) specs() []listedSpec {
	all := appendSpecs(nil, RuleFlow, r.Flow)
	all = appendSpecs(all, RuleConcurrency, r.Concurrency)
	all = appendSpecs(all, RuleHotKey, r.HotKeys)
	all = appendSpecs(all, RuleBreaker, r.Breakers)
	all = appendSpecs(all, RuleDefaultBreaker, r.DefaultBreakers)
	all = appendSpecs(all, RuleAuthority, r.Authority)
	if r.System != (SystemRule{}) {
		all = append(all, listedSpec{&r.System, RuleSystem, 0})
	}
	all = appendSpecs(all, RuleAdaptive, r.Adaptive)
	all = appendSpecs(all, RuleGateway, r.Gateway)
	return appendSpecs(all, RuleAPIGroup, r.APIGroups)
}

func appendSpecs[R any, P interface {
	*R
	spec
}](all []listedSpec, kind RuleKind, rules []R) []listedSpec {
	all = slices.Grow(all, len(rules))
	for i := range rules {
		all = append(all, listedSpec{P(&rules[i]), kind, i})
	}
	return all
}

// WithIDs returns a copy of r in which every rule has an id.
//
// A missing id derives from the rule's kind, resource, selectors and period,
// never from its thresholds: "flow:checkout", "flow:export:origin=batch:per=1m".
// Where two would be the same, the later one, or the one in shadow, ends in "#2".
func (r Rules) WithIDs() Rules {
	r = r.clone()
	specs := r.specs()
	ids, drafts := make([]string, len(specs)), make([]draftID, len(specs))
	for i, s := range specs {
		h := s.head()
		ids[i], drafts[i] = cmp.Or(h.id, s.derivedID()), draftID{&ids[i], h.id != "", h.shadow}
	}
	settleIDs(drafts)
	for i, s := range specs {
		s.setID(ids[i])
	}
	return r
}

func (s listedSpec) derivedID() string {
	h := s.head()
	id := string(s.kind)
	if h.resource != "" {
		id += ":" + h.resource
	}
	return id + flagSelector("regex", h.regex) + s.selectors()
}

// A draftID is a rule's own id, or a derived one that may need an ordinal.
type draftID struct {
	id               *string
	explicit, shadow bool
}

// settleIDs makes derived ids unique. Enforced rules go first, so that adding a
// shadow rule never renames one.
func settleIDs(drafts []draftID) {
	taken := make(map[string]int, len(drafts)) // the last ordinal of each id's namesakes
	for _, d := range drafts {
		if d.explicit {
			taken[*d.id] = 1
		}
	}
	for _, shadow := range []bool{false, true} {
		for _, d := range drafts {
			if d.explicit || d.shadow != shadow {
				continue
			}
			for base := *d.id; taken[*d.id] > 0; {
				taken[base]++
				*d.id = base + "#" + strconv.Itoa(taken[base])
			}
			taken[*d.id] = 1
		}
	}
}

func textSelector(name, value string) string {
	if value == "" {
		return ""
	}
	return ":" + name + "=" + value
}

func flagSelector(name string, set bool) string {
	if !set {
		return ""
	}
	return ":" + name
}

func periodSelector(name string, d time.Duration) string {
	if d == 0 || d == defaultPeriod {
		return ""
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return textSelector(name, text)
}

// flowScope holds the fields that choose a flow or concurrency rule's calls and
// the node it reads.
type flowScope struct {
	origin, related, entrance string
	otherOrigins              bool
}

func (s flowScope) selectors() string {
	return textSelector("origin", s.origin) + flagSelector("otherOrigins", s.otherOrigins) +
		textSelector("related", s.related) + textSelector("entrance", s.entrance)
}

func (r *FlowRule) scope() flowScope {
	return flowScope{r.Origin, r.Related, r.Entrance, r.OtherOrigins}
}

func (r *ConcurrencyRule) scope() flowScope {
	return flowScope{r.Origin, r.Related, r.Entrance, r.OtherOrigins}
}

func (r *FlowRule) head() ruleHead        { return ruleHead{r.ID, r.Resource, r.Regex, r.Shadow} }
func (r *ConcurrencyRule) head() ruleHead { return ruleHead{r.ID, r.Resource, r.Regex, r.Shadow} }
func (r *HotKeyRule) head() ruleHead      { return ruleHead{r.ID, r.Resource, r.Regex, r.Shadow} }
func (r *BreakerRule) head() ruleHead     { return ruleHead{r.ID, r.Resource, r.Regex, r.Shadow} }
func (r *AuthorityRule) head() ruleHead   { return ruleHead{r.ID, r.Resource, r.Regex, r.Shadow} }
func (r *AdaptiveRule) head() ruleHead    { return ruleHead{r.ID, r.Resource, r.Regex, r.Shadow} }
func (r *GatewayRule) head() ruleHead     { return ruleHead{r.ID, r.Resource, false, r.Shadow} }
func (r *SystemRule) head() ruleHead      { return ruleHead{id: r.ID, shadow: r.Shadow} }
func (r *APIGroup) head() ruleHead        { return ruleHead{resource: r.Name} }

func (r *FlowRule) setID(id string)        { r.ID = id }
func (r *ConcurrencyRule) setID(id string) { r.ID = id }
func (r *HotKeyRule) setID(id string)      { r.ID = id }
func (r *BreakerRule) setID(id string)     { r.ID = id }
func (r *AuthorityRule) setID(id string)   { r.ID = id }
func (r *AdaptiveRule) setID(id string)    { r.ID = id }
func (r *GatewayRule) setID(id string)     { r.ID = id }
func (r *SystemRule) setID(id string)      { r.ID = id }
func (*APIGroup) setID(string)             {} // its name is enough

func (r *FlowRule) selectors() string {
	return r.scope().selectors() + periodSelector("per", r.Per) + flagSelector("cluster", r.Cluster != nil)
}

func (r *ConcurrencyRule) selectors() string { return r.scope().selectors() }

func (r *HotKeyRule) selectors() string {
	var arg string
	if r.Arg != 0 {
		arg = fmt.Sprintf(":arg=%d", r.Arg)
	}
	return arg + flagSelector("concurrent", r.Concurrent) + periodSelector("per", r.Per) +
		flagSelector("cluster", r.Cluster != nil)
}

func (r *BreakerRule) selectors() string {
	return flagSelector("errorRatio", r.ErrorRatio != nil) + flagSelector("errorCount", r.ErrorCount != nil) +
		flagSelector("slowRatio", r.SlowRatio != nil) + periodSelector("window", r.Window)
}

func (r *GatewayRule) selectors() string {
	return textSelector("by", string(r.By)) + textSelector("name", r.Name) +
		flagSelector("concurrent", r.Concurrent) + periodSelector("per", r.Per)
}

func (r *AdaptiveRule) selectors() string { return flagSelector("inbound", r.Inbound) }
func (*AuthorityRule) selectors() string  { return "" }
func (*SystemRule) selectors() string     { return "" }
func (*APIGroup) selectors() string       { return "" }

func (r *FlowRule) normal() spec {
	n := r.clone()
	n.ID, n.Per = "", cmp.Or(n.Per, defaultPeriod)
	n.MaxWait, n.Cluster = normalMaxWait(n.Pace, n.MaxWait), normalCluster(n.Cluster)
	n.ColdFactor = cmp.Or(n.ColdFactor, defaultColdFactor)
	return &n
}

func (r *ConcurrencyRule) normal() spec {
	n := *r
	n.ID = ""
	return &n
}

func (r *HotKeyRule) normal() spec {
	n := r.clone()
	n.ID, n.Per = "", cmp.Or(n.Per, defaultPeriod)
	n.MaxWait, n.Cluster = normalMaxWait(n.Pace, n.MaxWait), normalCluster(n.Cluster)
	return &n
}

func (r *BreakerRule) normal() spec {
	n := r.clone()
	n.ID = ""
	n.MinCalls, n.Buckets, n.Probes = cmp.Or(n.MinCalls, defaultMinCalls), cmp.Or(n.Buckets, 1), cmp.Or(n.Probes, 1)
	n.Window, n.OpenFor = cmp.Or(n.Window, defaultPeriod), cmp.Or(n.OpenFor, defaultOpenFor)
	n.ProbeTimeout = cmp.Or(n.ProbeTimeout, defaultProbeTimeout)
	return &n
}

func (r *AuthorityRule) normal() spec {
	n := r.clone()
	n.ID = ""
	slices.Sort(n.Allow)
	slices.Sort(n.Deny)
	return &n
}

func (r *SystemRule) normal() spec {
	n := r.clone()
	n.ID = ""
	return &n
}

func (r *AdaptiveRule) normal() spec {
	n := r.clone()
	n.ID = ""
	return &n
}

func (r *GatewayRule) normal() spec {
	n := r.clone()
	n.ID, n.Per, n.MaxWait = "", cmp.Or(n.Per, defaultPeriod), normalMaxWait(n.Pace, n.MaxWait)
	return &n
}

func (r *APIGroup) normal() spec { return new(r.clone()) }

func normalMaxWait(pace bool, maxWait *time.Duration) *time.Duration {
	if pace && maxWait == nil {
		return new(defaultMaxWait)
	}
	return maxWait
}

func normalCluster(c *ClusterLimit) *ClusterLimit {
	if c == nil {
		return nil
	}
	return &ClusterLimit{PerInstance: c.PerInstance, Fallback: cmp.Or(c.Fallback, FallbackShare)}
}
