package picket_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picket/picket"
)

// Every kind of limit admits exactly its number when 500 goroutines race for it on
// a frozen clock, from its very first use.
func TestLimitsAreExactUnderContention(t *testing.T) {
	const limit = 50
	rate := func(r picket.FlowRule) picket.Rules {
		r.Resource, r.Limit = "r", limit
		return flows(r)
	}
	cases := map[string]struct {
		rules   picket.Rules
		prepare func(*rig)
		options []picket.Option
	}{
		"rate":             {rules: rate(picket.FlowRule{})},
		"rate per minute":  {rules: rate(picket.FlowRule{Per: time.Minute})},
		"rate of origin":   {rules: rate(picket.FlowRule{Origin: "app"})},
		"rate of others":   {rules: rate(picket.FlowRule{OtherOrigins: true})},
		"rate of entrance": {rules: rate(picket.FlowRule{Entrance: "web"})},
		"rate by pattern":  {rules: rate(picket.FlowRule{Regex: true})},
		"two rates":        {rules: flows(picket.FlowRule{Resource: "r", Limit: 2 * limit}, picket.FlowRule{Resource: "r", Limit: limit})},
		"pacing":           {rules: rate(picket.FlowRule{Pace: true, MaxWait: new((limit - 1) * 20 * ms)})},
		"warm-up":          {rules: flows(picket.FlowRule{Resource: "r", Limit: 3*limit + 1, WarmUp: 10 * time.Second})},
		"borrowing": {
			rules:   rate(picket.FlowRule{}),
			prepare: func(r *rig) { r.passes(background, limit, "r"); r.advance(600 * ms) },
			options: []picket.Option{picket.Borrow()},
		},
		"concurrency":           {rules: concurrency(picket.ConcurrencyRule{Resource: "r", Limit: limit})},
		"concurrency of origin": {rules: concurrency(picket.ConcurrencyRule{Resource: "r", Limit: limit, Origin: "app"})},
		"system rate":           {rules: picket.Rules{System: picket.SystemRule{MaxQPS: new(float64(limit))}}},
		"system concurrency":    {rules: picket.Rules{System: picket.SystemRule{MaxConcurrency: new(limit)}}},
		"hot key":               {rules: hotKeys(picket.HotKeyRule{Resource: "r", Limit: limit - 5, Burst: 5})},
		"hot key concurrency":   {rules: hotKeys(picket.HotKeyRule{Resource: "r", Limit: limit, Concurrent: true})},
		"hot key pacing":        {rules: hotKeys(picket.HotKeyRule{Resource: "r", Limit: limit, Pace: true, MaxWait: new(time.Second)})},
		"gateway":               {rules: picket.Rules{Gateway: []picket.GatewayRule{{Resource: "r", Limit: limit}}}},
		"probes": {
			rules:   breakers(picket.BreakerRule{Resource: "r", ErrorCount: new(0), MinCalls: 1, Probes: limit}),
			prepare: func(r *rig) { r.finish(1, "r", 0, errBoom); r.advance(5 * time.Second) },
		},
	}
	yield := slotFuncs{enter: func(c picket.Call) error {
		runtime.Gosched()
		defer runtime.Gosched()
		return c.Next()
	}}
	chains := map[string]func(*picket.Chain){
		"standard chain": nil,
		"user's slots":   func(c *picket.Chain) { c.AddFirst("first", yield); c.AddLast("last", yield) },
	}
	ctx := picket.WithEntrance(from("app"), "web")
	for name, c := range cases {
		for chainName, chain := range chains {
			t.Run(name+"/"+chainName, func(t *testing.T) {
				for range 5 {
					r := newRigWith(t, picket.Config{Rules: c.rules, Chain: chain})
					var before picket.Counts
					if c.prepare != nil {
						c.prepare(r)
						before = r.statsOf("r").Total
					}
					options := append([]picket.Option{picket.Inbound(), picket.Key("k")}, c.options...)
					var passed atomic.Int64
					together(500, func(int) {
						if _, err := r.Enter(ctx, "r", options...); err == nil {
							passed.Add(1)
						}
					})
					s := r.statsOf("r")
					equal(t, "admitted", passed.Load(), limit)
					equal(t, "counted passes", s.Total.Passed-before.Passed, limit)
					equal(t, "counted blocks", s.Total.Blocked-before.Blocked, 500-limit)
					equal(t, "in flight", s.Concurrency, limit)
				}
			})
		}
	}
}

// On real time, with buckets turning, rules reloading and snapshots being read.
func TestConcurrencyHoldsWhileEverythingMoves(t *testing.T) {
	const limit = 4
	rules := func(i int) picket.Rules {
		r := concurrency(picket.ConcurrencyRule{Resource: "r", Limit: limit})
		if i%2 == 0 {
			r.Flow = []picket.FlowRule{{Resource: "r", Limit: float64(1e9 + i)}}
			r.System.MaxConcurrency = new(1000 + i)
		}
		return r
	}
	g := newGuard(t, picket.Config{Rules: rules(0)})
	var inside, passed, blocked atomic.Int64
	var churn sync.WaitGroup
	stop, cancel := context.WithCancel(background)
	churn.Go(func() {
		for i := 0; stop.Err() == nil; i++ {
			if err := g.SetRules(rules(i)); err != nil {
				t.Error(err)
			}
			if s, _ := g.Stats(picket.Node{Resource: "r"}); s.Concurrency < 0 || s.Concurrency > limit {
				t.Errorf("a snapshot shows %d in flight", s.Concurrency)
			}
			runtime.Gosched()
		}
	})
	together(16, func(i int) {
		ctx := picket.WithEntrance(from(fmt.Sprint("app", i%3)), fmt.Sprint("web", i%2))
		for range 3000 {
			e, err := g.Enter(ctx, "r", picket.Inbound())
			if err != nil {
				blocked.Add(1)
				runtime.Gosched()
				continue
			}
			passed.Add(1)
			if n := inside.Add(1); n > limit {
				t.Errorf("%d calls inside", n)
			}
			runtime.Gosched()
			inside.Add(-1)
			e.Exit()
		}
	})
	cancel()
	churn.Wait()

	for _, n := range []picket.Node{{Resource: "r"}, {Inbound: true}, {}} {
		s, _ := g.Stats(n)
		equal(t, "passed", s.Total.Passed, passed.Load())
		equal(t, "completed", s.Total.Completed, passed.Load())
		equal(t, "blocked", s.Total.Blocked, blocked.Load())
		equal(t, "in flight", s.Concurrency, 0)
	}
	r := &rig{Guard: g, t: t}
	for range limit {
		r.hold(background, "r")
	}
	r.refused(background, picket.CheckConcurrency, "r")
}

// A limit that arrives amid traffic must learn exactly how many calls are in flight,
// or it would be off by that much for ever.
func TestNewConcurrencyLimitCountsCallsInFlightExactly(t *testing.T) {
	for range 50 {
		r := newRig(t, picket.Rules{})
		together(5, func(i int) {
			if i == 0 {
				runtime.Gosched()
				rules := concurrency(picket.ConcurrencyRule{Resource: "r", Limit: 6})
				rules.System.MaxConcurrency = new(8)
				r.load(rules)
			}
			r.passes(under(fmt.Sprint(i)), 200, "r", picket.Inbound())
		})
		for range 6 {
			r.hold(background, "r", picket.Inbound())
		}
		r.refused(background, picket.CheckConcurrency, "r", picket.Inbound())
		r.hold(background, "other", picket.Inbound())
		r.hold(background, "other", picket.Inbound())
		r.refused(background, picket.CheckSystem, "other", picket.Inbound())
	}
}

func TestRateHoldsWhileBucketsTurn(t *testing.T) {
	const limit, halves = 100, 40
	r := newRig(t, flows(picket.FlowRule{Resource: "r", Limit: limit}))
	var calls atomic.Int64
	var started [halves + 1]atomic.Int64
	together(8, func(int) {
		for n := calls.Add(1); n < 500*halves; n = calls.Add(1) {
			if n%500 == 0 {
				r.advance(500 * ms)
			}
			if e, err := r.Enter(background, "r"); err == nil {
				started[e.Start().Sub(testEpoch)/(500*ms)].Add(1)
				e.Exit()
			}
		}
	})
	var total int64
	for i := range halves {
		total += started[i].Load()
		if n := started[i].Load() + started[i+1].Load(); n > limit {
			t.Errorf("%d calls started in the second from half %d", n, i)
		}
	}
	equal(t, "counted passes", r.statsOf("r").Total.Passed, total)
	if total < limit*halves/2*9/10 {
		t.Errorf("only %d calls passed", total)
	}
}
