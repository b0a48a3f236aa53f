package store

import "time"

// RecordLife is how long finished turns and approvals are kept.
const RecordLife = 90 * 24 * time.Hour

// Record is one finished turn or approval.
type Record struct {
	At   Millis // when it began
	ID   string
	Body []byte
}

func (r *Record) columns() []any { return []any{&r.At, &r.ID, &r.Body} }

// Records is the table of finished turns and approvals, within one transaction.
type Records struct{ tx *Tx }

// RecordsIn returns the records as tx sees them.
func RecordsIn(tx *Tx) Records { return Records{tx} }

// Put adds a record, or replaces the one with its time and id. Unpriced, unless it is "", is the
// session whose totals will show what the turn has cost.
func (t Records) Put(r Record, unpriced SessionID) {
	t.tx.exec(`INSERT OR REPLACE INTO records VALUES (?, ?, nullif(?, ''), ?)`, r.At, r.ID, unpriced, r.Body)
}

// Find returns the record with an id, among those from a time on.
func (t Records) Find(id string, from Millis) (Record, bool) {
	return first(t.tx, (*Record).columns, `SELECT at, id, body FROM records WHERE at >= ? AND id = ?`, from, id)
}

// Unpriced returns a session's turns whose cost has not been read, oldest first.
func (t Records) Unpriced(session SessionID) []Record {
	return all(t.tx, (*Record).columns, `SELECT at, id, body FROM records WHERE unpriced = ? ORDER BY at, id`, session)
}

// UnpricedTurn is the body of a turn whose cost has not been read, and the session in which it ran.
type UnpricedTurn struct {
	Session SessionID
	Body    []byte
}

// LatestUnpriced returns up to limit such turns of any session, newest first.
func (t Records) LatestUnpriced(limit int) []UnpricedTurn {
	return all(t.tx, func(u *UnpricedTurn) []any { return []any{&u.Session, &u.Body} },
		`SELECT unpriced, body FROM records INDEXED BY unpriced_records WHERE unpriced IS NOT NULL ORDER BY at DESC LIMIT ?`, limit)
}

// After returns up to limit records that follow one, in order of time and then of id.
func (t Records) After(last Record, limit int) []Record {
	return all(t.tx, (*Record).columns, `SELECT at, id, body FROM records WHERE (at, id) > (?, ?) ORDER BY at, id LIMIT ?`, last.At, last.ID, limit)
}

// Source returns what [TurnLock.SetSource] kept with a conversation's open turn, or nil.
func (t Records) Source(id ConversationID) []byte {
	return value[[]byte](t.tx, `SELECT source FROM turns WHERE conversation = ?`, id)
}

// Prune deletes records that have outlived [RecordLife].
func (t Records) Prune(now time.Time) {
	t.tx.exec(`DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE at < ? LIMIT ?)`, MillisOf(now.Add(-RecordLife)), pruneBatch)
}
