// Console measures "picket console" under a large fleet, with a day of history
// stored: its memory and CPU, how long each read of the API takes, and how long a
// saved rule takes to reach every agent.
//
// The console is the real binary in a process of its own. The agents are
// simulated, since real Guards with this much traffic need more cores than the
// console does, but they speak the real protocol and all report at the same moment.
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

type settings struct {
	agents, apps, resources int
	length                  time.Duration
	picket, data            string
}

func main() {
	var s settings
	flag.IntVar(&s.agents, "agents", 200, "agents")
	flag.IntVar(&s.apps, "apps", 1, "applications that they are spread over")
	flag.IntVar(&s.resources, "resources", 200, "busy resources of each agent")
	flag.DurationVar(&s.length, "for", time.Minute, "time to measure; 0 only fills -data")
	flag.StringVar(&s.picket, "picket", "", "the binary (default: build it)")
	flag.StringVar(&s.data, "data", "", "data directory, which is filled unless it exists (default: a temporary one)")
	flag.Parse()
	if err := run(s); err != nil {
		fmt.Fprintln(os.Stderr, "console:", err)
		os.Exit(1)
	}
}

func run(s settings) error {
	if s.apps < 1 || s.agents < s.apps || s.resources < 1 {
		return errors.New("-apps and -resources must be positive, and -agents at least -apps")
	}
	temp, err := os.MkdirTemp("", "picket-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	if s.data == "" {
		s.data = filepath.Join(temp, "data")
	}
	if _, err := os.Stat(s.data); err != nil {
		if err := fillHistory(s); err != nil {
			return err
		}
	}
	if s.length == 0 {
		return nil
	}
	if s.picket == "" {
		s.picket = filepath.Join(temp, "picket")
		build := exec.Command("go", "build", "-C", "..", "-o", s.picket, "./cmd/picket")
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	return measure(s)
}

func measure(s settings) error {
	admin := &client{token: rand.Text()}
	console := exec.Command(s.picket, "console", "--listen", "127.0.0.1:0", "--data", s.data)
	console.Env = append(os.Environ(), "PICKET_ADMIN_TOKEN="+admin.token)
	log, err := console.StderrPipe()
	if err != nil {
		return err
	}
	began := time.Now()
	if err := console.Start(); err != nil {
		return err
	}
	defer func() { _ = console.Process.Kill() }()
	lines := bufio.NewScanner(log)
	lines.Scan()
	found := regexp.MustCompile(`url=(\S+)`).FindStringSubmatch(lines.Text())
	if found == nil {
		return fmt.Errorf("the console did not start: %s", lines.Text())
	}
	admin.url = found[1]
	go func() {
		for trouble := regexp.MustCompile("level=(WARN|ERROR)"); lines.Scan(); {
			if trouble.Match(lines.Bytes()) {
				fmt.Fprintln(os.Stderr, lines.Text())
			}
		}
	}()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	fleet, err := startFleet(ctx, s, admin)
	if err != nil {
		return err
	}
	if err := browse(s, admin, fleet); err != nil {
		return err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", console.Process.Pid))
	if peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); err == nil && peak != nil {
		kib, _ := strconv.Atoi(string(peak[1]))
		fmt.Printf("peak resident memory: %d MB\n", kib*1024/1e6)
	}
	stop()
	if err := errors.Join(console.Process.Signal(os.Interrupt), console.Wait()); err != nil {
		return err
	}
	used := console.ProcessState.UserTime() + console.ProcessState.SystemTime()
	fmt.Printf("CPU, with the reads above: %.2f cores\n", used.Seconds()/time.Since(began).Seconds())
	return nil
}
