// Package search lists the files of a project and finds the lines that match a pattern, leaving out what git ignores.
package search

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"buzz-hermes-acp/runtime/secret"
)

// Query says what to look for.
type Query struct {
	Dir        string // slash-separated, clean, relative to the root; "." is all. It may name one file.
	Pattern    string // a Go regular expression, matched against each line; "" lists the files instead
	IgnoreCase bool   // applies to Pattern only
	Glob       string // "" or a pattern that files must match: see matchGlob
	Limit      int    // the most matches returned; at least 1

	// Skip is optional. A file for which it returns true is neither read nor listed. It is called concurrently.
	Skip func(path string) bool
	// A line that holds one of Secrets does not match. Masking would not do, since whether it matches gives the secret away.
	Secrets secret.Set
}

// Match is a matching line, or a file of a listing.
type Match struct {
	Path string // relative to the root, with slashes
	Line int    // counted from 1; 0 in a listing
	Text string // valid UTF-8, cut to about 300 bytes around the match; "" in a listing
}

// Result is the same on every run over the same files.
type Result struct {
	Matches []Match // sorted by path, then line
	More    bool    // Limit left matches out
	Skipped int     // the files that Skip left out; with More, only those before the first match left out
}

// Run searches the project at root. It follows no symbolic link below root and reads only regular files.
// It passes over what it cannot read, unless that is q.Dir itself.
func Run(ctx context.Context, root string, q Query) (Result, error) {
	if q.Limit < 1 {
		return Result{}, fmt.Errorf("the limit must be at least 1, not %d", q.Limit)
	}
	names, err := splitPath(q.Dir)
	if err != nil {
		return Result{}, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	w, err := newWalker(ctx, fail, q)
	if err != nil {
		return Result{}, err
	}
	first := <-w.idle
	w.spawn(first, func() {
		if err := w.start(first, root, names); err != nil {
			fail(err)
		}
	})
	w.tasks.Wait()
	if err := context.Cause(ctx); err != nil {
		return Result{}, err
	}
	return w.found.result(), nil
}

// splitPath returns the names that lead from the root to path.
func splitPath(path string) ([]string, error) {
	if path == "." || path == "" {
		return nil, nil
	}
	if !filepath.IsLocal(path) || filepath.ToSlash(filepath.Clean(path)) != path {
		return nil, fmt.Errorf("%q is not a clean path inside the project", path)
	}
	return strings.Split(path, "/"), nil
}

// findings keeps the first matches in the order of paths, in whatever order they arrive.
type findings struct {
	limit int

	mu      sync.RWMutex
	matches []Match
	skipped []string
	last    string // once there are more matches than the limit, no path after this one can change the result
}

func (f *findings) add(matches ...Match) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.matches = append(f.matches, matches...)
	if f.last == "" || len(f.matches)/2 > f.limit {
		f.trim()
	}
}

// trim keeps one match more than the limit, which shows that there are more.
func (f *findings) trim() {
	if len(f.matches) > f.limit {
		slices.SortFunc(f.matches, compareMatches)
		f.matches = f.matches[:f.limit+1]
		f.last = f.matches[f.limit].Path
	}
}

func compareMatches(a, b Match) int {
	return cmp.Or(strings.Compare(a.Path, b.Path), a.Line-b.Line)
}

func (f *findings) skip(path string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.skipped = append(f.skipped, path)
}

// needs reports whether path, or anything below it, can still change the result.
func (f *findings) needs(path string) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.last == "" || path < f.last
}

// result is called once the walk has ended.
func (f *findings) result() Result {
	f.trim()
	slices.SortFunc(f.matches, compareMatches)
	result := Result{Matches: f.matches[:min(f.limit, len(f.matches))], More: f.last != ""}
	for _, path := range f.skipped {
		if f.needs(path) {
			result.Skipped++
		}
	}
	return result
}
