package agent_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/picket/picket"
	"github.com/picket/picket/agent"
)

func Example() {
	url, token, stop := startConsole()
	defer stop()

	g, err := picket.New(picket.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	link, err := agent.Start(g, agent.Config{URL: url, App: "shop", Token: token})
	if err != nil {
		log.Fatal(err)
	}
	defer link.Close()

	// Optional: wait for the console's rules before serving.
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := link.Wait(ctx); err != nil {
		log.Print(err)
	}
	fmt.Println(g.Sources()[0].Name)
	// Output: console
}
