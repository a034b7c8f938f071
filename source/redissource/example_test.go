package redissource_test

import (
	"context"
	"log"
	"log/slog"

	"github.com/redis/go-redis/v9"

	"github.com/picket/picket"
	"github.com/picket/picket/source"
	"github.com/picket/picket/source/redissource"
)

func Example() {
	g, err := picket.New(picket.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()

	store := redissource.New(redissource.Config{Client: client, Key: "shop-rules", Channel: "shop-rules-changed"})
	w, err := source.Watch(context.Background(), g, store, source.Options{Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	defer w.Close()
}
