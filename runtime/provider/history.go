package provider

import (
	"encoding/json"
	"iter"
	"math"
	"slices"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// maxStored bounds a session that is never deleted, such as a DM, at some thousands of turns.
	maxStored = 10_000
	// rowsPerRead is small because a row may hold several large tool results.
	rowsPerRead = 32
)

// history is one session's entries in the store.
type history struct {
	db      *store.Store
	session runtime.SessionID
}

func (b *Backend) history(session runtime.SessionID) history { return history{b.opts.Store, session} }

// add returns the number of the entry's row.
func (h history) add(e entry) (seq int64, err error) {
	message := e.encode()
	err = h.db.Write(func(tx *store.Tx) {
		seq = store.HistoryIn(tx).Add(h.session, message)
		if e.Role == roleUser {
			store.HistoryIn(tx).Trim(h.session, maxStored)
		}
	})
	return seq, err
}

func (h history) update(seq int64, e entry) error {
	row := store.HistoryRow{Seq: seq, Message: e.encode()}
	return h.db.Write(func(tx *store.Tx) { store.HistoryIn(tx).Update(h.session, row) })
}

func (e entry) encode() []byte {
	message, _ := textutil.JSON(e) // strings and numbers always encode
	return message
}

// backward yields the entries newest first, reading little more than is asked for.
func (h history) backward() iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		for before, more := int64(math.MaxInt64), true; more; {
			var rows []store.HistoryRow
			if err := h.db.Read(func(tx *store.Tx) { rows = store.HistoryIn(tx).Before(h.session, before, rowsPerRead) }); err != nil {
				yield(entry{}, err)
				return
			}
			for _, row := range rows {
				var e entry
				if err := json.Unmarshal(row.Message, &e); err != nil {
					yield(entry{}, runtime.Failf(err, "My memory of this conversation is damaged. Start afresh with /new."))
					return
				}
				before, e.seq = row.Seq, row.Seq
				if !yield(e, nil) {
					return
				}
			}
			more = len(rows) == rowsPerRead
		}
	}
}

// last returns the zero entry for a session that has none.
func (h history) last() (entry, error) {
	for e, err := range h.backward() {
		return e, err
	}
	return entry{}, nil
}

func (h history) all() ([]entry, error) {
	var entries []entry
	for e, err := range h.backward() {
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	slices.Reverse(entries)
	return entries, nil
}

// recent returns the newest whole turns, oldest first, as far back as a request could hold them,
// and whether there are earlier ones. It leaves out those that were refused.
func (h history) recent() (turns []turnEntries, earlier bool, err error) {
	var current turnEntries
	size := 0
	for e, err := range h.backward() {
		if err != nil {
			return nil, false, err
		}
		earlier = size >= budget || len(turns) == maxTurns
		if earlier {
			break
		}
		current = append(current, e)
		if e.Role != roleUser {
			continue
		}
		slices.Reverse(current)
		if !current.refused() {
			turns, size = append(turns, current), size+current.size()
		}
		current = nil
	}
	slices.Reverse(turns)
	return turns, earlier || current != nil, nil
}
