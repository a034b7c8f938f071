package nacossource_test

import (
	"context"
	"log"
	"log/slog"

	"github.com/picket/picket"
	"github.com/picket/picket/source"
	"github.com/picket/picket/source/nacossource"
)

func Example() {
	g, err := picket.New(picket.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	// Sentinel keeps one document for each kind of rule. Their rules add up.
	for _, dataID := range []string{"shop-flow-rules", "shop-degrade-rules"} {
		store := nacossource.New(nacossource.Config{
			Servers: []string{"http://localhost:8848/nacos"}, Group: "SENTINEL_GROUP", DataID: dataID,
		})
		w, err := source.Watch(context.Background(), g, store, source.Options{Logger: slog.Default()})
		if err != nil {
			log.Fatal(err)
		}
		defer w.Close()
	}
}
