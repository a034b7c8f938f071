package source_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picket/picket/source"
	"github.com/picket/picket/source/internal/sourcetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func relink(t *testing.T, target, link string) {
	t.Helper()
	must(t, os.Symlink(target, link+".new"))
	must(t, os.Rename(link+".new", link))
}

func TestFileIsFollowedHoweverItIsReplaced(t *testing.T) {
	for name, replace := range map[string]func(t *testing.T, path string, version int){
		"in place": func(t *testing.T, path string, version int) {
			write(t, path, sourcetest.Document(version))
		},
		"same size and time": func(t *testing.T, path string, version int) {
			write(t, path, sourcetest.Document(version))
			must(t, os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)))
		},
		"rename": func(t *testing.T, path string, version int) {
			write(t, path+"~", sourcetest.Document(version))
			must(t, os.Rename(path+"~", path))
		},
		"symlink": func(t *testing.T, path string, version int) {
			write(t, fmt.Sprint(path, version), sourcetest.Document(version))
			relink(t, fmt.Sprint(path, version), path)
		},
		"ConfigMap": func(t *testing.T, path string, version int) {
			dir, generation := filepath.Dir(path), fmt.Sprint("..v", version)
			write(t, filepath.Join(dir, generation, "rules.yaml"), sourcetest.Document(version))
			relink(t, generation, filepath.Join(dir, "..data"))
			if version == 1 {
				must(t, os.Symlink("..data/rules.yaml", path))
			}
			must(t, os.RemoveAll(filepath.Join(dir, fmt.Sprint("..v", version-1))))
		},
		"directory deleted": func(t *testing.T, path string, version int) {
			must(t, os.RemoveAll(filepath.Dir(path)))
			time.Sleep(200 * time.Millisecond)
			write(t, path, sourcetest.Document(version))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "etc", "rules.yaml")
				replace(t, path, 1)
				g := sourcetest.Watch(t, source.File(path), source.Options{})
				for version := 2; version <= 4; version++ {
					replace(t, path, version)
					time.Sleep(501 * time.Millisecond)
					if got := g.Status(); g.Limit() != version || got.Failures != 0 {
						t.Fatalf("version %d: limit %d, status %+v", version, g.Limit(), got)
					}
				}
			})
		})
	}
}

func TestFileEdits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "rules.yaml")
		write(t, path, sourcetest.Document(1))
		g := sourcetest.Watch(t, source.File(path), source.Options{})
		g.Edits(func(document string) { write(t, path, document) }, func() { must(t, os.Remove(path)) })
	})
}

// Half of a YAML file is often a valid file with fewer rules.
func TestFileBeingWrittenIsNotLoaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "rules.yaml")
		write(t, path, sourcetest.Document(1))
		g := sourcetest.Watch(t, source.File(path), source.Options{})
		content := "version: 1\nflow:\n"
		for i := range 20 {
			content += fmt.Sprintf("  - {resource: r%d, limit: 9}\n", i)
			write(t, path, content)
			time.Sleep(240 * time.Millisecond)
		}
		g.Loads(9)
		if got := g.Status(); got.Loads != 2 || got.Rules != 20 {
			t.Errorf("status %+v, want 20 rules from the second load", got)
		}
	})
}

func TestFileThatCannotBeRead(t *testing.T) {
	dir, g := t.TempDir(), sourcetest.NewGuard(t)
	huge := filepath.Join(dir, "huge")
	write(t, huge, "")
	must(t, os.Truncate(huge, 1<<30))
	for path, want := range map[string]string{dir: "not a regular file", huge: "larger than 16 MiB"} {
		if _, err := source.Watch(t.Context(), g.Guard, source.File(path), source.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	if _, err := source.Watch(t.Context(), g.Guard, source.File(huge+"-not"), source.Options{}); !errors.Is(err, source.ErrNotFound) {
		t.Errorf("missing file: %v", err)
	}
}
