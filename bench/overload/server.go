package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// serve prints its address and answers on one core until standard input ends.
func serve(s settings) error {
	runtime.GOMAXPROCS(1)
	guard, err := newContender(s.serveGuarding, 1)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		job, _ := time.ParseDuration(r.URL.RawQuery)
		err := guard(r.Context(), func(ctx context.Context) error {
			compute(job)
			return ctx.Err()
		})
		if errors.Is(err, errRefused) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})}
	go server.Serve(listener) //nolint:errcheck // it ends with the process
	fmt.Println(listener.Addr())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// compute holds the core for job, however often it is preempted. It counts time
// and not rounds, because a shared host's cores change speed during a run.
func compute(job time.Duration) {
	const preempted = 100 * time.Microsecond // far longer than a round
	var block [1024]byte
	for last := time.Now(); job > 0; {
		sum := sha256.Sum256(block[:])
		copy(block[:], sum[:])
		now := time.Now()
		job -= min(now.Sub(last), preempted)
		last = now
	}
}

// loadServer starts the server in a process of its own and sends it calls over loopback.
func loadServer(s settings, name string) (result, error) {
	runtime.GOMAXPROCS(max(runtime.NumCPU()-1, 1))
	self, err := os.Executable()
	if err != nil {
		return result{}, err
	}
	cmd := exec.Command(self, "-serve", name)
	cmd.Stderr = os.Stderr
	_, inErr := cmd.StdinPipe() // closes if this process dies
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return result{}, err
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	var address string
	if _, err := fmt.Fscanln(out, &address); err != nil {
		return result{}, fmt.Errorf("reading the server's address: %w", err)
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
	defer client.CloseIdleConnections()
	return offer(s, func(ctx context.Context, job time.Duration) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s/?%dns", address, job), nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errRefused
		}
		return nil
	}), nil
}
