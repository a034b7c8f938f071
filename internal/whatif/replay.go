package whatif

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/picket/picket"
	"github.com/picket/picket/internal/replay"
)

// Bounds on what a replay remembers.
const (
	// maxResources leaves out those that rules name, which are always kept.
	maxResources = 5000
	// maxDetailed is how many resources have their refusals' times and callers kept.
	maxDetailed = 500
	// The callers remembered for the whole log, and for one rule or resource.
	allCallers, someCallers = 8192, 256
)

// Replay runs the text of an access log through a Guard with the rules.
//
// A Guard counts what its shadow rules would refuse, but does not say which calls
// those were. So shadow rules get a second Guard, in which every rule is enforced.
func Replay(ctx context.Context, text io.Reader, rules picket.Rules, options Options) (*Report, error) {
	rules = rules.WithIDs()
	written, err := newPlayer(rules, options.Routes)
	if err != nil {
		return nil, err
	}
	defer written.close()
	r := &run{
		options: options, rules: rules, namer: written,
		byRule: map[string]*ruleCount{}, byResource: map[string]*resourceCount{}, named: map[string]bool{},
		refusals: newRefusals(allCallers),
	}
	for _, status := range written.timeline.Guard.RuleStatuses() {
		r.byRule[status.ID] = &ruleCount{shadow: status.Shadow, resources: ranking{limit: someCallers}, refusals: newRefusals(someCallers)}
		r.named[status.Resource] = true
		if status.Shadow && r.enforced == nil {
			if r.enforced, err = newPlayer(enforceAll(rules), options.Routes); err != nil {
				return nil, fmt.Errorf("with the shadow rules enforced: %w", err)
			}
			defer r.enforced.close()
		} else if !status.Shadow && status.Kind != picket.RuleAPIGroup {
			r.written = written
		}
	}
	if r.log, err = written.readVisits(ctx, text, options, r.visit); err != nil {
		return nil, err
	}
	return r.report(), nil
}

// A run is one replay.
type run struct {
	options Options
	rules   picket.Rules
	log     source
	// written has the rules as they are, and enforced has none in shadow. Each is
	// nil if it would tell nothing. namer is never nil.
	namer, written, enforced *player

	first, last                   int64
	total                         Counts
	rate                          rate
	requests, blocked, wouldBlock series
	refusals                      *refusals
	byRule                        map[string]*ruleCount
	byResource                    map[string]*resourceCount
	named                         map[string]bool
	detailed                      int
}

type ruleCount struct {
	shadow    bool
	refused   int64
	resources ranking
	*refusals
}

type resourceCount struct {
	Counts
	rate     rate
	refusals *refusals
}

// A fate is what became of a request.
type fate struct {
	block               *picket.BlockError
	shadow              bool // the block is a shadow rule's
	delayed, wouldDelay bool
}

func (r *run) judge(v *visit) (fate, error) {
	var now, later replay.Verdict
	now, err := r.written.play(v)
	if err == nil {
		later, err = r.enforced.play(v)
	}
	f := fate{block: now.Block, delayed: now.Wait > 0, wouldDelay: now.Block == nil && now.Wait == 0 && later.Wait > 0}
	if now.Block == nil && later.Block != nil && r.byRule[later.Block.Rule].shadow {
		f.block, f.shadow = later.Block, true
	}
	return f, err
}

func (r *run) visit(v *visit) error {
	f, err := r.judge(v)
	if err != nil {
		return err
	}
	r.first, r.last = cmp.Or(r.first, v.Start), v.Start
	r.total.add(f)
	r.rate.add(v.Start)
	r.requests.add(v.Start)
	for _, name := range v.resources {
		resource := r.resource(name)
		resource.add(f)
		resource.rate.add(v.Start)
		if f.block == nil {
			continue
		}
		if resource.refusals == nil && (r.detailed < maxDetailed || r.named[name]) {
			resource.refusals = newRefusals(someCallers)
			r.detailed++
		}
		if resource.refusals != nil {
			resource.refusals.add(v)
		}
	}
	if f.block == nil {
		return nil
	}
	if f.shadow {
		r.wouldBlock.add(v.Start)
	} else {
		r.blocked.add(v.Start)
	}
	r.refusals.add(v)
	rule := r.byRule[f.block.Rule]
	rule.refused++
	rule.resources.add(v.resources[0])
	rule.add(v)
	return nil
}

func (r *run) resource(name string) *resourceCount {
	count := r.byResource[name]
	if count == nil && len(r.byResource) >= maxResources && !r.named[name] {
		name = picket.Overflow
		count = r.byResource[name]
	}
	if count == nil {
		count = new(resourceCount)
		r.byResource[strings.Clone(name)] = count
	}
	return count
}

func (c *Counts) add(f fate) {
	c.Requests++
	if f.block != nil && !f.shadow {
		c.Blocked++
		return
	}
	c.Passed++
	if f.delayed {
		c.Delayed++
	}
	if f.shadow {
		c.WouldBlock++
	} else if f.wouldDelay {
		c.WouldDelay++
	}
}
