package picket_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/picket/picket"
)

// audit refuses anonymous callers, and reports how the others fare.
type audit struct{}

func (audit) Enter(c picket.Call) error {
	if c.Origin() == "" {
		return errors.New("who is calling?")
	}
	verdict := c.Next() // runs the rest of the chain
	fmt.Println(c.Origin(), "admitted:", verdict == nil)
	return verdict
}

func (audit) Exit(c picket.Call) { fmt.Println(c.Origin(), "ended in", c.Outcome()) }

func ExampleSlot() {
	g, err := picket.New(picket.Config{Chain: func(chain *picket.Chain) {
		if chain.Resource() == "refund" {
			if err := chain.InsertBefore(picket.SlotAuthority, "audit", audit{}); err != nil {
				log.Fatal(err)
			}
		}
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	refund := func(context.Context) error { return nil }
	fmt.Println(g.Do(picket.WithOrigin(context.Background(), "support"), "refund", refund))
	fmt.Println(g.Do(context.Background(), "refund", refund))
	// Output:
	// support admitted: true
	// support ended in success
	// <nil>
	// picket: "refund" blocked by custom rule "audit": who is calling?
}
