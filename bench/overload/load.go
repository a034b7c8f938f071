package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// A service does a job of some length, or returns errRefused or ctx's error.
type service func(ctx context.Context, job time.Duration) error

// newPool returns workers that serve in order of arrival. A call leaves their queue
// at its deadline, but a job that has begun runs to its end.
func newPool(workers int, guard contender) service {
	busy := make(chan struct{}, workers)
	return func(ctx context.Context, job time.Duration) error {
		return guard(ctx, func(ctx context.Context) error {
			select {
			case busy <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			}
			time.Sleep(job)
			<-busy
			return ctx.Err()
		})
	}
}

type result struct{ calm, overload *tally }

// A tally is what became of the calls that were sent in one stage.
type tally struct {
	mu                         sync.Mutex
	offered, refused, timedOut int
	// served counts the calls answered in time, by the second in which they were sent.
	served []int
	// lateness is by how much the generator missed each call's time. It is part of the latency.
	latencies, lateness []time.Duration
	// settled has the latencies of the calls sent after the first second.
	settled []time.Duration
}

func (t *tally) add(sent, lateness, latency time.Duration, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.offered++
	t.lateness = append(t.lateness, lateness)
	switch {
	case errors.Is(err, errRefused):
		t.refused++
		return
	case err != nil:
		t.timedOut++
	default:
		t.served[sent/time.Second]++
	}
	t.latencies = append(t.latencies, latency)
	if sent >= time.Second {
		t.settled = append(t.settled, latency)
	}
}

func (t *tally) inTime() int { return t.offered - t.refused - t.timedOut }

func (t *tally) worstSecond() int {
	whole := t.served[:len(t.served)-1]
	return slices.Min(whole[min(1, len(whole)-1):])
}

// offer sends every contender the same Poisson arrivals and job times.
func offer(s settings, call service) result {
	random := rand.New(rand.NewPCG(1, 2))
	var wg sync.WaitGroup
	defer wg.Wait()
	stage := func(load float64, length time.Duration) *tally {
		t, start := &tally{served: make([]int, length/time.Second+1)}, time.Now()
		for sent := time.Duration(0); sent < length; sent += time.Duration(random.ExpFloat64() / load / s.capacity() * 1e9) {
			job := time.Duration(float64(s.job) * math.Exp(s.sigma*random.NormFloat64()-s.sigma*s.sigma/2))
			due := start.Add(sent)
			time.Sleep(time.Until(due))
			wg.Go(func() {
				ctx, cancel := context.WithDeadline(context.Background(), due.Add(s.deadline))
				defer cancel()
				lateness := time.Since(due)
				err := call(ctx, job)
				t.add(sent, lateness, time.Since(due), err)
			})
		}
		return t
	}
	return result{stage(0.5, s.calm), stage(s.load, s.overload)}
}
