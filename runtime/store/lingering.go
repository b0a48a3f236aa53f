package store

// LingeringRuns is the list of runs that may have outlived their turns.
type LingeringRuns struct{ tx *Tx }

// LingeringRunsIn returns the [LingeringRuns] of a transaction.
func LingeringRunsIn(tx *Tx) LingeringRuns { return LingeringRuns{tx} }

// OfConversation returns the runs of closed turns that may still be going on the backend.
func (t LingeringRuns) OfConversation(id ConversationID) []RunID {
	return column[RunID](t.tx, `SELECT run FROM lingering_runs WHERE conversation = ?`, id)
}

// Conversations returns the conversations that have [LingeringRuns.OfConversation].
func (t LingeringRuns) Conversations() []ConversationID {
	return column[ConversationID](t.tx, `SELECT DISTINCT conversation FROM lingering_runs`)
}

// Forget records that a lingering run has ended. Its turn is closed, so that takes no lock.
func (t LingeringRuns) Forget(run RunID) { t.tx.exec(`DELETE FROM lingering_runs WHERE run = ?`, run) }
