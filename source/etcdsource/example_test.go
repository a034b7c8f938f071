package etcdsource_test

import (
	"context"
	"log"
	"log/slog"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/picket/picket"
	"github.com/picket/picket/source"
	"github.com/picket/picket/source/etcdsource"
)

func Example() {
	g, err := picket.New(picket.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	client, err := clientv3.New(clientv3.Config{Endpoints: []string{"localhost:2379"}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	store := etcdsource.New(etcdsource.Config{Client: client, Key: "/shop/rules"})
	w, err := source.Watch(context.Background(), g, store, source.Options{Copy: "/var/lib/shop/rules", Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	defer w.Close()
}
