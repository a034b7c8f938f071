package picketgrpc_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/picket/picket"
	"github.com/picket/picket/adapter/picketgrpc"
)

func Example() {
	g, err := picket.New(picket.Config{Rules: picket.Rules{
		Flow: []picket.FlowRule{{Resource: "/grpc.health.v1.Health/Check", Limit: 2, Per: time.Hour}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(picketgrpc.UnaryServerInterceptor(g, picketgrpc.Options{})),
		grpc.ChainStreamInterceptor(picketgrpc.StreamServerInterceptor(g, picketgrpc.Options{})),
	)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	for range 3 {
		_, err := grpc_health_v1.NewHealthClient(conn).Check(context.Background(), &grpc_health_v1.HealthCheckRequest{})
		fmt.Println(status.Code(err))
	}
	// Output:
	// OK
	// OK
	// ResourceExhausted
}
