package main

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

type server struct {
	url    string
	client *redis.Client
	cmd    *exec.Cmd
}

func startRedis() (*server, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l.Close()
	addr := l.Addr().String()
	host, port, _ := net.SplitHostPort(addr)
	s := &server{url: "redis://" + addr, cmd: exec.Command("redis-server", "--bind", host, "--port", port, "--save", "")}
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	s.client = redis.NewClient(&redis.Options{Addr: addr, PoolSize: 64})
	for range 100 {
		time.Sleep(100 * time.Millisecond)
		if err = s.client.Ping(context.Background()).Err(); err == nil {
			return s, nil
		}
	}
	s.stop()
	return nil, fmt.Errorf("redis-server did not start: %w", err)
}

func (s *server) stop() {
	s.client.Close()
	_ = s.cmd.Process.Kill() // fails only if it has exited
	_ = s.cmd.Wait()
}

// A usage is what Redis has done: in all, or per second.
type usage struct{ scripts, cpuSeconds float64 }

func (s *server) usage() usage {
	info := s.client.Info(context.Background(), "all").Val()
	number := func(after string) (n float64) {
		_, rest, _ := strings.Cut(info, after)
		_, _ = fmt.Sscanf(rest, "%f", &n) // absent until first used
		return n
	}
	return usage{number("cmdstat_evalsha:calls="), number("used_cpu_sys:") + number("used_cpu_user:")}
}

// watch returns the usage per second between two times to come.
func (s *server) watch(start, end time.Time) usage {
	time.Sleep(time.Until(start))
	before := s.usage()
	time.Sleep(time.Until(end))
	after, seconds := s.usage(), end.Sub(start).Seconds()
	return usage{(after.scripts - before.scripts) / seconds, (after.cpuSeconds - before.cpuSeconds) / seconds}
}
