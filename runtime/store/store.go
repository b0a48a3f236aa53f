// Package store is the state that all processes of one agent share: a SQLite file, and operating
// system locks beside it. Bodies that belong to other packages are kept as opaque bytes.
package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// lockTimeout bounds each wait for the file: behind this process's other transactions, behind
	// another process's write, and behind another process that is opening it.
	lockTimeout = 20 * time.Second
	// readWait is how long a read waits for the main connection before it uses the spare one.
	readWait = 10 * time.Millisecond
)

// Store is one state directory. It is opened on first need, so making one costs nothing, and it
// is safe for concurrent use by goroutines and processes.
type Store struct {
	dir        string
	migrations []string
	// CachePages, if it is set before the first use, bounds the pages that each connection keeps in memory.
	CachePages int

	// The spare connection serves reads while a write holds up the main one. Most processes never open it.
	main, spare *connection
	opened      atomic.Bool // if the file is missing after that, it can be restored
}

// New returns the store in dir, which need not exist.
func New(dir string) *Store {
	return &Store{dir: dir, migrations: migrations(), main: newConnection(), spare: newConnection()}
}

// Dir returns the state directory.
func (s *Store) Dir() string { return s.dir }

func (s *Store) path() string { return filepath.Join(s.dir, "state.db") }

func (s *Store) lockDir() string { return filepath.Join(s.dir, "locks") }

// Exists reports whether anything was ever stored, so that a reader need not create the file.
func (s *Store) Exists() bool {
	_, err := os.Stat(s.path())
	return !errors.Is(err, fs.ErrNotExist) || s.opened.Load()
}

// IsComplete reports whether the file and the directory of locks are both there, so that using the store makes neither.
func (s *Store) IsComplete() bool {
	_, fileErr := os.Stat(s.path())
	_, locksErr := os.Stat(s.lockDir())
	return fileErr == nil && locksErr == nil
}

// Read runs fn on one consistent view, and does not wait for writes. Fn must not block or use the store.
func (s *Store) Read(fn func(*Tx)) error {
	c := s.main
	if !c.acquire(readWait) {
		c = s.spare
		if !c.acquire(lockTimeout) {
			return s.explain(errBusy)
		}
	}
	return s.transact(c, beginRead, false, fn)
}

// Write runs fn as one transaction, which survives a kill once Write has returned.
// Fn must not block or use the store.
func (s *Store) Write(fn func(*Tx)) error { return s.write(false, fn) }

// Sync is [Store.Write], and also waits for the disk, so that this and every earlier write
// survive a power cut.
func (s *Store) Sync(fn func(*Tx)) error { return s.write(true, fn) }

func (s *Store) write(flush bool, fn func(*Tx)) error {
	if !s.main.acquire(lockTimeout) {
		return s.explain(errBusy)
	}
	return s.transact(s.main, beginWrite, flush, fn)
}

// transact runs fn on a connection that the caller has acquired, and releases it.
func (s *Store) transact(c *connection, begin string, flush bool, fn func(*Tx)) error {
	var callbacks []func()
	err := func() (err error) {
		defer c.release()
		if err := s.open(c); err != nil {
			return err
		}
		if flush {
			if err := c.script("PRAGMA synchronous = FULL"); err != nil {
				return err
			}
			defer c.script("PRAGMA synchronous = NORMAL") //nolint:errcheck // failing leaves the safer mode on
		}
		callbacks, err = c.atomically(begin, func(tx *Tx) {
			// A newer program may have migrated the file since we opened it.
			tx.version(len(s.migrations))
			if tx.err == nil {
				fn(tx)
			}
		})
		return err
	}()
	for _, callback := range callbacks {
		callback()
	}
	return s.explain(err)
}

// open connects c, unless it is connected to the file that has the state's name, and brings the file up to date.
func (s *Store) open(c *connection) (err error) {
	if c.conn != nil && c.isAt(s.path()) {
		return nil
	}
	// Processes that start together take turns, since SQLite does not wait when switching to WAL.
	ctx, cancel := context.WithTimeoutCause(context.Background(), lockTimeout, errBusy)
	defer cancel()
	lock, err := s.Lock(ctx, "open")
	if err != nil {
		return err
	}
	defer lock.Release()
	if c.conn != nil {
		if err := s.restore(c); err != nil {
			return err
		}
	}
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	if file, err := os.OpenFile(s.path(), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		file.Close()
	}
	// A file that we refuse must stay as it is. Closing the last connection that can write would
	// fold a dead process's log into it, so a file with a log is first inspected read-only.
	mode := "rw"
	if log, err := os.Stat(s.path() + "-wal"); err == nil && log.Size() > 0 {
		mode = "ro"
	}
	if err := c.connect(s.path(), mode); err != nil {
		return err
	}
	version, err := c.inspect(len(s.migrations))
	if err == nil && mode == "ro" {
		c.close()
		err = c.connect(s.path(), "rw")
	}
	if err != nil {
		return err
	}
	// Without secure_delete, the text of finished requests stays readable in the file's free space.
	const settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304; PRAGMA secure_delete = ON"
	if err := c.script(settings); err != nil {
		return err
	}
	if s.CachePages > 0 {
		if err := c.script("PRAGMA cache_size = " + strconv.Itoa(s.CachePages)); err != nil {
			return err
		}
	}
	s.opened.Store(true)
	return c.migrate(version, s.migrations)
}

// Close releases the file. A later use opens it again.
func (s *Store) Close() {
	for _, c := range []*connection{s.spare, s.main} {
		if c.acquire(lockTimeout) {
			c.close()
			c.release()
		}
	}
}
