package source_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/picket/picket"
	"github.com/picket/picket/source"
)

func Example() {
	g, err := picket.New(picket.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	// From here on, edits to the file are in force within half a second.
	w, err := source.Watch(context.Background(), g, source.File("testdata/rules.yaml"), source.Options{Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	defer w.Close()

	rule := g.Rules().Flow[0]
	fmt.Println(rule.Resource, rule.Limit)
	// Output: checkout 100
}
