package store

// HistoryRow is one message of a session whose memory we keep ourselves.
type HistoryRow struct {
	Seq     int64
	Message []byte
}

func (r *HistoryRow) columns() []any { return []any{&r.Seq, &r.Message} }

// History is the messages of the sessions whose memory we keep.
type History struct{ tx *Tx }

// HistoryIn returns the [History] of a transaction.
func HistoryIn(tx *Tx) History { return History{tx} }

// Add appends a message to a session, and returns its number.
func (t History) Add(session SessionID, message []byte) int64 {
	return value[int64](t.tx, `INSERT INTO history (session, message) VALUES (?, ?) RETURNING seq`, session, message)
}

// Update replaces a message. It does nothing if the session has been deleted meanwhile.
func (t History) Update(session SessionID, row HistoryRow) {
	t.tx.exec(`UPDATE history SET message = ? WHERE seq = ? AND session = ?`, row.Message, row.Seq, session)
}

// Before returns up to limit of a session's messages with numbers below before, newest first.
func (t History) Before(session SessionID, before int64, limit int) []HistoryRow {
	return all(t.tx, (*HistoryRow).columns, `SELECT seq, message FROM history WHERE session = ? AND seq < ? ORDER BY seq DESC LIMIT ?`,
		session, before, limit)
}

// Trim deletes all but the newest keep messages of a session.
func (t History) Trim(session SessionID, keep int) {
	t.tx.exec(`DELETE FROM history WHERE session = ?1 AND seq <= (SELECT seq FROM history WHERE session = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2)`,
		session, keep)
}

// denialsSuffix cannot be part of a session's id.
const denialsSuffix = "/denials"

// DenialsOf returns the name under which the history holds the commands that were denied in a session.
func DenialsOf(session SessionID) SessionID { return session + denialsSuffix }
