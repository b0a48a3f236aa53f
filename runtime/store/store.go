// Package store is the state that all copies of one agent share: a SQLite file, and operating
// system locks beside it. Bodies that belong to other packages are kept as opaque bytes.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Store is one state directory. It is opened on first need, so making one costs nothing, and it
// is safe for concurrent use by goroutines and processes.
type Store struct {
	dir   string
	steps []string // as migrations

	mu         sync.Mutex // one transaction at a time; guards the rest
	db         *sql.DB
	conn       *sql.Conn // nil until opened
	statements map[string]*sql.Stmt
}

// New returns the store in dir, which need not exist.
func New(dir string) *Store { return &Store{dir: dir, steps: migrations} }

// Dir returns the state directory.
func (s *Store) Dir() string { return s.dir }

func (s *Store) path() string { return filepath.Join(s.dir, "state.db") }

// Exists reports whether anything was ever stored, so that a reader need not create the file.
func (s *Store) Exists() bool {
	_, err := os.Stat(s.path())
	return !errors.Is(err, fs.ErrNotExist)
}

// Read runs fn on one consistent view. Fn must not block or use the store.
func (s *Store) Read(fn func(*Tx)) error { return s.transact("BEGIN", false, fn) }

// Write runs fn as one transaction, which survives a kill once Write has returned.
// Fn must not block or use the store.
func (s *Store) Write(fn func(*Tx)) error { return s.transact("BEGIN IMMEDIATE", false, fn) }

// Sync is [Store.Write], and also waits for the disk, so that this and every earlier write
// survive a power cut.
func (s *Store) Sync(fn func(*Tx)) error { return s.transact("BEGIN IMMEDIATE", true, fn) }

func (s *Store) transact(begin string, flush bool, fn func(*Tx)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn == nil {
		if err := s.open(); err != nil {
			s.close()
			return s.explain(err)
		}
	}
	if flush {
		if err := s.script("PRAGMA synchronous = FULL"); err != nil {
			return s.explain(err)
		}
		defer s.script("PRAGMA synchronous = NORMAL") //nolint:errcheck // failing leaves the safer mode on
	}
	return s.explain(s.atomically(begin, func(tx *Tx) {
		// A newer program may have migrated the file since we opened it.
		if tx.version(s.steps); tx.err == nil {
			fn(tx)
		}
	}))
}

func (s *Store) atomically(begin string, fn func(*Tx)) error {
	tx, committed := &Tx{store: s}, false
	defer func() {
		if !committed {
			_ = s.script("ROLLBACK") // SQLite may have rolled back by itself
		}
	}()
	if tx.exec(begin); tx.err == nil {
		fn(tx)
	}
	tx.exec("COMMIT")
	committed = tx.err == nil
	return tx.err
}

func (s *Store) script(text string) error {
	_, err := s.conn.ExecContext(context.Background(), text)
	return err
}

func (s *Store) open() error {
	// Copies that start together take turns, since SQLite does not wait when switching to WAL.
	lock, err := s.Lock(context.Background(), "open", nil)
	if err != nil {
		return err
	}
	defer lock.Release()
	if file, err := os.OpenFile(s.path(), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		file.Close()
	}
	// Closing the last connection that can write would fold a dead process's log into a refused file.
	mode := "rw"
	if log, err := os.Stat(s.path() + "-wal"); err == nil && log.Size() > 0 {
		mode = "ro"
	}
	if err := s.connect(mode); err != nil {
		return err
	}
	version, err := s.inspect()
	if err == nil && mode == "ro" {
		s.close()
		err = s.connect("rw")
	}
	if err != nil {
		return err
	}
	return s.migrate(version)
}

func (s *Store) connect(mode string) error {
	path, err := filepath.Abs(s.path())
	if err != nil {
		return err
	}
	dsn := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "_pragma=busy_timeout(20000)&mode=" + mode}
	if s.db, err = sql.Open("sqlite", dsn.String()); err != nil {
		return err
	}
	if s.conn, err = s.db.Conn(context.Background()); err != nil {
		return err
	}
	s.statements = map[string]*sql.Stmt{}
	return nil
}

// Close releases the file. A later use opens it again.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.close()
}

func (s *Store) close() {
	for _, statement := range s.statements {
		statement.Close()
	}
	if s.conn != nil {
		s.conn.Close()
	}
	if s.db != nil {
		s.db.Close()
	}
	s.db, s.conn, s.statements = nil, nil, nil
}

// Error is a failure of the state itself.
type Error struct {
	Problem string // a clause that follows "the state", with no path in it
	Path    string
	Err     error
}

func (e *Error) Error() string { return fmt.Sprintf("the state %s: %s: %v", e.Problem, e.Path, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

var (
	errNewer   = errors.New("unknown format version")
	errDamaged = errors.New("the integrity check failed")
)

func (s *Store) explain(err error) error {
	if _, explained := errors.AsType[*Error](err); err == nil || explained {
		return err
	}
	code := 0
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		code = e.Code() & 0xff
	}
	problem := "cannot be read or written; check that the disk is not full and that BUZZ_HERMES_STATE_DIR is writable"
	switch {
	case errors.Is(err, errNewer):
		problem = "was written by a newer buzz-hermes-acp; upgrade this one"
	case errors.Is(err, errDamaged) || code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB:
		problem = "file is damaged; restore it from a backup, or move it aside to start afresh"
	case code == sqlite3.SQLITE_FULL:
		problem = "cannot be written because the disk is full"
	}
	return &Error{Problem: problem, Path: s.path(), Err: err}
}
