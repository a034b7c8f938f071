package main

import (
	"log"
	"sync/atomic"
	"time"

	sentinel "github.com/alibaba/sentinel-golang/api"
	"github.com/alibaba/sentinel-golang/core/base"
	sentinelbreaker "github.com/alibaba/sentinel-golang/core/circuitbreaker"
	"github.com/alibaba/sentinel-golang/core/config"
	"github.com/alibaba/sentinel-golang/core/flow"
	"github.com/alibaba/sentinel-golang/core/hotspot"
	"github.com/alibaba/sentinel-golang/logging"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/ratelimiter"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"
)

// floor does the least that any guard with statistics must: it reads the clock and
// counts, on the way in and on the way out.
func floor() contender {
	var entered, elapsed atomic.Int64
	epoch := time.Now()
	return contender{"floor", func(_, n int) {
		for range n {
			start := time.Since(epoch)
			entered.Add(1)
			elapsed.Add(int64(time.Since(epoch) - start))
		}
	}}
}

func startSentinel() {
	c := config.NewDefaultConfig()
	c.Sentinel.Log.Logger = logging.NewConsoleLogger()
	c.Sentinel.Log.Metric.FlushIntervalSec = 0 // no metric log
	logging.ResetGlobalLoggerLevel(logging.ErrorLevel)
	check(sentinel.InitWithConfig(c))
}

func guardSentinel(resources ...string) {
	for _, r := range resources {
		must(flow.LoadRulesOfResource(r, []*flow.Rule{{Resource: r, Threshold: unreached}}))
		must(sentinelbreaker.LoadRulesOfResource(r, []*sentinelbreaker.Rule{{
			Resource: r, Strategy: sentinelbreaker.ErrorRatio, Threshold: 0.5,
			RetryTimeoutMs: 5000, StatIntervalMs: 1000, MinRequestAmount: 5,
		}}))
	}
}

func sentinelPasses(resources func(worker int) []string) contender {
	return contender{"sentinel-golang", func(worker, n int) {
		mine := resources(worker)
		for i := 0; n > 0; n-- {
			e, block := sentinel.Entry(mine[i])
			if block != nil {
				log.Fatal(block)
			}
			e.Exit()
			if i++; i == len(mine) {
				i = 0
			}
		}
	}}
}

func sentinelHotKey(keys []string) contender {
	guardSentinel("keyed")
	must(hotspot.LoadRulesOfResource("keyed", []*hotspot.Rule{{
		Resource: "keyed", MetricType: hotspot.QPS, Threshold: unreached, DurationInSec: 1,
	}}))
	return contender{"sentinel-golang", func(worker, n int) {
		for i := range n {
			key := keys[(i+worker*hotKeyCount/2)%hotKeyCount]
			e, block := sentinel.Entry("keyed", sentinel.WithTrafficType(base.Inbound), sentinel.WithArgs(key))
			if block != nil {
				log.Fatal(block)
			}
			e.Exit()
		}
	}}
}

func sentinelBlocked() contender {
	must(flow.LoadRulesOfResource("closed", []*flow.Rule{{Resource: "closed", Threshold: 1}}))
	return contender{"sentinel-golang", func(_, n int) {
		for range n {
			if e, block := sentinel.Entry("closed"); block == nil {
				e.Exit() // one a second
			}
		}
	}}
}

func rateAndGobreaker() contender {
	limiter := rate.NewLimiter(unreached, unreached)
	breaker := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Interval:    time.Second,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.Requests >= 5 && 2*c.TotalFailures > c.Requests },
	})
	work := func() (struct{}, error) { return struct{}{}, nil }
	return contender{"x/time/rate, gobreaker", func(_, n int) {
		for range n {
			if !limiter.Allow() {
				log.Fatal("x/time/rate refused a call")
			}
			must(breaker.Execute(work))
		}
	}}
}

func rateBlocked() contender {
	limiter := rate.NewLimiter(rate.Every(time.Hour), 1)
	limiter.Allow()
	return contender{"x/time/rate", func(_, n int) {
		for range n {
			if limiter.Allow() {
				log.Fatal("x/time/rate let a call pass")
			}
		}
	}}
}

func nothing() error { return nil }

func failsafePasses() contender {
	executor := failsafe.With[any](
		ratelimiter.NewBursty[any](unreached, time.Second),
		circuitbreaker.NewBuilder[any]().WithFailureRateThreshold(0.5, 5, time.Second).Build(),
	)
	return contender{"failsafe-go", func(_, n int) {
		for range n {
			check(executor.Run(nothing))
		}
	}}
}

func failsafeBlocked() contender {
	executor := failsafe.With[any](ratelimiter.NewBursty[any](1, time.Hour))
	check(executor.Run(nothing))
	return contender{"failsafe-go", func(_, n int) {
		for range n {
			if executor.Run(nothing) == nil {
				log.Fatal("failsafe-go let a call pass")
			}
		}
	}}
}
