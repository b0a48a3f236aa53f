package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/runtime/wait"
)

// maxLockPoll bounds how long a lock stays free while somebody waits for it.
const maxLockPoll = 50 * time.Millisecond

// Lock excludes other goroutines and processes. The kernel releases it if its holder is killed.
type Lock struct{ file *flock.Flock }

// Lock waits for the named lock.
func (s *Store) Lock(ctx context.Context, name string) (*Lock, error) {
	return Await(ctx, func() (*Lock, error) { return s.TryLock(name) })
}

// Await calls try until it returns a lock or an error, or ctx ends.
func Await[L any](ctx context.Context, try func() (*L, error)) (*L, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, maxLockPoll) {
		lock, err := try()
		if lock != nil || err != nil {
			return lock, err
		}
		if !wait.For(ctx, pause) {
			return nil, context.Cause(ctx)
		}
	}
}

// TryLock returns the named lock, or nil if somebody holds it.
func (s *Store) TryLock(name string) (*Lock, error) {
	dir := s.lockDir()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, s.explain(err)
	}
	for {
		// The file is empty. A command that root runs on a service's state must leave it open to the service.
		file := flock.New(filepath.Join(dir, digest(name)), flock.SetPermissions(0o644))
		locked, err := file.TryLock()
		if !locked {
			return nil, s.explain(err)
		}
		// The last holder may have removed the file after we opened it. A lock on that file
		// excludes nobody, so it only counts if the name still leads to it.
		held, heldErr := file.Stat()
		named, namedErr := os.Stat(file.Path())
		if heldErr == nil && namedErr == nil && os.SameFile(held, named) {
			return &Lock{file}, nil
		}
		file.Close()
		if err := errors.Join(heldErr, namedErr); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, s.explain(err)
		}
	}
}

// IsLocked reports whether somebody holds the named lock. It is quick for a lock that is seldom taken.
func (s *Store) IsLocked(name string) bool {
	if _, err := os.Stat(filepath.Join(s.lockDir(), digest(name))); err != nil {
		return false
	}
	lock, err := s.TryLock(name) // a holder that was killed has left its file behind
	if lock != nil {
		lock.Release()
	}
	return lock == nil && err == nil
}

// Release unlocks, and removes the file so that files do not pile up.
func (l *Lock) Release() {
	if runtime.GOOS == "windows" {
		// Windows removes no file that is open, which also protects the next holder.
		l.file.Close()
		os.Remove(l.file.Path())
		return
	}
	os.Remove(l.file.Path())
	l.file.Close()
}

// digest turns any name into one that is safe in a path or a URL.
func digest(name string) string { return textutil.Digest(name)[:32] }
