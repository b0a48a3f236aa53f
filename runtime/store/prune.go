package store

import "time"

const (
	// claimLife outlasts every retry and catch-up. After it, only our answer on the relay shows that
	// a message was dealt with.
	claimLife = 8 * 24 * time.Hour
	// conversationLife applies to conversations that hold nothing a user chose or could load.
	conversationLife = 90 * 24 * time.Hour
	// pruneBatch keeps one pruning from holding the write lock for long.
	pruneBatch = 5000
)

// Prune deletes finished rows that nothing needs any more. It never touches the outbox.
func (tx *Tx) Prune(now time.Time) {
	finished, idle := now.Add(-claimLife).UnixMilli(), now.Add(-conversationLife).UnixMilli()
	tx.exec(`DELETE FROM claims WHERE seq IN (SELECT seq FROM claims WHERE updated_at < ? AND state >= 10 LIMIT ?)`, finished, pruneBatch)
	tx.exec(`DELETE FROM status_posts WHERE purpose = ? AND updated_at < ?`, FailurePost, finished)
	tx.exec(`DELETE FROM follow_ups WHERE ended AND updated_at < ?`, finished)
	RecordsIn(tx).Prune(now)
	ApprovalPostsIn(tx).prune(now.Add(-claimLife))
	ApprovalHintsIn(tx).prune(now.Add(-claimLife))
	tx.exec(`DELETE FROM session_images WHERE added_at < ?`, finished)
	tx.exec(`DELETE FROM counters WHERE kind < 10 AND added_at < ?`, now.Add(-CounterLife).UnixMilli())
	for _, id := range column[ConversationID](tx, `
		SELECT id FROM conversations c WHERE listed IN (0, 1) AND updated_at < ? AND title = '' AND model = '' AND effort = '' AND reset_date = 0
		AND NOT EXISTS (SELECT 1 FROM history WHERE session = c.session)
		AND NOT EXISTS (SELECT 1 FROM follow_ups WHERE conversation = c.id)
		AND NOT EXISTS (SELECT 1 FROM turns WHERE conversation = c.id) LIMIT ?`, idle, pruneBatch) {
		conv, _ := ConversationsIn(tx).Get(id)
		SessionsIn(tx).Delete(conv.Session)
		ConversationsIn(tx).Delete(id)
	}
}
