-- Format version 2: a table for each thing.
-- Times are Unix milliseconds, except dates, which are compared with those of events and are seconds.

DROP INDEX conversations_by_time;
DROP INDEX open_claims;
DROP INDEX cancelled_claims;
DROP INDEX claims_by_time;
DROP INDEX outbox_by_conversation;
ALTER TABLE conversations RENAME TO v1_conversations;
ALTER TABLE turns RENAME TO v1_turns;
ALTER TABLE claims RENAME TO v1_claims;
ALTER TABLE outbox RENAME TO v1_outbox;

-- Conversations and their turns. The table history, and hops below, are as in version 1.

CREATE TABLE conversations (
	id TEXT PRIMARY KEY, session TEXT NOT NULL, model TEXT NOT NULL, effort TEXT NOT NULL,
	listed INTEGER NOT NULL, title TEXT NOT NULL, cwd TEXT NOT NULL, instructions TEXT NOT NULL,
	reset_date INTEGER NOT NULL, read_date INTEGER NOT NULL, updated_at INTEGER NOT NULL);
CREATE INDEX conversations_by_time ON conversations (listed, updated_at, id);

CREATE TABLE turns (
	conversation TEXT PRIMARY KEY, key TEXT NOT NULL, phase INTEGER NOT NULL, run TEXT NOT NULL DEFAULT '',
	started_at INTEGER NOT NULL, source BLOB, request BLOB);
CREATE TABLE stop_requests (turn TEXT PRIMARY KEY, reason INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE pause_requests (turn TEXT PRIMARY KEY, reason INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE grants (turn TEXT NOT NULL, kind TEXT NOT NULL, approver TEXT NOT NULL, request TEXT NOT NULL, PRIMARY KEY (turn, kind)) WITHOUT ROWID;
CREATE TRIGGER grants_end_with_turn AFTER DELETE ON turns BEGIN DELETE FROM grants WHERE turn = old.key; END;
CREATE TABLE lingering_runs (conversation TEXT NOT NULL, run TEXT NOT NULL, PRIMARY KEY (conversation, run)) WITHOUT ROWID;
CREATE TABLE last_inputs (session TEXT PRIMARY KEY, input BLOB NOT NULL);
CREATE TABLE session_images (session TEXT PRIMARY KEY, turns_left INTEGER NOT NULL, added_at INTEGER NOT NULL, images BLOB NOT NULL);
CREATE TABLE token_counts (session TEXT PRIMARY KEY, input INTEGER NOT NULL, output INTEGER NOT NULL, cost REAL NOT NULL) WITHOUT ROWID;

-- Buzz: what was asked, what the backend has been given, and what is being posted.

CREATE TABLE claims (
	seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, conversation TEXT NOT NULL, channel TEXT NOT NULL, thread TEXT NOT NULL,
	state INTEGER NOT NULL, turn TEXT NOT NULL, queued_at INTEGER NOT NULL, retry_at INTEGER NOT NULL DEFAULT 0,
	updated_at INTEGER NOT NULL, body BLOB, role INTEGER NOT NULL DEFAULT 0);
CREATE INDEX open_claims ON claims (conversation) WHERE state < 10;
CREATE INDEX cancelled_claims ON claims (turn) WHERE state = 10;
CREATE INDEX claims_by_time ON claims (updated_at);

CREATE TABLE seen_messages (
	conversation TEXT NOT NULL, event TEXT NOT NULL, date INTEGER NOT NULL, PRIMARY KEY (conversation, event)) WITHOUT ROWID;
CREATE TABLE read_threads (conversation TEXT NOT NULL, root TEXT NOT NULL, PRIMARY KEY (conversation, root)) WITHOUT ROWID;
CREATE TABLE recent_images (
	conversation TEXT NOT NULL, event TEXT NOT NULL, session TEXT NOT NULL, date INTEGER NOT NULL, turns_left INTEGER NOT NULL,
	PRIMARY KEY (conversation, event)) WITHOUT ROWID;

CREATE TABLE outbox (
	seq INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT NOT NULL, cleanup INTEGER NOT NULL, kind INTEGER NOT NULL,
	state INTEGER NOT NULL, event TEXT NOT NULL, target TEXT NOT NULL, min_date INTEGER NOT NULL, problem TEXT NOT NULL,
	attempts INTEGER NOT NULL, retry_at INTEGER NOT NULL, created_at INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX outbox_queues ON outbox (conversation, cleanup, seq) WHERE state < 10;

CREATE TABLE status_posts (
	event TEXT PRIMARY KEY, conversation TEXT NOT NULL, thread TEXT NOT NULL, purpose INTEGER NOT NULL, confirmed INTEGER NOT NULL,
	updated_at INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX status_posts_by_conversation ON status_posts (conversation);
CREATE TABLE status_allowance (id INTEGER PRIMARY KEY CHECK (id = 1), debt_ends_at INTEGER NOT NULL);

CREATE TABLE posted_approvals (
	event TEXT PRIMARY KEY, conversation TEXT NOT NULL, channel TEXT NOT NULL, thread TEXT NOT NULL, dm INTEGER NOT NULL, copy INTEGER NOT NULL,
	code TEXT NOT NULL, date INTEGER NOT NULL, closed_date INTEGER NOT NULL, answered INTEGER NOT NULL);
CREATE TABLE approval_hints (key TEXT PRIMARY KEY, given_at INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE covered_commands (seq INTEGER PRIMARY KEY, conversation TEXT NOT NULL, body BLOB NOT NULL);

CREATE TABLE hop_chains (channel TEXT PRIMARY KEY, last_person INTEGER NOT NULL, announced INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE counters (
	kind INTEGER NOT NULL, event TEXT NOT NULL, person TEXT NOT NULL, added_at INTEGER NOT NULL, PRIMARY KEY (kind, event)) WITHOUT ROWID;

-- Listening to the relay.

CREATE TABLE listener (id INTEGER PRIMARY KEY CHECK (id = 1), first_start_date INTEGER NOT NULL, listed_date INTEGER NOT NULL);
CREATE TABLE cursors (channel TEXT PRIMARY KEY, heard_date INTEGER NOT NULL, floor_date INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE heard_events (channel TEXT NOT NULL, event TEXT NOT NULL, date INTEGER NOT NULL, PRIMARY KEY (channel, event)) WITHOUT ROWID;
CREATE TABLE webhook_requests (
	seq INTEGER PRIMARY KEY, event TEXT NOT NULL, channel TEXT NOT NULL, received_at INTEGER NOT NULL, UNIQUE (event, channel));

-- Work that a turn leaves behind.

CREATE TABLE follow_ups (
	seq INTEGER PRIMARY KEY, conversation TEXT NOT NULL, kind INTEGER NOT NULL, subject TEXT NOT NULL, revision INTEGER NOT NULL,
	ended INTEGER NOT NULL, updated_at INTEGER NOT NULL, body BLOB NOT NULL, address BLOB, UNIQUE (conversation, kind, subject));
CREATE INDEX open_follow_ups ON follow_ups (kind) WHERE NOT ended;

-- Finished turns and approvals. Unpriced is the session of a turn whose cost has yet to be read.

CREATE TABLE records (at INTEGER NOT NULL, id TEXT NOT NULL, unpriced TEXT, body BLOB NOT NULL, UNIQUE (at, id));
CREATE INDEX unpriced_records ON records (unpriced) WHERE unpriced IS NOT NULL;
CREATE TABLE open_approvals (turn TEXT NOT NULL, key TEXT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (turn, key)) WITHOUT ROWID;
CREATE TRIGGER open_approvals_end_with_turn AFTER DELETE ON turns BEGIN DELETE FROM open_approvals WHERE turn = old.key; END;

-- The rows of version 1.

INSERT INTO conversations
	SELECT id, session, model, effort, listed, title, cwd, instructions, reset_at, read_at, updated_at FROM v1_conversations;
INSERT INTO lingering_runs SELECT id, stale_run FROM v1_conversations WHERE stale_run != '';

INSERT INTO turns
	SELECT conversation, key, CASE WHEN run != '' THEN 3 WHEN request IS NOT NULL THEN 2 ELSE 1 END, run, started_at, NULL, request FROM v1_turns;
INSERT INTO stop_requests SELECT key, halt + 1 FROM v1_turns WHERE halt != 0;

-- A conversation's id there is "state/thread/channel". A turn that was told to stop kept its claims until it closed.
INSERT INTO claims
	SELECT seq, id, c.conversation, substr(rest, instr(rest, '/') + 1), thread,
		CASE WHEN state BETWEEN 2 AND 4 AND halt = 1 THEN 10 WHEN state BETWEEN 2 AND 4 AND halt = 2 THEN 12 ELSE state END,
		turn, updated_at, 0, updated_at, body, iif(state = 12 AND turn = '', 1, 0)
	FROM (SELECT *, substr(conversation, instr(conversation, '/') + 1) AS rest FROM v1_claims) c
	LEFT JOIN v1_turns t ON t.conversation = c.conversation;

INSERT INTO heard_events SELECT substr(conversation, 7), event, at FROM seen WHERE conversation GLOB 'heard/*';
INSERT INTO read_threads SELECT conversation, substr(event, 8) FROM seen WHERE event GLOB 'thread/*';
INSERT INTO seen_messages SELECT * FROM seen WHERE conversation NOT GLOB 'heard/*' AND event NOT GLOB 'thread/*';

INSERT INTO outbox
	SELECT seq, iif(cleanup, substr(conversation, 8), conversation), cleanup,
		CASE WHEN doc ->> 'spare' THEN 4 WHEN cleanup THEN 3 WHEN doc ->> 'upkeep' THEN 2 ELSE 1 END,
		CASE WHEN refused THEN 10 WHEN doc -> 'witness' IS NOT NULL THEN 1 WHEN doc ->> 'awaits_target_until' THEN 2 ELSE 3 END,
		event_id,
		iif(doc ->> 'awaits_target_until', (SELECT value ->> 1 FROM json_each(doc, '$.event.tags') WHERE value ->> 0 = 'e'), ''),
		iif(doc ->> 'overtaken', (doc ->> '$.event.created_at') + 1, 0),
		problem, attempts, retry_at, created_at, body
	FROM (SELECT *, conversation GLOB 'upkeep:*' AS cleanup, CAST(body AS TEXT) AS doc FROM v1_outbox);
-- Users name undelivered messages by number, so no number is given out twice.
DELETE FROM sqlite_sequence WHERE name = 'outbox';
UPDATE sqlite_sequence SET name = 'outbox' WHERE name = 'v1_outbox';

INSERT INTO status_posts
	SELECT event_id, conversation, coalesce(doc ->> '$.place.thread.root', ''), purpose, doc -> 'in_flight' IS NULL, at, body
	FROM (SELECT *, CAST(body AS TEXT) AS doc FROM signs);

INSERT INTO hop_chains SELECT substr(name, 13), value, 0 FROM marks WHERE name GLOB 'hops-person/*';
INSERT INTO hop_chains SELECT substr(name, 11), 0, 1 FROM marks WHERE name GLOB 'hops-told/*' ON CONFLICT DO UPDATE SET announced = 1;

INSERT INTO listener
	SELECT 1, value, coalesce((SELECT value FROM marks WHERE name = 'listen/discovered'), 0) FROM marks WHERE name = 'listen/first-start';
INSERT INTO cursors
	SELECT substr(name, 15), value, coalesce((SELECT f.value FROM marks f WHERE f.name = 'listen/floor/' || substr(c.name, 15)), 0)
	FROM marks c WHERE name GLOB 'listen/cursor/*';
INSERT INTO webhook_requests (event, channel, received_at)
	SELECT substr(name, 13, 64), substr(name, 78), value / 1000 FROM marks WHERE name GLOB 'listen/hook/*' ORDER BY value;

DROP TABLE v1_conversations;
DROP TABLE v1_turns;
DROP TABLE v1_claims;
DROP TABLE v1_outbox;
DROP TABLE seen;
DROP TABLE signs;
DROP TABLE marks;
