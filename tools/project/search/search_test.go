package search

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// tester is what *testing.T and *rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func write(t tester, root string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(root, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(text), 0o600))
	}
}

// project makes a project for a user who has no git configuration.
func project(t *testing.T, files map[string]string) string {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	for _, name := range []string{"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"} {
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
	root := t.TempDir()
	write(t, root, files)
	return root
}

// lines writes each match as a path, or as path:line:text.
func lines(result Result) (all []string) {
	for _, m := range result.Matches {
		if m.Line > 0 {
			m.Path += fmt.Sprintf(":%d:%s", m.Line, m.Text)
		}
		all = append(all, m.Path)
	}
	return all
}

func expect(t tester, root string, q Query, want ...string) Result {
	t.Helper()
	if q.Limit == 0 {
		q.Limit = 10000
	}
	result, err := Run(context.Background(), root, q)
	check(t, err)
	if got := lines(result); !slices.Equal(got, want) {
		t.Fatalf("%+v:\n got %q\nwant %q", q, got, want)
	}
	return result
}

func expectError(t *testing.T, root string, q Query, want string) {
	t.Helper()
	if _, err := Run(t.Context(), root, q); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%+v: got the error %v, want %q", q, err, want)
	}
}

func TestListsAndGreps(t *testing.T) {
	root := project(t, map[string]string{
		".gitignore": "out/\n", ".git/config": "one", "out/x": "one", "image": "one\n\x00",
		".hidden": "one", "a/b.go": "One\ntwo\none\n", "a.go": "none\n",
	})
	expect(t, root, Query{Dir: "."}, ".gitignore", ".hidden", "a.go", "a/b.go", "image")
	expect(t, root, Query{Dir: ".", Pattern: "one"}, ".hidden:1:one", "a.go:1:none", "a/b.go:3:one")
	expect(t, root, Query{Dir: "a", Pattern: "one", IgnoreCase: true}, "a/b.go:1:One", "a/b.go:3:one")
	expect(t, root, Query{Dir: "a/b.go", Pattern: "^t"}, "a/b.go:2:two")
	expect(t, root, Query{Dir: "a/b.go"}, "a/b.go")
	expect(t, root, Query{Dir: ".", Glob: "*.go"}, "a.go", "a/b.go")
}

func TestBadQueriesNameTheCause(t *testing.T) {
	root := project(t, map[string]string{".gitignore": "out/\n", "out/x": "", ".git/config": ""})
	for dir, want := range map[string]string{
		"out": "ignored", "out/x": "ignored", ".git": "ignored", "missing": "missing",
		"..": "inside the project", "out/../..": "inside the project", root: "inside the project",
	} {
		expectError(t, root, Query{Dir: dir, Limit: 1}, want)
	}
	expectError(t, root, Query{Pattern: "f(", Limit: 1}, "missing closing )")
	expectError(t, root, Query{Glob: "*.{go", Limit: 1}, "not closed")
	expectError(t, root, Query{Glob: "[a", Limit: 1}, "not closed")
	expectError(t, root, Query{Glob: strings.Repeat("{a,b}", 40), Limit: 1}, "more than 4 pairs")
	expectError(t, root, Query{Glob: strings.Repeat("{a}", 1<<20), Limit: 1}, "longer than 1024")
	expectError(t, root, Query{}, "at least 1")
	expectError(t, filepath.Join(root, "missing"), Query{Limit: 1}, "open the project")
}

func TestLimitKeepsTheFirstMatchesOnEveryRun(t *testing.T) {
	files := map[string]string{}
	var all []string
	for i := range 120 {
		name := fmt.Sprintf("d%d%s%d", i%7, []string{"/", ".", "/e/", "0"}[i%4], i)
		files[name], files[name+".key"] = "x\nx\n", "x\n"
		all = append(all, name)
	}
	slices.Sort(all)
	root := project(t, files)
	var want []string
	for _, name := range all {
		want = append(want, name+":1:x", name+":2:x")
	}
	skip := func(path string) bool { return strings.HasSuffix(path, ".key") }
	for limit := 1; limit <= len(want); limit++ {
		skipped := 0
		for _, name := range all {
			if limit == len(want) || name+".key" < all[limit/2] {
				skipped++
			}
		}
		got := expect(t, root, Query{Pattern: "x", Limit: limit, Skip: skip}, want[:limit]...)
		if got.More != (limit < len(want)) || got.Skipped != skipped {
			t.Fatalf("limit %d: More is %t, and Skipped is %d where %d is right", limit, got.More, got.Skipped, skipped)
		}
	}
}

func TestCancellingStopsTheWalk(t *testing.T) {
	files := map[string]string{}
	for i := range 100 {
		files[fmt.Sprint(i)] = ""
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var visited atomic.Int32
	_, err := Run(ctx, project(t, files), Query{Limit: 1000, Skip: func(string) bool {
		cancel()
		return visited.Add(1) < 0
	}})
	if !errors.Is(err, context.Canceled) || visited.Load() > maxWorkers {
		t.Fatalf("got %v after %d files", err, visited.Load())
	}
}

func TestPanicFailsOnlyTheSearch(t *testing.T) {
	root := project(t, map[string]string{"a/x": "", "b/x": ""})
	expectError(t, root, Query{Limit: 9, Skip: func(string) bool { panic("a bug") }}, "a bug")
}

func TestGlobs(t *testing.T) {
	paths := []string{"a.go", "a.ts", "é.go", "src/a.go", "src/x/b.ts", "lib/src/c.ts", "{a}"}
	for glob, want := range map[string]string{
		"*.go":            "a.go é.go src/a.go",
		"?.go":            "a.go é.go src/a.go",
		"!*.{go,ts}":      "{a}",
		"./*.go":          "a.go é.go",
		"src/**/*.ts":     "src/x/b.ts",
		"src/*.go":        "src/a.go",
		"src/":            "src/a.go src/x/b.ts lib/src/c.ts",
		"/{a.{g,t}?,lib}": "a.go a.ts lib/src/c.ts",
		`\{a\}`:           "{a}",
		"[{]*":            "{a}",
	} {
		matches, err := matchGlob(glob)
		check(t, err)
		got := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !matches(path) })
		if strings.Join(got, " ") != want {
			t.Errorf("%s matches %q, want %s", glob, got, want)
		}
	}
}
