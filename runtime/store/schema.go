package store

import (
	"fmt"
	"time"
)

// migrations[i] takes a file from format version i to i+1. A released entry is never edited.
// Times are Unix milliseconds, except those that are compared with events, which are seconds.
var migrations = []string{`
CREATE TABLE conversations (
	id TEXT PRIMARY KEY, session TEXT NOT NULL, model TEXT NOT NULL, effort TEXT NOT NULL, stale_run TEXT NOT NULL,
	listed INTEGER NOT NULL, title TEXT NOT NULL, cwd TEXT NOT NULL, instructions TEXT NOT NULL,
	reset_at INTEGER NOT NULL, read_at INTEGER NOT NULL, updated_at INTEGER NOT NULL);
CREATE INDEX conversations_by_time ON conversations (listed, updated_at, id);
CREATE TABLE turns (
	conversation TEXT PRIMARY KEY, key TEXT NOT NULL, run TEXT NOT NULL DEFAULT '', halt INTEGER NOT NULL DEFAULT 0,
	started_at INTEGER NOT NULL, request BLOB);
CREATE TABLE history (seq INTEGER PRIMARY KEY, session TEXT NOT NULL, message BLOB NOT NULL);
CREATE INDEX history_by_session ON history (session, seq);
CREATE TABLE claims (
	seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, conversation TEXT NOT NULL, thread TEXT NOT NULL, state INTEGER NOT NULL,
	turn TEXT NOT NULL, updated_at INTEGER NOT NULL, body BLOB);
CREATE INDEX open_claims ON claims (conversation) WHERE state < 10;
CREATE INDEX cancelled_claims ON claims (turn) WHERE state = 10;
CREATE INDEX claims_by_time ON claims (updated_at);
CREATE TABLE seen (conversation TEXT NOT NULL, event TEXT NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (conversation, event)) WITHOUT ROWID;
CREATE TABLE outbox (
	seq INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT NOT NULL, event_id TEXT NOT NULL, refused INTEGER NOT NULL DEFAULT 0,
	problem TEXT NOT NULL DEFAULT '', attempts INTEGER NOT NULL DEFAULT 0, retry_at INTEGER NOT NULL DEFAULT 0,
	created_at INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX outbox_by_conversation ON outbox (conversation, refused, seq);
CREATE TABLE signs (
	event_id TEXT PRIMARY KEY, conversation TEXT NOT NULL, purpose INTEGER NOT NULL, at INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX signs_by_conversation ON signs (conversation);
CREATE TABLE hops (channel TEXT NOT NULL, expires_at INTEGER NOT NULL);
CREATE INDEX hops_by_channel ON hops (channel);
CREATE TABLE marks (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
`}

// checkedPages is the size, about 4 MiB, up to which a file is checked whole on opening. Damage in
// a larger one is found by the writes that precede every run, and by [Store.Check].
const checkedPages = 1000

// inspect returns the file's format version, or why it is refused. It writes nothing.
func (s *Store) inspect() (version int, err error) {
	err = s.atomically("BEGIN", func(tx *Tx) {
		if version = tx.version(s.steps); value[int](tx, "PRAGMA page_count") <= checkedPages {
			tx.check()
		}
	})
	return version, err
}

// version fails the transaction if the file's format is beyond steps.
func (tx *Tx) version(steps []string) int {
	version := value[int](tx, "PRAGMA user_version")
	if version > len(steps) {
		tx.err = fmt.Errorf("%w %d; this program reads up to %d", errNewer, version, len(steps))
	}
	return version
}

// migrate brings the file up to date from version, all at once or not at all.
func (s *Store) migrate(version int) error {
	steps := s.steps
	if err := s.script("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304"); err != nil {
		return err
	}
	if version == len(steps) {
		return nil
	}
	return s.atomically("BEGIN IMMEDIATE", func(tx *Tx) {
		for ; version < len(steps) && tx.err == nil; version++ {
			tx.err = s.script(fmt.Sprintf("%s; PRAGMA user_version = %d", steps[version], version+1))
		}
	})
}

// Check reads the whole file and reports any damage.
func (s *Store) Check() error { return s.Read((*Tx).check) }

func (tx *Tx) check() {
	if verdict := value[string](tx, "PRAGMA quick_check(1)"); tx.err == nil && verdict != "ok" {
		tx.err = fmt.Errorf("%w: %s", errDamaged, verdict)
	}
}

const (
	// claimLife outlasts every retry and catch-up; after it the relay is the only witness.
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
	tx.exec(`DELETE FROM signs WHERE purpose = ? AND at < ?`, NoticeSign, finished)
	for _, id := range column[ConversationID](tx, `
		SELECT id FROM conversations c WHERE listed IN (0, 1) AND updated_at < ? AND title = '' AND model = '' AND reset_at = 0
		AND NOT EXISTS (SELECT 1 FROM history WHERE session = c.session)
		AND NOT EXISTS (SELECT 1 FROM turns WHERE conversation = c.id) LIMIT ?`, idle, pruneBatch) {
		tx.DeleteConversation(id)
	}
}
