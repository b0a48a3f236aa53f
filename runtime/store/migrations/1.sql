-- Format version 1. Version 2 replaces all of these tables but history.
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
