package main

import (
	"context"
	"errors"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"

	"github.com/picket/picket"
)

var errRefused = errors.New("refused")

// A contender runs work, or returns errRefused.
type contender func(ctx context.Context, work func(context.Context) error) error

// newContender gives each its default settings. Only "told" knows the number of workers.
func newContender(name string, workers int) (contender, error) {
	switch name {
	case "failsafe":
		return newFailsafe(), nil
	case "picket":
		return newPicket()
	case "told":
		return newFixedLimit(workers), nil
	default:
		return func(ctx context.Context, work func(context.Context) error) error { return work(ctx) }, nil
	}
}

func newFailsafe() contender {
	limiter := adaptivelimiter.NewWithDefaults[any]()
	return func(ctx context.Context, work func(context.Context) error) error {
		permit, ok := limiter.TryAcquirePermit()
		if !ok {
			return errRefused
		}
		defer permit.Record()
		return work(ctx)
	}
}

func newPicket() (contender, error) {
	g, err := picket.New(picket.Config{Rules: picket.Rules{Adaptive: []picket.AdaptiveRule{{Resource: "search"}}}})
	return func(ctx context.Context, work func(context.Context) error) error {
		err := g.Do(ctx, "search", work, picket.Inbound())
		if errors.Is(err, picket.ErrBlocked) {
			return errRefused
		}
		return err
	}, err
}

func newFixedLimit(limit int) contender {
	places := make(chan struct{}, limit)
	return func(ctx context.Context, work func(context.Context) error) error {
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
			return work(ctx)
		default:
			return errRefused
		}
	}
}
