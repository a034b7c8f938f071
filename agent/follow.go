package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/picket/picket/internal/wire"
	"github.com/picket/picket/rulefile"
)

// pollGap keeps a server that answers at once from making the agent spin.
const pollGap = 100 * time.Millisecond

// follow keeps the console's orders in force.
func (a *Agent) follow(ctx context.Context) {
	var lost outage
	version := ""
	synced := sync.OnceFunc(func() { close(a.synced) })
	for wait := time.Duration(0); sleep(ctx, wait); {
		orders, err := a.remote.orders(ctx, version)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			var news bool
			if wait, news = lost.fail(err); news {
				a.guard.FailSource(Source, err)
				a.log.Warn("picket: no rules from the console, so the last ones stay", "error", err)
			}
			version = "" // so that the next answer comes at once, and clears the error
			continue
		}
		if wait = pollGap; lost.end() {
			a.log.Info("picket: the console is back")
		}
		if orders == nil {
			continue
		}
		if version = orders.Version; a.apply(orders) == nil {
			a.saveCache(orders)
			synced()
		}
	}
}

// apply puts orders in force, and tells the console how that went.
func (a *Agent) apply(orders *wire.Orders) error {
	for resource := range a.forced {
		if orders.Forced[resource] == "" {
			a.guard.ReleaseBreaker(resource)
		}
	}
	a.forced = orders.Forced
	for resource, state := range a.forced {
		if err := a.guard.ForceBreaker(resource, state); err != nil {
			a.log.Error("picket: a breaker could not be forced", "resource", resource, "error", err)
		}
	}

	// A console without rules may have lost them. That clears none.
	if orders.Revision == 0 {
		kept, _ := a.guard.SourceRules(Source)
		return a.guard.SetSource(Source, kept)
	}
	rules, _, err := rulefile.Parse(orders.Rules)
	if err != nil {
		a.guard.FailSource(Source, err)
	} else {
		err = a.guard.SetSource(Source, rules)
	}
	if news := a.outbox.setRevision(orders.Revision, err); err != nil {
		a.log.Error("picket: the console's rules are refused, so the last ones stay", "revision", orders.Revision, "error", err)
	} else if news {
		a.log.Info("picket: the console's rules are in force", "revision", orders.Revision, "rules", rules.Len())
	}
	return err
}

// A cache is the content of Config.CacheFile.
type cache struct {
	App string `json:"app"`
	wire.Orders
}

func (a *Agent) loadCache() {
	if a.config.CacheFile == "" {
		return
	}
	var c cache
	data, err := os.ReadFile(a.config.CacheFile)
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err == nil && c.App != a.config.App {
		err = fmt.Errorf("it is for the application %q", c.App)
	}
	if err == nil {
		err = a.apply(&c.Orders)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		a.log.Warn("picket: the copy of the console's rules is not used", "file", a.config.CacheFile, "error", err)
	}
}

func (a *Agent) saveCache(orders *wire.Orders) {
	if a.config.CacheFile == "" {
		return
	}
	c := cache{a.config.App, *orders}
	var err error
	if c.Revision == 0 {
		kept, _ := a.guard.SourceRules(Source)
		c.Revision = a.outbox.revision()
		c.Rules, err = rulefile.MarshalJSON(kept)
	}
	if err == nil {
		err = replaceFile(a.config.CacheFile, c)
	}
	if err != nil {
		a.log.Warn("picket: the copy of the console's rules was not written", "error", err)
	}
}

// replaceFile writes JSON so that a crash leaves the old file or the new one.
func replaceFile(path string, content any) error {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(json.NewEncoder(f).Encode(content), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
