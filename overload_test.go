package picket_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picket/picket"
)

// A workerPool is a service behind a Guard, on synctest time.
type workerPool struct {
	guard   *picket.Guard
	workers chan struct{}
	job     time.Duration
	sigma   float64 // of the logarithm of the job time
	random  *rand.Rand
}

func newWorkerPool(t *testing.T, rule picket.AdaptiveRule, workers int, job time.Duration, sigma float64) *workerPool {
	g := newGuard(t, picket.Config{Rules: adaptives(rule)})
	return &workerPool{g, make(chan struct{}, workers), job, sigma, rand.New(rand.NewPCG(1, 2))}
}

func (p *workerPool) call(ctx context.Context, job time.Duration) error {
	return p.guard.Do(ctx, "search", func(ctx context.Context) error {
		select {
		case p.workers <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		time.Sleep(job)
		<-p.workers
		return ctx.Err()
	}, picket.Inbound())
}

// offered is what became of the calls of one stretch of load.
type offered struct {
	refused, critical, criticalServed int
	served                            []time.Duration
}

func (o *offered) p99() time.Duration {
	slices.Sort(o.served)
	return o.served[len(o.served)*99/100]
}

// offer sends Poisson calls for some job times, at a multiple of the capacity. A
// sixth of them is critical. The result is complete once wg is done.
func (p *workerPool) offer(wg *sync.WaitGroup, load float64, jobs int) *offered {
	var mu sync.Mutex
	result := new(offered)
	for end := time.Now().Add(time.Duration(jobs) * p.job); time.Now().Before(end); {
		time.Sleep(time.Duration(p.random.ExpFloat64() * float64(p.job) / float64(cap(p.workers)) / load))
		job := time.Duration(float64(p.job) * math.Exp(p.sigma*p.random.NormFloat64()-p.sigma*p.sigma/2))
		ctx, critical := background, 0
		if p.random.IntN(6) == 0 {
			ctx, critical = picket.WithPriority(ctx, picket.Critical), 1
		}
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, 10*p.job)
			defer cancel()
			start := time.Now()
			err := p.call(ctx, job)
			mu.Lock()
			defer mu.Unlock()
			if result.critical += critical; err == nil {
				result.served = append(result.served, time.Since(start))
				result.criticalServed += critical
			} else if errors.Is(err, picket.ErrBlocked) {
				result.refused++
			}
		})
	}
	return result
}

func TestAdaptiveRuleUnderOverload(t *testing.T) {
	for _, c := range []struct {
		rule    picket.AdaptiveRule
		workers int
		job     time.Duration
		sigma   float64
	}{
		{picket.AdaptiveRule{Resource: "search"}, 4, 200 * ms, 0},
		{picket.AdaptiveRule{Resource: "search"}, 8, 2 * ms, 0.5},
		{picket.AdaptiveRule{Resource: "search"}, 32, 20 * ms, 0},
		{picket.AdaptiveRule{Inbound: true}, 64, 100 * ms, 0.5},
	} {
		t.Run(fmt.Sprintf("%d workers of %v", c.workers, c.job), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var wg sync.WaitGroup
				p, jobs := newWorkerPool(t, c.rule, c.workers, c.job, c.sigma), 4000/c.workers
				calm := p.offer(&wg, 0.5, jobs)
				p.offer(&wg, 3, 100)
				over := p.offer(&wg, 3, jobs)
				wg.Wait()
				equal(t, "refused at half load", calm.refused, 0)
				goodput := float64(len(over.served)) / float64(jobs*c.workers)
				critical := float64(over.criticalServed) / float64(over.critical)
				if goodput < 0.93 || over.p99() > 2*calm.p99() || critical < 0.99 {
					t.Errorf("served %.3f of capacity and %.3f of critical calls; p99 %v, at half load %v", goodput, critical, over.p99(), calm.p99())
				}
			})
		})
	}
}

func TestAdaptiveRuleFindsTheLimitOfAClosedLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newWorkerPool(t, picket.AdaptiveRule{Resource: "search"}, 16, 20*ms, 0)
		end := time.Now().Add(10 * time.Second)
		limits := make(chan int, 1)
		time.AfterFunc(9*time.Second, func() { limits <- adaptiveStatus(t, p.guard, "search").Limit })
		together(100, func(i int) {
			for time.Sleep(time.Duration(i) * 200 * time.Microsecond); time.Now().Before(end); {
				if p.call(background, p.job) != nil {
					time.Sleep(p.job)
				}
			}
		})
		if limit := <-limits; limit < 8 || limit > 24 {
			t.Errorf("limit = %d for 16 workers", limit)
		}
	})
}

func TestAdaptiveShadowRuleOnlyCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wg sync.WaitGroup
		p := newWorkerPool(t, picket.AdaptiveRule{Resource: "search", Shadow: true}, 16, 20*ms, 0)
		p.offer(&wg, 0.5, 100)
		equal(t, "would block at half load", p.guard.RuleStatuses()[0].WouldBlock, 0)
		over := p.offer(&wg, 3, 100)
		status := adaptiveStatus(t, p.guard, "search")
		wg.Wait()
		rule := p.guard.RuleStatuses()[0]
		if over.refused != 0 || rule.Blocked != 0 || rule.Delayed != 0 {
			t.Errorf("a shadow rule refused %d calls: %+v", over.refused, rule)
		}
		if share := float64(rule.WouldBlock) / (3 * 16 * 100); share < 0.55 || share > 0.72 || !status.Shadow || status.Limit < 16 || status.Limit > 26 {
			t.Errorf("would block %.2f of the calls, with %+v", share, status)
		}
	})
}

func TestAdaptiveRuleIgnoresACancelAfterSuccess(t *testing.T) {
	r := newRig(t, adaptives(picket.AdaptiveRule{Resource: "db"}))
	var exits []func()
	for range 2000 {
		ctx, cancel := context.WithCancel(background)
		e := r.hold(ctx, "db")
		if exits = append(exits, func() { cancel(); e.Exit() }); len(exits) > 20 {
			exits[0]()
			exits = exits[1:]
		}
		r.advance(ms)
	}
	equal(t, "time waited", r.clock.slept.Load(), 0)
}
