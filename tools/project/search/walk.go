package search

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"buzz-hermes-acp/runtime/panics"
)

const (
	// maxWorkers bounds the memory of a search, since each worker has its own buffer.
	maxWorkers = 8
	// filesPerTask makes a task worth the cost of handing it to another worker.
	filesPerTask = 32
)

// walker visits the files of one query.
type walker struct {
	ctx     context.Context
	fail    func(error) // ends the search
	tasks   sync.WaitGroup
	pattern *pattern // nil in a listing
	glob    func(path string) bool
	skip    func(path string) bool
	idle    chan *scanner // one for each worker that has nothing to do
	found   findings
}

// openDir is a directory of the project that is being searched.
type openDir struct {
	dir    *os.Root // a link that is made during the search cannot lead out of it
	prefix string   // its path from the root with a final slash, or "" for the root
	rules  ignoreRules
	users  atomic.Int32 // the workers that need dir to stay open
}

func newOpenDir(dir *os.Root, prefix string, rules ignoreRules) *openDir {
	p := &openDir{dir: dir, prefix: prefix, rules: rules}
	p.users.Store(1)
	return p
}

func (p *openDir) release() {
	if p.users.Add(-1) == 0 {
		p.dir.Close()
	}
}

func newWalker(ctx context.Context, fail func(error), q Query) (*walker, error) {
	w := &walker{ctx: ctx, fail: fail, skip: q.Skip, found: findings{limit: q.Limit}}
	var err error
	if w.glob, err = matchGlob(q.Glob); err != nil {
		return nil, err
	}
	if q.Pattern != "" {
		if w.pattern, err = compilePattern(q.Pattern, q.IgnoreCase); err != nil {
			return nil, err
		}
	}
	w.idle = make(chan *scanner, min(runtime.GOMAXPROCS(0), maxWorkers))
	for range cap(w.idle) {
		w.idle <- newScanner(w.pattern, q.Secrets)
	}
	return w, nil
}

// spawn runs a task as the worker that owns s. A panic fails the search and not the process.
func (w *walker) spawn(s *scanner, task func()) {
	w.tasks.Go(func() {
		defer panics.Recover(w.fail)
		defer func() { w.idle <- s }()
		task()
	})
}

// start searches the directory or file that names lead to.
func (w *walker) start(s *scanner, root string, names []string) error {
	rules, ignored, err := rulesAbove(root, names)
	if err != nil {
		return err
	}
	if ignored {
		return fmt.Errorf("%q is ignored by git, so it is not searched", cmp.Or(strings.Join(names, "/"), root))
	}
	dir, err := os.OpenRoot(root)
	if err != nil {
		return fmt.Errorf("open the project: %w", err)
	}
	at := newOpenDir(dir, "", rules)
	defer at.release()
	for i, name := range names {
		path := at.prefix + name
		info, err := os.Lstat(filepath.Join(root, path))
		switch {
		case err != nil:
			return err
		case info.Mode().Type() == fs.ModeSymlink:
			return fmt.Errorf("%q is a symbolic link, which a search does not follow", path)
		case info.Mode().IsRegular() && i == len(names)-1:
			return w.visitFile(s, at, name)
		case !info.IsDir():
			return fmt.Errorf("%q is neither a directory nor a regular file that can be searched", path)
		}
		child, err := at.dir.OpenRoot(name)
		if err != nil {
			return fmt.Errorf("open %q: %w", path, err)
		}
		at.dir.Close()
		at.dir, at.prefix = child, path+"/"
	}
	return w.visitDirectory(s, at)
}

// visitDirectory searches a directory whose own ignore files are not yet in at.rules.
// It takes the entries in order, so that a search with many matches ends early.
func (w *walker) visitDirectory(s *scanner, at *openDir) error {
	entries, err := fs.ReadDir(at.dir.FS(), ".")
	if err != nil {
		return fmt.Errorf("read the directory %q: %w", at.prefix, err)
	}
	at.rules = at.rules.enter(func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	})
	for len(entries) > 0 {
		size := 1
		for size < min(len(entries), filesPerTask) && !entries[size-1].IsDir() {
			size++
		}
		task := entries[:size]
		entries = entries[size:]
		idle := w.idle
		if len(entries) == 0 {
			idle = nil // This worker has nothing else to do here, so it does the last task itself.
		}
		select {
		case other := <-idle:
			at.users.Add(1)
			w.spawn(other, func() {
				defer at.release()
				w.visitEntries(other, at, task)
			})
		default:
			w.visitEntries(s, at, task)
		}
	}
	return nil
}

// visitEntries passes over the entries that cannot be read.
func (w *walker) visitEntries(s *scanner, at *openDir, entries []fs.DirEntry) {
	for _, entry := range entries {
		name := entry.Name()
		if w.ctx.Err() != nil || !w.found.needs(at.prefix+name) {
			return
		}
		switch {
		case at.rules.ignores(name, entry.IsDir()):
		case entry.Type().IsRegular():
			_ = w.visitFile(s, at, name)
		case entry.IsDir():
			if child, err := at.dir.OpenRoot(name); err == nil {
				below := newOpenDir(child, at.prefix+name+"/", at.rules.below(name))
				_ = w.visitDirectory(s, below)
				below.release()
			}
		}
	}
}

func (w *walker) visitFile(s *scanner, at *openDir, name string) error {
	path := at.prefix + name
	switch {
	case !w.glob(path):
	case w.skip != nil && w.skip(path):
		w.found.skip(path)
	case w.pattern == nil:
		w.found.add(Match{Path: path})
	default:
		file, err := at.dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may have become a pipe
		if err != nil {
			return fmt.Errorf("open %q: %w", path, err)
		}
		defer file.Close()
		if matches := s.scan(w.ctx, file, path, w.found.limit); len(matches) > 0 {
			w.found.add(matches...)
		}
	}
	return nil
}
