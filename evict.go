package picket

import (
	"container/list"
	"slices"
	"sync/atomic"
	"time"
)

// A node is evicted only when nothing is lost but its lifetime totals: it has had
// no call for so long that its windows and its rules' counts are empty. A flood of
// new names therefore cannot push out a busy node or reset a limit. It goes to the
// overflow node instead.

const (
	minIdle = int64(time.Minute)
	// A call looks at sweepSteps nodes at most. If none can go, no call looks
	// again for sweepPause.
	sweepSteps = 8
	sweepPause = int64(time.Millisecond)
)

// A capTable bounds one kind of node. Its fields are under the tree's lock, but
// for the atomic ones.
type capTable struct {
	limit      int
	queue      list.List // of evictable, the longest unexamined first
	evicted    int64
	fullUntil  atomic.Int64
	overflowed atomic.Int64
}

type evictable interface {
	// evict removes the node from the tree if it may go.
	evict(t *tree, now int64, rules *ruleSet) bool
}

func (c *capTable) add(n evictable) *list.Element { return c.queue.PushBack(n) }

func (c *capTable) drop(queued *list.Element) {
	if queued != nil {
		c.queue.Remove(queued)
		c.evicted++
	}
}

// refuses reports, without the lock, that there is no room for a new name.
func (c *capTable) refuses(now int64, name string) bool {
	return now < c.fullUntil.Load() || len(name) > maxNameBytes
}

func (c *capTable) usage() TableUsage {
	return TableUsage{Len: c.queue.Len(), Cap: c.limit, Evicted: c.evicted, Overflowed: c.overflowed.Load()}
}

// overflowed counts a call that goes to the overflow node instead of its own.
func overflowed[T any](c *capTable, overflow T) T {
	c.overflowed.Add(1)
	return overflow
}

func (t *tree) makeRoom(table *capTable, c *call, name string) bool {
	if table.refuses(c.now, name) {
		return false
	}
	rules := c.guard.rules.Load()
	for step := 0; table.queue.Len() >= table.limit; step++ {
		if step == sweepSteps {
			table.fullUntil.Store(c.now + sweepPause)
			return false
		}
		if first := table.queue.Front(); !first.Value.(evictable).evict(t, c.now, rules) {
			table.queue.MoveToBack(first)
		}
	}
	return true
}

// idle reports whether a node of r has had no call for long enough, and returns
// the mark that claim must find unchanged.
func (n *node) idle(now int64, r *resource) (mark int64, ok bool) {
	keep := minIdle
	for _, m := range n.meterList() {
		if !m.key.retired.Load() {
			keep = max(keep, int64(m.key.period))
		}
	}
	if p := r.plan.Load(); p != nil {
		if n == &r.node {
			keep = max(keep, p.memory)
		}
		keep += p.longestWait
	}
	if mark = n.freshUntil.Load(); now < mark+keep {
		return 0, false
	}
	reading := n.read(now, nil)
	return mark, reading.InFlight == 0 && reading.Minute.Completed == 0
}

// claim marks the node as evicted, unless a call has touched it since idle.
func (n *node) claim(mark int64) bool { return n.freshUntil.CompareAndSwap(mark, evicted) }

func (r *resource) evict(t *tree, now int64, rules *ruleSet) bool {
	mark, ok := r.idle(now, r)
	p := r.plan.Load()
	if !ok || rules.names(r.name) || p != nil && p.hasOpenBreaker() {
		return false
	}
	for e := range r.paths.All() {
		if !e.Value.prune(t, now, rules) {
			return false
		}
	}
	for e := range r.origins.All() {
		if !e.Value.prune(t, now) {
			return false
		}
	}
	if !r.claim(mark) {
		return false
	}
	inbound := r.ledger.ReadInbound(now, nil)
	t.evictedInbound.Add(&inbound)
	if p != nil {
		p.bequeath()
	}
	remove(t, &t.resources, r.name)
	t.resourceCap.drop(r.queued)
	return true
}

func (p *pathNode) evict(t *tree, now int64, rules *ruleSet) bool {
	plan := p.resource.plan.Load()
	return (plan == nil || !plan.namesEntrance(p.entrance.name)) && p.prune(t, now, rules)
}

func (p *pathNode) prune(t *tree, now int64, rules *ruleSet) bool {
	r := p.resource
	mark, ok := p.idle(now, r)
	if !ok || !p.evictChildren(t, now, rules) || !p.claim(mark) {
		return false
	}
	siblings := p.parent.children
	last := siblings[len(siblings)-1]
	siblings[p.position], last.position = last, p.position
	p.parent.children = slices.Delete(siblings, len(siblings)-1, len(siblings))
	for _, lane := range p.lanes() {
		r.ledger.Retire(lane)
	}
	r.shortcut(p.entrance.name).CompareAndSwap(p, nil)
	remove(t, &r.paths, p.entrance.name)
	t.pathCap.drop(p.queued)
	return true
}

// evictChildren reports whether all of them could go.
func (b *branch) evictChildren(t *tree, now int64, rules *ruleSet) bool {
	for len(b.children) > 0 {
		if !b.children[len(b.children)-1].evict(t, now, rules) {
			return false
		}
	}
	return true
}

func (e *entranceNode) evict(t *tree, now int64, rules *ruleSet) bool {
	if !e.evictChildren(t, now, rules) {
		return false
	}
	remove(t, &t.entrances, e.name)
	t.entranceCap.drop(e.queued)
	return true
}

func (o *originNode) evict(t *tree, now int64, _ *ruleSet) bool {
	plan := o.resource.plan.Load()
	return (plan == nil || !plan.namesOrigin(o.name)) && o.prune(t, now)
}

func (o *originNode) prune(t *tree, now int64) bool {
	mark, ok := o.idle(now, o.resource)
	if !ok || !o.claim(mark) {
		return false
	}
	remove(t, &o.resource.origins, o.name)
	t.originCap.drop(o.queued)
	return true
}
