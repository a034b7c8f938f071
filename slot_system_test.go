package picket_test

import (
	"testing"
	"time"

	"github.com/picket/picket"
)

func TestSystemRateCountsAdmissions(t *testing.T) {
	r := newRig(t, picket.Rules{System: picket.SystemRule{MaxQPS: new(20.0)}})
	for range 5 {
		started := 0
		for range 100 {
			if _, err := r.Enter(background, "slow", picket.Inbound()); err == nil {
				started++
			}
		}
		equal(t, "calls started in a second", started, 20)
		equal(t, "outbound passes", r.passes(background, 30, "db"), 30)
		r.advance(time.Second)
	}
}

func TestNewSystemRuleSeesTrafficAlreadyCounted(t *testing.T) {
	r := newRig(t, picket.Rules{})
	r.passes(background, 20, "a", picket.Inbound())
	e := r.hold(background, "b", picket.Inbound())
	r.advance(600 * ms)
	e.Exit()
	for range 2 {
		r.load(picket.Rules{System: picket.SystemRule{MaxQPS: new(21.0)}})
		r.refused(background, picket.CheckSystem, "c", picket.Inbound())
		r.load(picket.Rules{System: picket.SystemRule{MaxLatency: new(28 * ms)}})
		equal(t, "reason", r.refused(background, picket.CheckSystem, "c", picket.Inbound()).Reason.Error(), "maxLatency exceeded")
		r.load(picket.Rules{})
	}
}

func TestLoadAndCPU(t *testing.T) {
	for name, c := range map[string]struct {
		rule picket.SystemRule
		host picket.HostLoad
		want int
	}{
		"load at the limit": {picket.SystemRule{MaxLoad: new(2.0)}, picket.HostLoad{Load: 2}, 20},
		"load with BBR":     {picket.SystemRule{MaxLoad: new(2.0)}, picket.HostLoad{Load: 3}, 11},
		"load alone":        {picket.SystemRule{MaxLoad: new(2.0), LoadWithoutBBR: true}, picket.HostLoad{Load: 3}, 0},
		"cpu":               {picket.SystemRule{MaxCPU: new(0.8)}, picket.HostLoad{CPU: 0.9}, 0},
		"cpu with BBR":      {picket.SystemRule{MaxCPU: new(0.8), CPUWithBBR: true}, picket.HostLoad{CPU: 0.9}, 11},
		"unknown":           {picket.SystemRule{MaxCPU: new(0.0), MaxLoad: new(0.0)}, picket.HostLoad{Load: -1, CPU: -1}, 20},
	} {
		r := newRigWith(t, picket.Config{Rules: picket.Rules{System: c.rule}, Host: func() picket.HostLoad { return c.host }})
		for range 20 {
			_, _ = r.Enter(background, "r", picket.Inbound())
		}
		equal(t, name, r.statsOf("r").Concurrency, int64(c.want))
	}
}

func TestAuthority(t *testing.T) {
	r := newRig(t, picket.Rules{Authority: []picket.AuthorityRule{
		{Resource: "strict", Allow: []string{"ops", "billing"}},
		{Resource: "lenient", Allow: []string{"billing"}, AllowAnonymous: true},
		{Resource: "open.*", Regex: true, Deny: []string{"crawler"}},
	}})
	for _, c := range []struct {
		resource, origin string
		want             int
	}{
		{"strict", "billing", 1}, {"strict", "Billing", 0}, {"strict", "bill", 0}, {"strict", "", 0},
		{"lenient", "", 1}, {"lenient", "ops", 0},
		{"open1", "crawler", 0}, {"open1", "", 1}, {"open1", "ops", 1}, {"reopen", "crawler", 1},
	} {
		equal(t, c.origin+" on "+c.resource, r.passes(from(c.origin), 1, c.resource), c.want)
	}
}
