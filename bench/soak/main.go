// Soak runs mixed calls, cancellations, panics, reloads and snapshots for a bounded
// time, and fails unless the Guard ends up consistent.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picket/picket"
)

var errFailed = errors.New("failed")

type soak struct {
	guard                      *picket.Guard
	passed, blocked, abandoned atomic.Int64
	// working is locked to read the heap, which otherwise includes whatever is
	// allocated during the collection.
	working sync.RWMutex
}

func main() {
	length := flag.Duration("for", 5*time.Minute, "how long to run; windows and caps take two minutes to fill")
	pause := flag.Duration("pause", 0, "each caller's rest between calls")
	flag.Parse()
	goroutines := runtime.NumGoroutine()
	g, err := picket.New(picket.Config{
		Logger:       slog.New(slog.DiscardHandler),
		MaxResources: 2000, MaxEntrances: 100, MaxPaths: 4000, MaxOrigins: 2000, MaxHotKeys: 10_000,
	})
	if err != nil {
		log.Fatal(err)
	}
	g.Subscribe(func(picket.Event) {})
	s := &soak{guard: g}
	ctx, cancel := context.WithTimeout(context.Background(), *length)
	defer cancel()
	var wg sync.WaitGroup
	for range 32 {
		wg.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(*pause) {
				s.working.RLock()
				s.call()
				s.working.RUnlock()
			}
		})
	}
	wg.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			s.working.RLock()
			if err := g.SetRules(randomRules()); err != nil {
				log.Fatal(err)
			}
			g.Snapshot()
			s.working.RUnlock()
		}
	})
	var heap [5]uint64
	for i := range heap {
		time.Sleep(*length / 6)
		heap[i] = s.liveHeap()
	}
	wg.Wait()
	g.Close()

	in, _ := g.Stats(picket.Node{Inbound: true})
	fmt.Printf("passed %d, blocked %d, gave up waiting %d; heap in KB %v\n", s.passed.Load(), s.blocked.Load(), s.abandoned.Load(), heap)
	fmt.Printf("%+v\n", g.Usage())
	require(in.Concurrency == 0, "%d calls are in flight", in.Concurrency)
	require(in.Total.Passed == s.passed.Load() && in.Total.Blocked == s.blocked.Load(), "the Guard counted %+v", in.Total)
	require(in.Total.Passed == in.Total.Completed+in.Ignored, "exits do not add up to passes: %+v", in)
	require(heap[4] < heap[2]*11/10, "the heap is still growing")
	time.Sleep(100 * time.Millisecond) // the last events
	require(runtime.NumGoroutine() <= goroutines, "%d goroutines are left", runtime.NumGoroutine()-goroutines)
	fmt.Println("consistent")
}

func require(ok bool, format string, args ...any) {
	if !ok {
		log.Fatalf(format, args...)
	}
}

func (s *soak) liveHeap() uint64 {
	s.working.Lock()
	defer s.working.Unlock()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.HeapAlloc / 1000
}

// name is mostly one of a few, and now and then one never seen before.
func name(prefix string) string {
	if rand.N(20) == 0 {
		return prefix + strconv.Itoa(rand.Int())
	}
	return prefix + strconv.Itoa(rand.N(6))
}

func (s *soak) call() {
	ctx, cancel := context.WithCancel(picket.WithOrigin(picket.WithEntrance(context.Background(), name("e")), name("o")))
	defer cancel()
	defer time.AfterFunc(rand.N(20*time.Millisecond), cancel).Stop()
	defer func() {
		if value := recover(); value != nil && value != any(errFailed) {
			panic(value)
		}
	}()
	ran := false
	err := s.guard.Do(ctx, name("r"), func(ctx context.Context) error {
		ran = true
		s.passed.Add(1)
		switch rand.N(10) {
		case 0:
			panic(errFailed)
		case 1:
			return errFailed
		case 2:
			time.Sleep(time.Millisecond)
			return ctx.Err()
		}
		return s.guard.Do(ctx, name("r"), func(context.Context) error { return nil })
	}, picket.Inbound(), picket.Key(name("k")), picket.Borrow())
	switch {
	case ran:
	case errors.Is(err, picket.ErrBlocked):
		s.blocked.Add(1)
	default:
		s.abandoned.Add(1)
	}
}

func randomRules() picket.Rules {
	rules := picket.Rules{
		Flow: []picket.FlowRule{
			{Resource: "r0", Limit: float64(500 * (1 + rand.N(3)))},
			{Resource: "r1", Limit: 2000, Pace: true, MaxWait: new(10 * time.Millisecond)},
			{Resource: "r2", Limit: float64(1000 * (1 + rand.N(2))), Per: 5 * time.Second, OtherOrigins: true},
		},
		Concurrency:     []picket.ConcurrencyRule{{Resource: "r.*", Regex: true, Limit: 2 + rand.N(3), Shadow: rand.N(2) == 0}},
		HotKeys:         []picket.HotKeyRule{{Resource: "r3", Limit: 100}, {Resource: "r4", Limit: 1 + rand.N(2), Concurrent: true}},
		DefaultBreakers: []picket.BreakerRule{{ErrorRatio: new(0.25), OpenFor: 20 * time.Millisecond, Probes: 1 + rand.N(2)}},
	}
	if rand.N(2) == 0 {
		rules.System = picket.SystemRule{MaxConcurrency: new(20), MaxCPU: new(1.0)}
	}
	return rules
}
