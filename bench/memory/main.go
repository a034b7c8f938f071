// Memory measures what resources cost, what floods of distinct names do, and how
// long a reload takes.
package main

import (
	"context"
	"fmt"
	"log"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picket/picket"
)

func main() {
	perResource()
	floods()
	for _, n := range []int{10_000, 100_000} {
		reload(n)
	}
}

// A clock moves only when told.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) Now() time.Time                           { return time.Unix(1e9, c.elapsed.Load()) }
func (*clock) Sleep(context.Context, time.Duration) error { return nil }
func (c *clock) advance(d time.Duration)                  { c.elapsed.Add(int64(d)) }

func newGuard(config picket.Config) *picket.Guard {
	g, err := picket.New(config)
	if err != nil {
		log.Fatal(err)
	}
	return g
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func passes(ctx context.Context, g *picket.Guard, resource string, options ...picket.Option) bool {
	e, err := g.Enter(ctx, resource, options...)
	e.Exit()
	return err == nil
}

func perResource() {
	const resources = 1000
	ctx, c := context.Background(), new(clock)
	g := newGuard(picket.Config{Clock: c})
	entries := make([]picket.Entry, resources)
	start := liveHeap()
	for i := range resources {
		passes(ctx, g, "resource"+strconv.Itoa(i))
	}
	fmt.Printf("a resource called once: %.0f bytes\n", (liveHeap()-start)/resources)
	for range 100 {
		for took := time.Microsecond; took <= time.Second; took *= 2 {
			for i := range entries {
				entries[i], _ = g.Enter(ctx, "resource"+strconv.Itoa(i))
			}
			c.advance(took / 2)
			for _, e := range entries {
				e.Exit()
			}
		}
	}
	fmt.Printf("a busy resource, with latencies over six decades: %.0f bytes\n", (liveHeap()-start)/resources)
	runtime.KeepAlive(g)
	runtime.KeepAlive(entries)
}

// floods sends a million distinct names of each sort. The clock moves a millisecond
// for each, so that nodes grow idle and are evicted as well as overflowing.
func floods() {
	ctx := context.Background()
	type call func(g *picket.Guard, name string)
	resources := func(g *picket.Guard, name string) { passes(ctx, g, name) }
	origins := func(g *picket.Guard, name string) { passes(picket.WithOrigin(ctx, name), g, "open") }
	entrances := func(g *picket.Guard, name string) { passes(picket.WithEntrance(ctx, name), g, "open") }
	keys := func(g *picket.Guard, name string) { passes(ctx, g, "keyed", picket.Key(name)) }
	for _, flood := range []struct {
		name  string
		calls []call
	}{
		{"resources", []call{resources}}, {"origins", []call{origins}}, {"entrances", []call{entrances}},
		{"hot keys", []call{keys}}, {"of all four", []call{resources, origins, entrances, keys}},
	} {
		c := new(clock)
		g := newGuard(picket.Config{Clock: c, Rules: picket.Rules{
			Flow:    []picket.FlowRule{{Resource: "late", Limit: 1}},
			HotKeys: []picket.HotKeyRule{{Resource: "keyed", Limit: 1, Per: 24 * time.Hour}},
		}})
		passes(ctx, g, "keyed", picket.Key("greedy"))
		fmt.Printf("a million %s:", flood.name)
		const part = 250_000
		for first := 0; first < 4*part; first += part {
			start := time.Now()
			for i := first; i < first+part; i++ {
				for _, call := range flood.calls {
					call(g, "name-"+strconv.Itoa(i))
				}
				if c.advance(time.Millisecond); i%10_000 == 0 && passes(ctx, g, "keyed", picket.Key("greedy")) {
					log.Fatal("a spent key passed")
				}
			}
			took := time.Since(start)
			fmt.Printf("  %.0f MB, %d ns", liveHeap()/1e6, took.Nanoseconds()/part)
		}
		fmt.Println("  (heap and time per name, by quarter)")
		if !passes(ctx, g, "late") || passes(ctx, g, "late") {
			log.Fatal("a rule on a new resource does not hold")
		}
	}
}

// reload replaces every rule while another goroutine makes calls.
func reload(n int) {
	version := func(limit float64) (rules picket.Rules) {
		for i := range n / 2 {
			name := "resource" + strconv.Itoa(i)
			rules.Flow = append(rules.Flow, picket.FlowRule{Resource: name, Limit: limit})
			rules.Breakers = append(rules.Breakers, picket.BreakerRule{Resource: name, ErrorCount: new(int(limit))})
		}
		return rules
	}
	ctx, g := context.Background(), newGuard(picket.Config{Rules: version(1e9)})
	for i := range n / 2 {
		passes(ctx, g, "resource"+strconv.Itoa(i))
	}
	var stop atomic.Bool
	var caller sync.WaitGroup
	var calls, slow int
	var longest time.Duration
	caller.Go(func() {
		for ; !stop.Load(); time.Sleep(50 * time.Microsecond) {
			start := time.Now()
			passes(ctx, g, "resource0")
			took := time.Since(start)
			if calls, longest = calls+1, max(longest, took); took > time.Millisecond {
				slow++
			}
		}
	})
	var times []time.Duration
	for i := range 7 {
		rules := version(2e9 + float64(i))
		start := time.Now()
		if err := g.SetRules(rules); err != nil {
			log.Fatal(err)
		}
		times = append(times, time.Since(start))
	}
	stop.Store(true)
	caller.Wait()
	slices.Sort(times)
	fmt.Printf("replacing %d rules: %v (median); of %d calls meanwhile %d took over 1ms, the longest %v\n",
		n, times[len(times)/2].Round(time.Millisecond), calls, slow, longest.Round(time.Microsecond))
}
