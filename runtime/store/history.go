package store

// HistoryRow is one message of a session whose memory we keep ourselves.
type HistoryRow struct {
	Seq     int64
	Message []byte
}

func (r *HistoryRow) columns() []any { return []any{&r.Seq, &r.Message} }

// AddHistory appends a message to a session, and returns its number.
func (tx *Tx) AddHistory(session SessionID, message []byte) int64 {
	return value[int64](tx, `INSERT INTO history (session, message) VALUES (?, ?) RETURNING seq`, session, message)
}

// UpdateHistory replaces a message. It does nothing if the session has been deleted meanwhile.
func (tx *Tx) UpdateHistory(session SessionID, row HistoryRow) {
	tx.exec(`UPDATE history SET message = ? WHERE seq = ? AND session = ?`, row.Message, row.Seq, session)
}

// History returns up to limit of a session's messages with numbers below before, newest first.
func (tx *Tx) History(session SessionID, before int64, limit int) []HistoryRow {
	return all(tx, (*HistoryRow).columns, `SELECT seq, message FROM history WHERE session = ? AND seq < ? ORDER BY seq DESC LIMIT ?`,
		session, before, limit)
}

// TrimHistory deletes all but the newest keep messages of a session.
func (tx *Tx) TrimHistory(session SessionID, keep int) {
	tx.exec(`DELETE FROM history WHERE session = ?1 AND seq <= (SELECT seq FROM history WHERE session = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2)`,
		session, keep)
}

// denialsSuffix cannot be part of a session's id.
const denialsSuffix = "/denials"

// DenialsOf returns the name under which the history holds the commands that were denied in a session.
func DenialsOf(session SessionID) SessionID { return session + denialsSuffix }

// DeleteHistory deletes all that is kept of a session.
func (tx *Tx) DeleteHistory(session SessionID) {
	tx.exec(`DELETE FROM history WHERE session IN (?, ?)`, session, DenialsOf(session))
	tx.exec(`DELETE FROM last_inputs WHERE session = ?`, session)
	ImagesOf(tx, session).Delete()
	tx.exec(`DELETE FROM token_counts WHERE session = ?`, session)
}
