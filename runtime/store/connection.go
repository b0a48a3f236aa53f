package store

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const beginRead, beginWrite = "BEGIN", "BEGIN IMMEDIATE"

// connection is one connection to the file. It runs one transaction at a time.
type connection struct {
	inUse      chan struct{} // a lock with a timeout, which guards the rest
	db         *sql.DB
	conn       *sql.Conn // nil until connected
	statements map[string]*sql.Stmt
	file       fs.FileInfo // what conn has open
}

func newConnection() *connection { return &connection{inUse: make(chan struct{}, 1)} }

// acquire reports whether the connection became free within timeout.
func (c *connection) acquire(timeout time.Duration) bool {
	select {
	case c.inUse <- struct{}{}:
		return true
	case <-time.After(timeout):
		return false
	}
}

func (c *connection) release() { <-c.inUse }

func (c *connection) connect(path, mode string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	dsn := url.URL{
		Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: fmt.Sprintf("_pragma=busy_timeout(%d)&mode=%s", lockTimeout.Milliseconds(), mode),
	}
	if c.db, err = sql.Open("sqlite", dsn.String()); err != nil {
		return err
	}
	c.statements = map[string]*sql.Stmt{}
	if c.conn, err = c.db.Conn(context.Background()); err != nil {
		return err
	}
	c.file, err = os.Stat(path)
	return err
}

// isAt reports whether path still leads to the file that the connection has open.
func (c *connection) isAt(path string) bool {
	named, err := os.Stat(path)
	return err == nil && os.SameFile(c.file, named)
}

func (c *connection) close() {
	for _, statement := range c.statements {
		statement.Close()
	}
	if c.conn != nil {
		c.conn.Close()
	}
	if c.db != nil {
		c.db.Close()
	}
	c.db, c.conn, c.statements = nil, nil, nil
}

func (c *connection) script(text string) error {
	_, err := c.conn.ExecContext(context.Background(), text)
	return err
}

// atomically runs fn in a transaction. If that commits, it returns the callbacks of [Tx.OnCommit].
func (c *connection) atomically(begin string, fn func(*Tx)) ([]func(), error) {
	tx, committed := &Tx{connection: c}, false
	defer func() {
		if !committed {
			_ = c.script("ROLLBACK") // SQLite may have rolled back by itself
		}
	}()
	tx.exec(begin)
	if tx.err == nil {
		fn(tx)
	}
	tx.exec("COMMIT")
	if tx.err != nil {
		return nil, tx.err
	}
	committed = true
	return tx.callbacks, nil
}
