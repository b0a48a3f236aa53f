package store

// OpenApproval is what the record is to say of a request for approval if no process sees its end.
type OpenApproval struct {
	Key  string // names the request within its turn
	Body []byte
}

// OpenApprovals is one open turn's rows of that table, within one transaction. They are deleted with the turn.
type OpenApprovals struct {
	tx   *Tx
	turn TurnKey
}

// OpenApprovalsOf returns a turn's open approvals as tx sees them.
func OpenApprovalsOf(tx *Tx, turn TurnKey) OpenApprovals { return OpenApprovals{tx, turn} }

// Put adds a row, or replaces the one with its key.
func (t OpenApprovals) Put(a OpenApproval) {
	t.tx.exec(`INSERT OR REPLACE INTO open_approvals VALUES (?, ?, ?)`, t.turn, a.Key, a.Body)
}

// Delete removes the row with a key, if there is one.
func (t OpenApprovals) Delete(key string) {
	t.tx.exec(`DELETE FROM open_approvals WHERE turn = ? AND key = ?`, t.turn, key)
}

// All returns the turn's rows.
func (t OpenApprovals) All() []OpenApproval {
	return all(t.tx, func(a *OpenApproval) []any { return []any{&a.Key, &a.Body} }, `SELECT key, body FROM open_approvals WHERE turn = ? ORDER BY key`, t.turn)
}
