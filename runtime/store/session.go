package store

// SetLastInput keeps the latest request of an editor's or a terminal's session.
func (tx *Tx) SetLastInput(session SessionID, input []byte) {
	tx.exec(`INSERT OR REPLACE INTO last_inputs VALUES (?, ?)`, session, input)
}

// LastInput returns what [Tx.SetLastInput] kept, or nil.
func (tx *Tx) LastInput(session SessionID) []byte {
	return value[[]byte](tx, `SELECT input FROM last_inputs WHERE session = ?`, session)
}

// Usage is a count of tokens, and their cost in US dollars.
type Usage struct {
	Input, Output int
	Cost          float64
}

// AddUsage counts usage for a session whose backend does not.
func (tx *Tx) AddUsage(session SessionID, used Usage) {
	tx.exec(`INSERT INTO token_counts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
		SET input = input + excluded.input, output = output + excluded.output, cost = cost + excluded.cost`,
		session, used.Input, used.Output, used.Cost)
}

// Usage returns the sums of [Tx.AddUsage].
func (tx *Tx) Usage(session SessionID) Usage {
	sums, _ := first(tx, func(u *Usage) []any { return []any{&u.Input, &u.Output, &u.Cost} },
		`SELECT input, output, cost FROM token_counts WHERE session = ?`, session)
	return sums
}
