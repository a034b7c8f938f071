package picket

// Rules returns a copy of the rules in force, each with its id. The system rules
// of several sources merge into one that has the lowest of each limit.
func (g *Guard) Rules() Rules {
	var rules Rules
	for _, a := range g.rules.Load().all {
		switch spec := a.given.(type) {
		case *FlowRule:
			rules.Flow = appendAs(rules.Flow, spec, a.id)
		case *ConcurrencyRule:
			rules.Concurrency = appendAs(rules.Concurrency, spec, a.id)
		case *HotKeyRule:
			rules.HotKeys = appendAs(rules.HotKeys, spec, a.id)
		case *BreakerRule:
			if a.kind == RuleDefaultBreaker {
				rules.DefaultBreakers = appendAs(rules.DefaultBreakers, spec, a.id)
			} else {
				rules.Breakers = appendAs(rules.Breakers, spec, a.id)
			}
		case *AuthorityRule:
			rules.Authority = appendAs(rules.Authority, spec, a.id)
		case *SystemRule:
			rules.System.tighten(*spec, a.id)
		case *AdaptiveRule:
			rules.Adaptive = appendAs(rules.Adaptive, spec, a.id)
		case *GatewayRule:
			rules.Gateway = appendAs(rules.Gateway, spec, a.id)
		case *APIGroup:
			rules.APIGroups = append(rules.APIGroups, *spec)
		}
	}
	return rules.clone()
}

func appendAs[R any, P interface {
	*R
	spec
}](rules []R, rule P, id string) []R {
	rules = append(rules, *rule)
	P(&rules[len(rules)-1]).setID(id)
	return rules
}

// tighten merges o into r. An enforced rule hides those in shadow.
func (r *SystemRule) tighten(o SystemRule, id string) {
	switch {
	case *r == SystemRule{} || r.Shadow && !o.Shadow:
		*r, r.ID = o, id
	case r.Shadow == o.Shadow:
		lower(&r.MaxQPS, o.MaxQPS)
		lower(&r.MaxConcurrency, o.MaxConcurrency)
		lower(&r.MaxLatency, o.MaxLatency)
		if lower(&r.MaxLoad, o.MaxLoad) {
			r.LoadWithoutBBR = o.LoadWithoutBBR
		}
		if lower(&r.MaxCPU, o.MaxCPU) {
			r.CPUWithBBR = o.CPUWithBBR
		}
	}
}

func lower[T ~int | ~int64 | ~float64](limit **T, other *T) bool {
	if other == nil || *limit != nil && **limit <= *other {
		return false
	}
	*limit = other
	return true
}
