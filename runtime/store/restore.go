package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
)

// probeSize is about what one turn writes.
const probeSize = 256 << 10

// restore handles a state file that was removed or replaced while c had it open, and closes c. The
// system keeps an open file's contents, so a removed state is written back whole. The caller holds
// the lock for opening.
func (s *Store) restore(c *connection) error {
	if _, err := os.Stat(s.path()); !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("the state file was replaced while in use; going on with the new one", "path", s.path())
		c.close()
		return err
	}
	partial := s.path() + ".restored"
	for _, leftover := range []string{partial, s.path() + "-wal", s.path() + "-shm"} {
		os.Remove(leftover)
	}
	if err := os.WriteFile(partial, nil, 0o600); err != nil {
		return err // c stays open, so that this can be tried again
	}
	_, err := c.conn.ExecContext(context.Background(), "VACUUM INTO ?", partial)
	if err == nil {
		err = os.Rename(partial, s.path())
	}
	if err != nil && !isDamage(err) {
		return err
	}
	c.close()
	if err != nil {
		slog.Error("the state file was removed while in use, and is lost; starting afresh", "path", s.path(), "err", err)
		return os.Remove(partial)
	}
	slog.Error("the state file was removed while in use; the loss is made good from the open copy", "path", s.path())
	return nil
}

// CheckWritable fails unless the state can be written now.
func (s *Store) CheckWritable() error {
	if err := s.Write(func(tx *Tx) { tx.exec(fmt.Sprintf("PRAGMA user_version = %d", len(s.migrations))) }); err != nil {
		return err
	}
	// So small a write fits in space that the log already has, even on a full disk.
	probe, err := os.CreateTemp(s.dir, "probe")
	if err != nil {
		return s.explain(err)
	}
	defer os.Remove(probe.Name())
	_, err = probe.Write(make([]byte, probeSize))
	return s.explain(errors.Join(err, probe.Close()))
}
