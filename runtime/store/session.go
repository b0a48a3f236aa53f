package store

// Sessions is what is kept of each of the backend's sessions.
type Sessions struct{ tx *Tx }

// SessionsIn returns the [Sessions] of a transaction.
func SessionsIn(tx *Tx) Sessions { return Sessions{tx} }

// SetLastInput keeps the latest request of an editor's or a terminal's session.
func (t Sessions) SetLastInput(session SessionID, input []byte) {
	t.tx.exec(`INSERT OR REPLACE INTO last_inputs VALUES (?, ?)`, session, input)
}

// LastInput returns what [Sessions.SetLastInput] kept, or nil.
func (t Sessions) LastInput(session SessionID) []byte {
	return value[[]byte](t.tx, `SELECT input FROM last_inputs WHERE session = ?`, session)
}

// Usage is a count of tokens, and their cost in US dollars.
type Usage struct {
	Input, Output int
	Cost          float64
}

// AddUsage counts usage for a session whose backend does not.
func (t Sessions) AddUsage(session SessionID, used Usage) {
	t.tx.exec(`INSERT INTO token_counts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
		SET input = input + excluded.input, output = output + excluded.output, cost = cost + excluded.cost`,
		session, used.Input, used.Output, used.Cost)
}

// Usage returns the sums of [Sessions.AddUsage].
func (t Sessions) Usage(session SessionID) Usage {
	sums, _ := first(t.tx, func(u *Usage) []any { return []any{&u.Input, &u.Output, &u.Cost} },
		`SELECT input, output, cost FROM token_counts WHERE session = ?`, session)
	return sums
}

// Delete deletes all that is kept of a session.
func (t Sessions) Delete(session SessionID) {
	t.tx.exec(`DELETE FROM history WHERE session IN (?, ?)`, session, DenialsOf(session))
	t.tx.exec(`DELETE FROM last_inputs WHERE session = ?`, session)
	ImagesOf(t.tx, session).Delete()
	t.tx.exec(`DELETE FROM token_counts WHERE session = ?`, session)
}
