package picket

import "slices"

// clone returns a copy that shares no memory with r, so that a caller cannot
// change rules in force by changing what it passed in or got back.
func (r Rules) clone() Rules {
	return Rules{
		Flow:            cloneEach(r.Flow, (*FlowRule).clone),
		Concurrency:     slices.Clone(r.Concurrency),
		HotKeys:         cloneEach(r.HotKeys, (*HotKeyRule).clone),
		Breakers:        cloneEach(r.Breakers, (*BreakerRule).clone),
		DefaultBreakers: cloneEach(r.DefaultBreakers, (*BreakerRule).clone),
		Authority:       cloneEach(r.Authority, (*AuthorityRule).clone),
		System:          r.System.clone(),
		Adaptive:        cloneEach(r.Adaptive, (*AdaptiveRule).clone),
		Gateway:         cloneEach(r.Gateway, (*GatewayRule).clone),
		APIGroups:       cloneEach(r.APIGroups, (*APIGroup).clone),
	}
}

func cloneEach[R any](rules []R, clone func(*R) R) []R {
	copies := slices.Clone(rules)
	for i := range copies {
		copies[i] = clone(&rules[i])
	}
	return copies
}

func cloneOptional[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

func (r *FlowRule) clone() FlowRule {
	c := *r
	c.MaxWait, c.Cluster = cloneOptional(r.MaxWait), cloneOptional(r.Cluster)
	return c
}

func (r *HotKeyRule) clone() HotKeyRule {
	c := *r
	c.MaxWait, c.Cluster, c.Values = cloneOptional(r.MaxWait), cloneOptional(r.Cluster), slices.Clone(r.Values)
	return c
}

func (r *BreakerRule) clone() BreakerRule {
	c := *r
	c.ErrorRatio, c.ErrorCount = cloneOptional(r.ErrorRatio), cloneOptional(r.ErrorCount)
	c.SlowRatio, c.SlowerThan = cloneOptional(r.SlowRatio), cloneOptional(r.SlowerThan)
	return c
}

func (r *AuthorityRule) clone() AuthorityRule {
	c := *r
	c.Allow, c.Deny = slices.Clone(r.Allow), slices.Clone(r.Deny)
	return c
}

func (r *SystemRule) clone() SystemRule {
	c := *r
	c.MaxQPS, c.MaxConcurrency = cloneOptional(r.MaxQPS), cloneOptional(r.MaxConcurrency)
	c.MaxLatency, c.MaxLoad, c.MaxCPU = cloneOptional(r.MaxLatency), cloneOptional(r.MaxLoad), cloneOptional(r.MaxCPU)
	return c
}

func (r *AdaptiveRule) clone() AdaptiveRule {
	c := *r
	c.MaxWait = cloneOptional(r.MaxWait)
	return c
}

func (r *GatewayRule) clone() GatewayRule {
	c := *r
	c.MaxWait, c.Only = cloneOptional(r.MaxWait), cloneOptional(r.Only)
	return c
}

func (r *APIGroup) clone() APIGroup {
	return APIGroup{Name: r.Name, Paths: slices.Clone(r.Paths)}
}
