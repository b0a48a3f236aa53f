package store

import (
	"compress/gzip"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// The files in testdata were written by the first release, commit 508a907, in the scenario of the
// command's upgrade test, with throwaway keys. These are some of the ids in them.
const (
	v1Channel = "568ec4f1-c34c-4802-a775-15228a28eda4"
	v1Untold  = "c60a7825-ff47-4729-9525-e7b305a013bc" // a channel at its hop limit
	v1Told    = "e9423043-4775-42a9-867e-2cd82f87f3eb" // one that has been told so

	v1ChoseModel = "5a804276d91e0f86121aa624e348a8cae49169dbdf70d0e10b4989cab90d42fb"
	v1Reset      = "2ddac899410e29cf5ed5061e23f5cbf89adfe93708a547fd69636e1914e4ea1c"
	v1Running    = "31d9b74e023ce8a76aba77f8ee14f5bb0335b75a011faa75842f384ebb6c33c6"
	v1Steered    = "cf5be915123318b2018e2b2598938bb314845fcd7ffbdb994941f47e1ddde542"
	v1Approval   = "087fb1d72b8d51259b02c505cfdcc6fac940b1acd8db24f23669295ab2178b57"
	v1Waiting    = "b0985b5f14c1f4c124b4de8fd47be3d8c858a50dda437e2b421552b07320fb22"
	v1Unsent     = "b63b86e08b21e97f386f6b87f9f1fc421d3b60950c0a8ab5a57387c44ce6efe7"
	v1Webhook    = "799aafaa8db09a49c813af65dadf262c957a53d25ac04ff590bd0c9772c15e66"

	v1Date nostr.Timestamp = 1798888850
)

func v1Thread(root string) ConversationID {
	return ConversationID("agent-2293ba4b2d4d89c8e803294f/" + root + "/" + v1Channel)
}

// version1 unpacks a state of the first release, applies the given statements to it, and returns its directory.
func version1(t *testing.T, name, statements string) string {
	packed, err := os.Open("testdata/version1-" + name + ".db.gz")
	check.NoError(t, err)
	defer packed.Close()
	unpacked, err := gzip.NewReader(packed)
	check.NoError(t, err)
	data, err := io.ReadAll(unpacked)
	check.NoError(t, err)
	path := filepath.Join(t.TempDir(), "state.db")
	check.NoError(t, os.WriteFile(path, data, 0o600))
	if statements != "" {
		db, err := sql.Open("sqlite", path)
		check.NoError(t, err)
		defer db.Close()
		_, err = db.Exec(statements)
		check.NoError(t, err)
	}
	return filepath.Dir(path)
}

func checkAgentState(t *testing.T, tx *Tx) {
	chose, _ := ConversationsIn(tx).Get(v1Thread(v1ChoseModel))
	reset, _ := ConversationsIn(tx).Get(v1Thread(v1Reset))
	check.Equal(t, "model", chose.Model, "fast")
	check.Equal(t, "sessions", []SessionID{chose.Session, reset.Session}, []SessionID{"buzz-95cc0a194ddba64623fdba7652997dd4", "buzz-t6uvttmmu3qtcoq5ywjumrvi6w"})
	check.Equal(t, "dates", []nostr.Timestamp{reset.ResetDate, reset.ReadDate}, []nostr.Timestamp{v1Date, v1Date})
	check.Equal(t, "seen", SeenMessagesIn(tx).Has(chose.ID, v1ChoseModel) && SeenMessagesIn(tx).HasThread(chose.ID, v1ChoseModel), true)

	turn, _ := TurnsIn(tx).Get(v1Thread(v1Running))
	check.Equal(t, "turn", turn, Turn{v1Thread(v1Running), "CXPLD5RSHIU2YSZY4EUYXRNOG3", Started, "run_49ba14f6f9ac9f7c171a8211bf9d6691", NoStop, NoPause, 1798888851681})
	check.Contains(t, string(TurnsIn(tx).Request(turn.Conversation)), `"key":"CXPLD5RSHIU2YSZY4EUYXRNOG3"`)
	for id, want := range map[nostr.ID]ClaimState{v1Running: Taken, v1Steered: Steered, v1Waiting: Queued, v1Unsent: Settled} {
		c := ClaimsIn(tx).Get(id)
		check.Equal(t, "claim "+string(id), []any{c.State, c.Channel, len(c.Body) > 0}, []any{want, nostr.ChannelID(v1Channel), want.Open()})
	}
	check.Equal(t, "unfinished", len(BacklogIn(tx).Conversations()), 3)

	var items []string
	for _, i := range OutboxIn(tx).All() {
		items = append(items, fmt.Sprintf("%d %d %d %t %s", i.Seq, i.Kind, i.State, strings.Contains(string(i.Body), string(i.Event)), i.Problem))
	}
	check.Equal(t, "outbox", items, []string{"19 1 10 true the relay refused: restricted: not today", "21 1 3 true the relay refused: HTTP 503 Service Unavailable"})
	posts := StatusPostsIn(tx)
	check.Equal(t, "status posts", []int{posts.Count(ReactionPost), posts.Count(ApprovalPost), len(posts.OfConversation(v1Thread(v1Approval)))}, []int{4, 1, 2})

	check.Equal(t, "hop chains", []HopChain{HopsIn(tx).Chain(v1Untold), HopsIn(tx).Chain(v1Told)}, []HopChain{{181687773851, false}, {181687773851, true}})
	check.Equal(t, "hops", HopsIn(tx).Count(v1Told, v1Date), 2)
	check.Equal(t, "listener", CursorsIn(tx).Listener(), Listener{v1Date, v1Date})
	check.Equal(t, "cursors", CursorsIn(tx).All(), []Cursor{{v1Channel, v1Date, 0}, {v1Untold, v1Date, 0}, {v1Told, v1Date, 0}})
	check.Equal(t, "heard", []bool{HeardEventsIn(tx).Has(v1Channel, v1Waiting), HeardEventsIn(tx).Has(v1Channel, v1Webhook)}, []bool{true, false})
	check.Equal(t, "webhooks", WebhookRequestsIn(tx).All(), []WebhookRequest{{v1Webhook, v1Channel, 1798888851897}})
}

func TestTenProcessesOpenTheFirstReleasesStateWhole(t *testing.T) {
	dir := version1(t, "agent", "")
	var processes sync.WaitGroup
	for range 10 {
		db := openAs(t, dir)
		processes.Go(func() { check.NoError(t, db.Write(func(tx *Tx) { checkAgentState(t, tx) })) })
	}
	processes.Wait()
	db := openAs(t, dir)
	check.NoError(t, db.Check())
	check.NoError(t, db.Write(func(tx *Tx) { check.Equal(t, "the next number", OutboxIn(tx).Add(OutboxItem{Body: []byte("{}")}), 23) }))
}

func TestTheFirstReleasesSessionsKeepTheirHistory(t *testing.T) {
	check.NoError(t, openAs(t, version1(t, "sessions", "")).Read(func(tx *Tx) {
		listed := ConversationsIn(tx).Listed()
		check.Equal(t, "sessions", listed, []Conversation{{
			ID: "jcaxbe6ucvlswkaalc3fpyneu2", Session: "buzz-55399272c7e5efa52011d09bda0bc6d6",
			Title: "the first question", Cwd: "/tmp", UpdatedAt: 1798888852239,
		}})
		history := HistoryIn(tx).Before(listed[0].Session, 1<<62, 10)
		check.Equal(t, "rows", len(history), 4)
		check.Contains(t, string(history[0].Message), "re: the second question")
	}))
}

// The first release could also write rows that a kill leaves only by rare chance.
func TestTheFirstReleasesRarerRowsAreMigrated(t *testing.T) {
	dir := version1(t, "agent", `
		UPDATE turns SET halt = 1 WHERE conversation LIKE '%`+v1Running+`%';
		UPDATE turns SET halt = 2, run = '' WHERE conversation LIKE '%`+v1Approval+`%';
		INSERT INTO turns (conversation, key, started_at) VALUES ('opened', 'k', 1);
		UPDATE conversations SET stale_run = 'run_old' WHERE model = 'fast';
		UPDATE signs SET body = CAST('{"in_flight":true}' AS BLOB) WHERE purpose = 2;
		INSERT INTO marks VALUES ('listen/floor/`+v1Channel+`', 7), ('hops-told/other', 1);
		INSERT INTO claims (id, conversation, thread, state, turn, updated_at) VALUES ('dm', 'agent-1//a/group', '', 1, '', 5);
		DELETE FROM outbox;
		INSERT INTO outbox (conversation, event_id, created_at, body) VALUES
			('c', '', 1, CAST('{"witness":[{}],"parts":2,"overtaken":true,"event":{"created_at":50}}' AS BLOB)),
			('c', '', 1, CAST('{"upkeep":true}' AS BLOB)),
			('upkeep:c', '', 1, CAST('{"upkeep":true,"awaits_target_until":9,"event":{"tags":[["h","x"],["e","target"]]}}' AS BLOB)),
			('upkeep:c', '', 1, CAST('{"upkeep":true,"spare":true}' AS BLOB))`)
	check.NoError(t, openAs(t, dir).Read(func(tx *Tx) {
		var turns, items []string
		for _, turn := range TurnsIn(tx).All() {
			turns = append(turns, fmt.Sprint(turn.Phase, turn.Stop))
		}
		check.Equal(t, "phases and stops", turns, []string{fmt.Sprint(Opened, NoStop), fmt.Sprint(Started, StopCancel), fmt.Sprint(Submitted, StopCommand)})
		claims := ClaimsIn(tx)
		check.Equal(t, "their claims", []ClaimState{claims.State(v1Running), claims.State(v1Steered), claims.State(v1Approval)}, []ClaimState{Cancelled, Cancelled, Settled})
		check.Equal(t, "a channel with a slash", ClaimsIn(tx).Get("dm").Channel, "a/group")
		check.Equal(t, "lingering", LingeringRunsIn(tx).OfConversation(v1Thread(v1ChoseModel)), []RunID{"run_old"})
		for _, p := range StatusPostsIn(tx).OfConversation(v1Thread(v1Approval)) {
			check.Equal(t, "confirmed", p.Confirmed, p.Purpose != ApprovalPost)
		}
		cursor, _ := CursorsIn(tx).Get(v1Channel)
		check.Equal(t, "floor", cursor.Floor, 7)
		check.Equal(t, "announced", HopsIn(tx).Chain("other"), HopChain{Announced: true})
		for _, i := range OutboxIn(tx).All() {
			items = append(items, fmt.Sprintf("%v %d %d %q %d", i.Queue, i.Kind, i.State, i.Target, i.MinDate))
		}
		check.Equal(t, "outbox", items, []string{`{c false} 1 1 "" 51`, `{c false} 2 3 "" 0`, `{c true} 3 2 "target" 0`, `{c true} 4 3 "" 0`})
	}))
}

func TestAKillInMidMigrationLosesNothing(t *testing.T) {
	if dir := os.Getenv("MIGRATE_FOR_EVER"); dir != "" {
		// A tiny cache makes the unfinished transaction reach the log, and the last step never ends.
		db := New(dir)
		db.migrations[1] = "PRAGMA cache_size = 1;" + db.migrations[1] + "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
		t.Fatal(db.Check())
	}
	dir := version1(t, "agent", "")
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "MIGRATE_FOR_EVER="+dir)
	check.NoError(t, child.Start())
	var size int64
	check.Eventually(t, "the migration to have written all that it will", func() bool {
		time.Sleep(100 * time.Millisecond)
		log, err := os.Stat(filepath.Join(dir, "state.db-wal"))
		if err != nil {
			return false
		}
		grown := log.Size() > size
		size = log.Size()
		return size > 100_000 && !grown
	})
	check.NoError(t, child.Process.Kill())
	_ = child.Wait()
	check.NoError(t, openAs(t, dir).Write(func(tx *Tx) { checkAgentState(t, tx) }))
}
