package picket

import (
	"context"
	"time"
)

// A Cluster decides the rules that are marked with a [ClusterLimit]. Package
// cluster has implementations. It is called concurrently, on the goroutine of
// the call and under no lock of Picket's.
type Cluster interface {
	// Take decides a call. If ctx ends first, it refuses.
	Take(ctx context.Context, req ClusterRequest) ClusterVerdict
	// Return takes back a call that Take allowed under a flow rule and a later
	// check refused. It gets the verdict's Ticket, and must not block.
	Return(req ClusterRequest, ticket int64)
}

// A ClusterRequest asks for a part of a cluster-wide limit.
type ClusterRequest struct {
	// Rule is the rule's id, and Kind is RuleFlow or RuleHotKey.
	Rule string
	Kind RuleKind
	// Key is the hot key, or the origin under a rule for other origins: a
	// string, int64, uint64, float64 or bool. It is nil if all calls share the
	// limit.
	Key any
	// Limit, Burst and Per are those of the rule, or of the hot key's value.
	Limit float64
	Burst int
	Per   time.Duration
	// PerInstance multiplies Limit and Burst by the number of live processes.
	PerInstance bool
	// Count is the call's batch count.
	Count int
	// Borrow says that the call would rather wait a moment than be refused.
	Borrow bool
}

// A ClusterVerdict answers a [ClusterRequest].
type ClusterVerdict struct {
	Allowed bool
	// Wait holds back an allowed call. For a refused one it is how long it will
	// be before a call can pass, or 0 if that is unknown.
	Wait time.Duration
	// Ticket is whatever the Cluster needs to take an allowed call back.
	Ticket int64
	// Unavailable says that the store gave no answer, so the rule's [ClusterFallback]
	// decides. Share is then this process's part of a global limit, from 0 to 1.
	Unavailable bool
	Share       float64
}
