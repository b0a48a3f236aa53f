// Package history prints the record of turns and approvals: as a list or as totals, and as a table,
// JSON or CSV. It needs no key, no relay and no Hermes.
package history

import (
	"bufio"
	"errors"
	"io"
	"iter"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/table"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
)

// Format is a way to print.
type Format int

// The formats.
const (
	Table Format = iota
	JSON
	CSV
)

// Query says what to print.
type Query struct {
	Dirs   []string // of the state
	Since  time.Time
	By     Grouping // "" lists the entries
	Format Format
	// ShowAgent makes the table name the agent of each entry, as JSON and CSV always do.
	ShowAgent bool
}

// HasEntries is false for a state that cannot be read, which doctor reports.
func HasEntries(dirs []string, since time.Time) bool {
	for _, err := range read(dirs, since) {
		return err == nil
	}
	return false
}

func read(dirs []string, since time.Time) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var stores []*store.Store
		for _, dir := range dirs {
			db := store.New(dir)
			defer db.Close()
			stores = append(stores, db)
		}
		record.Read(stores, since)(yield)
	}
}

// Write prints what a query asks for, and reports whether there was any entry. Its memory grows with the
// number of people or channels that it totals, and not with the number of entries.
func Write(w io.Writer, q Query) (found bool, err error) {
	out := bufio.NewWriterSize(w, 64<<10)
	each := func(use func(body []byte) error) error {
		for body, err := range read(q.Dirs, q.Since) {
			if err == nil {
				found, err = true, use(body)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	switch {
	case q.By != "":
		sums := newTotals(q.By)
		if err = each(decoded(sums.add)); err == nil {
			err = sums.write(out, q.Format)
		}
	case q.Format == JSON:
		err = each(func(body []byte) error { return writeLine(out, body) })
	case q.Format == CSV:
		rows := newSheet(out, entryColumns())
		err = errors.Join(each(decoded(rows.add)), rows.flush())
	default:
		rows := table.New(out, entryHeadings)
		err = errors.Join(each(decoded(func(e record.Entry) error { return rows.Add(entryCells(e, q.ShowAgent)) })), rows.Flush())
	}
	return found, errors.Join(err, out.Flush())
}

func decoded(use func(record.Entry) error) func([]byte) error {
	return func(body []byte) error {
		e, err := record.Decode(body)
		if err != nil {
			return err
		}
		return use(e)
	}
}

func writeLine(out io.Writer, line []byte) error {
	_, err := out.Write(append(line, '\n'))
	return err
}
