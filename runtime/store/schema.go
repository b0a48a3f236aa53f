package store

import (
	_ "embed"
	"fmt"
)

var (
	//go:embed migrations/1.sql
	toVersion1 string
	//go:embed migrations/2.sql
	toVersion2 string
)

// migrations returns the scripts that take a file from each format version to the next, beginning
// with the empty file. A released script is never edited.
func migrations() []string { return []string{toVersion1, toVersion2} }

// checkedPages is the size, about 4 MiB, up to which a file is checked whole on opening. Damage in
// a larger one is found by the writes that precede every run, and by [Store.Check].
const checkedPages = 1000

// inspect returns the file's format version, or why it is refused. It writes nothing.
func (c *connection) inspect(latest int) (version int, err error) {
	_, err = c.atomically(beginRead, func(tx *Tx) {
		version = tx.version(latest)
		if value[int](tx, "PRAGMA page_count") <= checkedPages {
			tx.checkIntegrity()
		}
	})
	return version, err
}

// version returns the file's format version, and fails the transaction if that is beyond latest.
func (tx *Tx) version(latest int) int {
	version := value[int](tx, "PRAGMA user_version")
	if version > latest {
		tx.Fail(fmt.Errorf("%w %d; this program reads up to %d", errNewer, version, latest))
	}
	return version
}

// migrate brings the file up to date in one transaction, so a kill leaves it at its old version.
func (c *connection) migrate(version int, scripts []string) error {
	if version == len(scripts) {
		return nil
	}
	_, err := c.atomically(beginWrite, func(tx *Tx) {
		for ; version < len(scripts) && tx.err == nil; version++ {
			tx.Fail(c.script(fmt.Sprintf("%s; PRAGMA user_version = %d", scripts[version], version+1)))
		}
	})
	return err
}

// Check reads the whole file and reports any damage.
func (s *Store) Check() error { return s.Read((*Tx).checkIntegrity) }

func (tx *Tx) checkIntegrity() {
	if result := value[string](tx, "PRAGMA quick_check(1)"); result != "ok" {
		tx.Fail(fmt.Errorf("%w: %s", errDamaged, result))
	}
}
