package store

import (
	"errors"
	"fmt"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Error is a failure of the state itself.
type Error struct {
	Problem string // a clause that follows "the state", with no path in it
	Path    string
	Err     error
}

func (e *Error) Error() string { return fmt.Sprintf("the state %s: %s: %v", e.Problem, e.Path, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// ErrIllegalMove means that a bug tried to put a row into a state that its lifecycle does not allow.
var ErrIllegalMove = errors.New("illegal change of state")

var (
	errNewer   = errors.New("unknown format version")
	errDamaged = errors.New("the integrity check failed")
	errBusy    = errors.New("timed out waiting for the file")
)

func (s *Store) explain(err error) error {
	if _, explained := errors.AsType[*Error](err); err == nil || explained {
		return err
	}
	code := sqliteCode(err)
	problem := "cannot be read or written; check that the disk is not full and that BUZZ_HERMES_STATE_DIR is writable"
	switch {
	case errors.Is(err, errNewer):
		problem = "was written by a newer buzz-hermes-acp; upgrade this one"
	case isDamage(err):
		problem = "file is damaged; restore it from a backup, or move it aside to start afresh"
	case code == sqlite3.SQLITE_FULL || errors.Is(err, syscall.ENOSPC):
		problem = "cannot be written because the disk is full"
	case errors.Is(err, errBusy) || code == sqlite3.SQLITE_BUSY:
		problem = "is locked by another process"
	case errors.Is(err, ErrIllegalMove):
		problem = "was not changed, because of an internal error"
	}
	return &Error{Problem: problem, Path: s.path(), Err: err}
}

func sqliteCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

func isDamage(err error) bool {
	return errors.Is(err, errDamaged) || sqliteCode(err) == sqlite3.SQLITE_CORRUPT || sqliteCode(err) == sqlite3.SQLITE_NOTADB
}
