//go:build unix

package main

import (
	"io"
	"os"
	"strings"
	"testing"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// A write to a closed pipe ends the process, and no deferred call runs.
func TestSuggestHasNoCopyOfTheLogToLeaveBehind(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	cmd := rulesSuggestCommand()
	cmd.SetArgs([]string{"-"})
	cmd.SetIn(strings.NewReader(`192.0.2.1 - - [02/Mar/2026:12:00:00 +0000] "GET / HTTP/1.1" 200 12`))
	cmd.SetErr(io.Discard)
	wrote := false
	cmd.SetOut(writerFunc(func(p []byte) (int, error) {
		if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
			t.Errorf("temporary files: %v, %v", files, err)
		}
		wrote = true
		return len(p), nil
	}))
	if err := cmd.ExecuteContext(t.Context()); err != nil || !wrote {
		t.Errorf("wrote %v, %v", wrote, err)
	}
}
