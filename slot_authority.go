package picket

import "slices"

// authoritySlot applies allow and deny lists to the call's origin.
func authoritySlot() link {
	return link{name: SlotAuthority, enter: enterAuthority, needed: func(p *plan) bool { return len(p.authority) > 0 }}
}

type boundAuthority struct {
	binding
	spec *AuthorityRule // with sorted lists
}

func (p *plan) bindAuthority(b binding, spec *AuthorityRule) {
	p.authority = append(p.authority, &boundAuthority{b, spec})
}

func enterAuthority(c *call) error {
	for _, b := range c.plan.authority {
		if b.applies(c) && !b.admits(c.scope.origin) {
			if err := c.refuse(&b.binding, 0, nil); err != nil {
				return err
			}
		}
	}
	return c.next()
}

func (b *boundAuthority) admits(origin string) bool {
	if len(b.spec.Deny) > 0 {
		_, denied := slices.BinarySearch(b.spec.Deny, origin)
		return !denied
	}
	_, allowed := slices.BinarySearch(b.spec.Allow, origin)
	return allowed || origin == "" && b.spec.AllowAnonymous
}
