package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestDemoJSON(t *testing.T) {
	var stdout, stderr strings.Builder
	if status := run(t.Context(), []string{"demo", "--for", "1s", "--json"}, nil, &stdout, &stderr); status != exitDone {
		t.Fatalf("status %d: %s", status, &stderr)
	}
	var totals map[string]int
	err := json.Unmarshal([]byte(stdout.String()), &totals)
	if _, hasBlocked := totals["blocked"]; err != nil || len(totals) != 2 || totals["passed"] == 0 || !hasBlocked {
		t.Errorf("standard output is %q (%v), want only the totals", &stdout, err)
	}
	if !strings.Contains(stderr.String(), "== recovery") {
		t.Errorf("standard error lacks the story:\n%s", &stderr)
	}
	if status := run(t.Context(), []string{"demo", "--for", "-1s"}, nil, &stdout, &stderr); status != exitUsage {
		t.Errorf("a negative --for gives status %d", status)
	}
}
