package picket

import "time"

// Rules is a set of rules of every kind. The zero value limits nothing.
//
// The fields mirror the rule file, which package rulefile reads and writes.
// Three fields recur:
//
//   - ID names a rule in errors, events, metrics and reports. It is optional:
//     see [Rules.WithIDs].
//   - Regex makes Resource a regular expression (RE2) that must match the whole
//     name. Each resource that matches is limited on its own.
//   - Shadow makes a rule count what it would have refused or delayed, and
//     change nothing for the call or for other rules.
type Rules struct {
	Flow        []FlowRule        `json:"flow,omitempty"`
	Concurrency []ConcurrencyRule `json:"concurrency,omitempty"`
	HotKeys     []HotKeyRule      `json:"hotKeys,omitempty"`
	Breakers    []BreakerRule     `json:"breakers,omitempty"`
	// DefaultBreakers name no resource. Every resource without a rule in
	// Breakers gets breakers of its own from them.
	DefaultBreakers []BreakerRule   `json:"defaultBreakers,omitempty"`
	Authority       []AuthorityRule `json:"authority,omitempty"`
	System          SystemRule      `json:"system,omitzero"`
	Adaptive        []AdaptiveRule  `json:"adaptive,omitempty"`
	Gateway         []GatewayRule   `json:"gateway,omitempty"`
	APIGroups       []APIGroup      `json:"apiGroups,omitempty"`
}

// Len returns the number of rules. The system rule counts as one if it is set.
func (r Rules) Len() int {
	return len(r.specs())
}

// A RuleKind names one field of [Rules] as the rule file spells it.
type RuleKind string

// The kinds of rule.
const (
	RuleFlow           RuleKind = "flow"
	RuleConcurrency    RuleKind = "concurrency"
	RuleHotKey         RuleKind = "hotKeys"
	RuleBreaker        RuleKind = "breakers"
	RuleDefaultBreaker RuleKind = "defaultBreakers"
	RuleAuthority      RuleKind = "authority"
	RuleSystem         RuleKind = "system"
	RuleAdaptive       RuleKind = "adaptive"
	RuleGateway        RuleKind = "gateway"
	RuleAPIGroup       RuleKind = "apiGroups"
)

// A FlowRule limits how many calls of a resource pass in a period.
//
// Origin and OtherOrigins choose the calls that the rule applies to. By default
// it counts those same calls; Related and Entrance make it read another node.
type FlowRule struct {
	ID       string `json:"id,omitempty"`
	Resource string `json:"resource"`
	Regex    bool   `json:"regex,omitempty"`
	// Limit is the number of calls per period. Zero refuses every call.
	Limit float64 `json:"limit"`
	// Per is the period, in whole milliseconds up to a day. Zero means 1s.
	Per time.Duration `json:"per,omitempty"`
	// Origin applies the rule to one caller only.
	Origin string `json:"origin,omitempty"`
	// OtherOrigins gives an allowance of its own to each caller that no flow or
	// concurrency rule of the resource names.
	OtherOrigins bool `json:"otherOrigins,omitempty"`
	// Related compares the limit with the traffic of that resource instead, so
	// that this one yields to it.
	Related string `json:"related,omitempty"`
	// Entrance applies the rule only under that entrance, and counts the
	// resource's calls there.
	Entrance string `json:"entrance,omitempty"`
	// Pace spaces calls evenly and makes early ones wait. One queue serves all
	// the calls that the rule applies to.
	Pace bool `json:"pace,omitempty"`
	// MaxWait is the longest wait of a paced call. Nil means 500ms.
	MaxWait *time.Duration `json:"maxWait,omitempty"`
	// WarmUp is how long a cold resource takes to reach the limit under load.
	// It needs a period of 1s.
	WarmUp time.Duration `json:"warmUp,omitempty"`
	// ColdFactor divides the limit of a cold resource. Zero means 3.
	ColdFactor int `json:"coldFactor,omitempty"`
	// Cluster makes the limit one for all processes that share a [Cluster].
	Cluster *ClusterLimit `json:"cluster,omitempty"`
	Shadow  bool          `json:"shadow,omitempty"`
}

// A ConcurrencyRule limits how many calls of a resource are in flight. Origin,
// OtherOrigins, Related and Entrance mean what they do in a [FlowRule].
type ConcurrencyRule struct {
	ID       string `json:"id,omitempty"`
	Resource string `json:"resource"`
	Regex    bool   `json:"regex,omitempty"`
	// Limit is the number of calls in flight. Zero refuses every call.
	Limit        int    `json:"limit"`
	Origin       string `json:"origin,omitempty"`
	OtherOrigins bool   `json:"otherOrigins,omitempty"`
	Related      string `json:"related,omitempty"`
	Entrance     string `json:"entrance,omitempty"`
	// AfterFlow is how many of the flow rules with the same Resource are
	// checked before this rule. By default none is, so a call holds its place
	// while it waits for a paced turn, and a refused call spends no turn.
	AfterFlow int  `json:"afterFlow,omitempty"`
	Shadow    bool `json:"shadow,omitempty"`
}

// A HotKeyRule limits each value of one argument on its own, such as each user.
// A call without that argument passes. See [Key], [KeyInt] and [Args].
type HotKeyRule struct {
	ID       string `json:"id,omitempty"`
	Resource string `json:"resource"`
	Regex    bool   `json:"regex,omitempty"`
	// Arg is the argument's position. A negative one counts from the end.
	Arg int `json:"arg,omitempty"`
	// Limit is the number of calls per value and period. Zero refuses them all.
	Limit int `json:"limit"`
	// Per is the period, in whole milliseconds up to a year. Zero means 1s.
	Per time.Duration `json:"per,omitempty"`
	// Burst is how many calls a rested value may make above Limit.
	Burst int `json:"burst,omitempty"`
	// Pace spaces the calls of each value evenly and makes early ones wait.
	Pace bool `json:"pace,omitempty"`
	// MaxWait bounds the wait of a paced call, which must be shorter. Nil
	// means 500ms.
	MaxWait *time.Duration `json:"maxWait,omitempty"`
	// Concurrent makes Limit the number of calls in flight per value.
	Concurrent bool `json:"concurrent,omitempty"`
	// Values gives single values a limit of their own.
	Values []ValueLimit `json:"values,omitempty"`
	// Cluster makes the limit one for all processes that share a [Cluster].
	Cluster *ClusterLimit `json:"cluster,omitempty"`
	Shadow  bool          `json:"shadow,omitempty"`
}

// A ValueLimit replaces a [HotKeyRule]'s limit for one value.
type ValueLimit struct {
	// Value is a string, an integer, a float or a bool. Values of different
	// kinds differ, except that [Key] also matches a value by its text.
	Value any `json:"value"`
	Limit int `json:"limit"`
}

// A ClusterLimit marks a rule as cluster-wide. Its zero value is one limit for
// the whole fleet, of which each process keeps its share when the store is lost.
type ClusterLimit struct {
	// PerInstance multiplies the limit by the number of live processes.
	PerInstance bool `json:"perInstance,omitempty"`
	// Fallback says what to do while the store is lost. Empty means
	// FallbackShare.
	Fallback ClusterFallback `json:"fallback,omitempty"`
}

// A ClusterFallback says what a cluster-wide rule does while its store is lost.
type ClusterFallback string

// The fallbacks.
const (
	FallbackShare  ClusterFallback = "share"  // enforce this process's share of the limit
	FallbackOpen   ClusterFallback = "open"   // pass every call
	FallbackClosed ClusterFallback = "closed" // refuse every call
)

// A BreakerRule stops the calls of a resource for a while once too many fail or
// are slow. Set exactly one of ErrorRatio, ErrorCount and SlowRatio. The breaker
// opens when that measure exceeds it, and a ratio of 1 when every call was bad.
type BreakerRule struct {
	ID         string   `json:"id,omitempty"`
	Resource   string   `json:"resource,omitempty"`
	Regex      bool     `json:"regex,omitempty"`
	ErrorRatio *float64 `json:"errorRatio,omitempty"`
	ErrorCount *int     `json:"errorCount,omitempty"`
	SlowRatio  *float64 `json:"slowRatio,omitempty"`
	// SlowerThan is the latency above which a call is slow. SlowRatio needs it.
	SlowerThan *time.Duration `json:"slowerThan,omitempty"`
	// Inclusive also opens the breaker when the measure equals the threshold.
	Inclusive bool `json:"inclusive,omitempty"`
	// MinCalls is how many calls the window needs before it counts. Zero means 5.
	MinCalls int `json:"minCalls,omitempty"`
	// Window is the time over which calls are counted. Zero means 1s.
	Window time.Duration `json:"window,omitempty"`
	// Buckets is the number of steps in which the window slides. Zero means 1:
	// the count starts afresh with each window.
	Buckets int `json:"buckets,omitempty"`
	// OpenFor is how long the breaker stays open. Zero means 5s.
	OpenFor time.Duration `json:"openFor,omitempty"`
	// Probes is how many trial calls run after that, all of which must go well
	// for the breaker to close. Zero means 1.
	Probes int `json:"probes,omitempty"`
	// ProbeTimeout is how long a probe may run before another call may probe in
	// its place. Zero means a minute.
	ProbeTimeout time.Duration `json:"probeTimeout,omitempty"`
	Shadow       bool          `json:"shadow,omitempty"`
}

// An AuthorityRule admits or refuses calls by their origin. Set either Allow or
// Deny.
type AuthorityRule struct {
	ID       string `json:"id,omitempty"`
	Resource string `json:"resource"`
	Regex    bool   `json:"regex,omitempty"`
	// Allow lists the only origins that may call.
	Allow []string `json:"allow,omitempty"`
	// AllowAnonymous lets calls without an origin pass an allow list.
	AllowAnonymous bool `json:"allowAnonymous,omitempty"`
	// Deny lists origins that may not call.
	Deny   []string `json:"deny,omitempty"`
	Shadow bool     `json:"shadow,omitempty"`
}

// A SystemRule protects the whole process. It checks inbound calls only, against
// the inbound node and the host. A nil field sets no limit.
type SystemRule struct {
	ID string `json:"id,omitempty"`
	// MaxQPS is the number of inbound calls that may pass per second.
	MaxQPS *float64 `json:"maxQPS,omitempty"`
	// MaxConcurrency is the number of inbound calls that may be in flight.
	MaxConcurrency *int `json:"maxConcurrency,omitempty"`
	// MaxLatency refuses calls while the last second's mean latency is above it.
	MaxLatency *time.Duration `json:"maxLatency,omitempty"`
	// MaxLoad refuses calls while the one-minute load average is above it and
	// the BBR check holds: more calls are in flight than the last second's best
	// throughput times its least latency.
	MaxLoad *float64 `json:"maxLoad,omitempty"`
	// LoadWithoutBBR refuses on MaxLoad alone.
	LoadWithoutBBR bool `json:"loadWithoutBBR,omitempty"`
	// MaxCPU refuses calls while CPU usage, from 0 to 1, is above it. In a
	// container that is the container's use of its own quota.
	MaxCPU *float64 `json:"maxCPU,omitempty"`
	// CPUWithBBR refuses on MaxCPU only while the BBR check holds too.
	CPUWithBBR bool `json:"cpuWithBBR,omitempty"`
	Shadow     bool `json:"shadow,omitempty"`
}

// An AdaptiveRule finds how many calls a resource can run at once, and keeps
// following it. Under overload it holds a short queue and sheds the lowest
// [Priority] first. Set either Resource or Inbound.
type AdaptiveRule struct {
	ID       string `json:"id,omitempty"`
	Resource string `json:"resource,omitempty"`
	Regex    bool   `json:"regex,omitempty"`
	// Inbound puts all inbound calls under one limit.
	Inbound bool `json:"inbound,omitempty"`
	// MinLimit and MaxLimit bound the limit. Zero sets no bound.
	MinLimit int `json:"minLimit,omitempty"`
	MaxLimit int `json:"maxLimit,omitempty"`
	// MaxWait is the longest wait in the queue. Nil lets the latency decide.
	MaxWait *time.Duration `json:"maxWait,omitempty"`
	Shadow  bool           `json:"shadow,omitempty"`
}

// A GatewayRule limits the HTTP requests of a route or an [APIGroup], as a whole
// or for each value of one part of the request. It counts like a [HotKeyRule],
// whose fields of the same name it shares. See [ForRequest].
type GatewayRule struct {
	ID string `json:"id,omitempty"`
	// Resource names a route or an API group.
	Resource string `json:"resource"`
	// By is the part of the request whose values are limited one by one. A
	// request without that part passes. Empty limits all requests together.
	By RequestPart `json:"by,omitempty"`
	// Name names the header, query parameter or cookie.
	Name string `json:"name,omitempty"`
	// Only narrows the rule to some values. Others pass.
	Only       *Match         `json:"only,omitempty"`
	Limit      int            `json:"limit"`
	Per        time.Duration  `json:"per,omitempty"`
	Burst      int            `json:"burst,omitempty"`
	Pace       bool           `json:"pace,omitempty"`
	MaxWait    *time.Duration `json:"maxWait,omitempty"`
	Concurrent bool           `json:"concurrent,omitempty"`
	Shadow     bool           `json:"shadow,omitempty"`
}

// A RequestPart is a part of an HTTP request that a [GatewayRule] can read.
type RequestPart string

// The parts of a request.
const (
	ByClientIP RequestPart = "clientIP"
	ByHost     RequestPart = "host"
	ByHeader   RequestPart = "header"
	ByQuery    RequestPart = "query"
	ByCookie   RequestPart = "cookie"
)

// An APIGroup gives one resource name to all requests whose path matches any of
// Paths. Rules of every kind can name it.
type APIGroup struct {
	Name  string  `json:"name"`
	Paths []Match `json:"paths"`
}

// A Match tests a text. Set exactly one field.
type Match struct {
	Exact    string `json:"exact,omitempty"`
	Prefix   string `json:"prefix,omitempty"`
	Contains string `json:"contains,omitempty"`
	// Glob is an Ant pattern: ? is one character, * any text within a path
	// segment, and ** any number of segments.
	Glob string `json:"glob,omitempty"`
	// Regex must match the whole text.
	Regex string `json:"regex,omitempty"`
}
