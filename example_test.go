package picket_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/picket/picket"
)

func Example() {
	g, err := picket.New(picket.Config{Rules: picket.Rules{
		Flow: []picket.FlowRule{{Resource: "checkout", Limit: 2, Per: time.Minute}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	for range 3 {
		err := g.Do(context.Background(), "checkout", func(context.Context) error {
			fmt.Println("paid")
			return nil
		})
		if block, ok := errors.AsType[*picket.BlockError](err); ok {
			fmt.Println("refused by", block.Rule)
		}
	}
	// Output:
	// paid
	// paid
	// refused by flow:checkout:per=1m
}

// The two-step form allocates nothing. Here each user has a limit of their own.
func ExampleGuard_Enter() {
	g, err := picket.New(picket.Config{Rules: picket.Rules{
		HotKeys: []picket.HotKeyRule{{Resource: "login", Limit: 1, Per: time.Minute}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	login := func(ctx context.Context, user string) (err error) {
		e, err := g.Enter(ctx, "login", picket.Key(user))
		if err != nil {
			return err
		}
		defer e.Done(&err)
		return nil // check the password with e.Context()
	}
	for _, user := range []string{"u1", "u2", "u1"} {
		fmt.Println(user, errors.Is(login(context.Background(), user), picket.ErrBlocked))
	}
	// Output:
	// u1 false
	// u2 false
	// u1 true
}

// Once the breaker is open, the fallback answers and the service is left alone.
func ExampleDoValue() {
	g, err := picket.New(picket.Config{Rules: picket.Rules{
		Breakers: []picket.BreakerRule{{Resource: "prices", ErrorCount: new(0), MinCalls: 1, OpenFor: time.Minute}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	for range 2 {
		fmt.Println(picket.DoValue(context.Background(), g, "prices",
			func(context.Context) (int, error) { return 0, errors.New("connection refused") },
			func(context.Context, *picket.BlockError) (int, error) { return 42, nil },
		))
	}
	// Output:
	// 0 connection refused
	// 42 <nil>
}

func ExampleGuard_Tree() {
	g, err := picket.New(picket.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	_ = g.Do(picket.WithEntrance(context.Background(), "web"), "checkout", func(ctx context.Context) error {
		return g.Do(ctx, "db", func(context.Context) error { return nil }, picket.Count(3))
	})

	var show func(n picket.TreeNode, indent string)
	show = func(n picket.TreeNode, indent string) {
		for _, child := range n.Children {
			fmt.Printf("%s%s: %d\n", indent, child.Name, child.Stats.Total.Passed)
			show(child, indent+"  ")
		}
	}
	show(g.Tree(), "")
	// Output:
	// web: 1
	//   checkout: 1
	//     db: 3
}
