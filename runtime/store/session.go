package store

// SetLastInput keeps the latest request of an editor's or a terminal's session.
func (tx *Tx) SetLastInput(session SessionID, input []byte) {
	tx.exec(`INSERT OR REPLACE INTO last_inputs VALUES (?, ?)`, session, input)
}

// LastInput returns what [Tx.SetLastInput] kept, or nil.
func (tx *Tx) LastInput(session SessionID) []byte {
	return value[[]byte](tx, `SELECT input FROM last_inputs WHERE session = ?`, session)
}

// AddTokens counts tokens for a session whose backend does not.
func (tx *Tx) AddTokens(session SessionID, input, output int) {
	tx.exec(`INSERT INTO token_counts VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET input = input + excluded.input, output = output + excluded.output`,
		session, input, output)
}

// Tokens returns the sums of [Tx.AddTokens].
func (tx *Tx) Tokens(session SessionID) (input, output int) {
	sums, _ := first(tx, func(n *[2]int) []any { return []any{&n[0], &n[1]} }, `SELECT input, output FROM token_counts WHERE session = ?`, session)
	return sums[0], sums[1]
}
