package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

const (
	readGap   = 70 * time.Millisecond
	saveEvery = 5 * time.Second
	firstApp  = "/api/v1/apps/app-0"
)

// browse reads what the pages do, one request after another, and saves rules now
// and then.
func browse(s settings, admin *client, f *fleet) error {
	ctx := context.Background()
	reads := []string{
		"/instances", "/resources?sort=p99", "/resource?resource=R", "/tree", "/rules/status", "/breakers", "/events", "/revisions",
		"/series?range=1m&resource=R", "/series?range=15m&resource=R", "/series?range=1h&resource=R", "/series?range=24h&resource=R",
		"/series?range=24h&resource=R&instance=host-0", "/series?range=24h",
	}
	const list, save, spread = "all applications", "save", "save until every agent has it"
	resource := strings.NewReplacer("=R", "="+url.QueryEscape(resourceName(s.resources/2)))
	times := map[string][]time.Duration{}
	timed := func(name, method, path string, body []byte, into any) error {
		began := time.Now()
		err := admin.do(ctx, method, path, body, into)
		times[name] = append(times[name], time.Since(began))
		return err
	}

	time.Sleep(5 * time.Second) // the backlog goes to disk
	reports, began := f.reports.Load(), time.Now()
	for saved := began; time.Since(began) < s.length; {
		err := timed(list, http.MethodGet, "/api/v1/apps", nil, nil)
		for _, read := range reads {
			time.Sleep(readGap)
			err = errors.Join(err, timed(read, http.MethodGet, firstApp+resource.Replace(read), nil, nil))
		}
		if err == nil && time.Since(saved) > saveEvery {
			var answer struct{ Revision int64 }
			saved = time.Now()
			err = timed(save, http.MethodPut, firstApp+"/rules", ruleDocument(s.resources, len(times[save])), &answer)
			behind := func(a *agent) bool { return a.app == appName(0) && a.revision.Load() < answer.Revision }
			for slices.ContainsFunc(f.agents, behind) && time.Since(saved) < time.Minute {
				time.Sleep(time.Millisecond)
			}
			times[spread] = append(times[spread], time.Since(saved))
		}
		if err != nil {
			return err
		}
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "request\tcount\tmedian ms\tp95 ms\tslowest ms")
	for _, name := range slices.Concat([]string{list}, reads, []string{save, spread}) {
		if t := slices.Sorted(slices.Values(times[name])); len(t) > 0 {
			fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\n", name, len(t), t[len(t)/2].Milliseconds(), t[len(t)*95/100].Milliseconds(), t[len(t)-1].Milliseconds())
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Printf("reports: %.0f a second, %d failed, with a detail every %d s\n",
		float64(f.reports.Load()-reports)/time.Since(began).Seconds(), f.failures.Load(), f.detailEvery.Load())
	return verify(ctx, s, admin, resource.Replace("&resource=R"))
}

// verify makes sure that the console was not fast because it dropped something.
func verify(ctx context.Context, s settings, admin *client, resource string) error {
	want := float64((s.agents + s.apps - 1) / s.apps * callsPerSecond)
	for _, span := range []string{"1m", "24h"} {
		var series struct{ Passed []float64 }
		if err := admin.do(ctx, http.MethodGet, firstApp+"/series?range="+span+resource, nil, &series); err != nil {
			return err
		}
		all := len(series.Passed)
		exact := len(slices.DeleteFunc(series.Passed, func(rate float64) bool { return rate != want }))
		fmt.Printf("the chart of %s has exactly what was sent in %d of %d points\n", span, exact, all)
	}
	var list struct{ Instances []struct{ Warnings []string } }
	if err := admin.do(ctx, http.MethodGet, firstApp+"/instances", nil, &list); err != nil {
		return err
	}
	for _, in := range list.Instances {
		if len(in.Warnings) > 0 {
			return errors.New(in.Warnings[0])
		}
	}
	var status struct{ StorageBytes int64 }
	err := admin.do(ctx, http.MethodGet, "/api/v1/status", nil, &status)
	fmt.Printf("history on disk: %d MB\n", status.StorageBytes/1e6)
	return err
}
