// Package history tests the record through the binary: what each front end writes, and what history,
// /metrics and the log show of it.
package history

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// summary gives an entry without what differs from run to run.
func summary(e record.Entry) string {
	if e.Approval != nil {
		by := "nobody"
		if e.By != nil {
			by = e.By.Name
		}
		return fmt.Sprintf("%s %s: %s by %s, %s, %s", e.Kind, e.Command, e.Decision, by, e.How, e.Release)
	}
	cost := 0.0
	if e.Cost != nil {
		cost = *e.Cost
	}
	return fmt.Sprintf("%s %s %s %v %s", e.Kind, e.Front, e.Outcome, e.Tools, usage(e.Input, e.Output, cost))
}

func usage(input, output int, cost float64) string {
	return fmt.Sprintf("%d+%d $%.4f", input, output, cost)
}

// rounds is the usage of some rounds of the scripted model.
func rounds(n int) string {
	return usage(n*hermestest.InputTokens, n*hermestest.OutputTokens, float64(n)*hermestest.CostPerRound)
}

// awaitRecord waits, since a turn's cost is read after its answer.
func awaitRecord(env *testenv.Env, want ...string) (found []record.Entry) {
	env.T.Helper()
	var got []string
	defer func() { check.Equal(env.T, "the record", got, want) }()
	check.Eventually(env.T, "the record", func() bool {
		found, got = env.State.History(), nil
		for _, e := range found {
			got = append(got, summary(e))
		}
		return fmt.Sprint(got) == fmt.Sprint(want)
	})
	return found
}

func onFakes(t *testing.T, opts hermestest.Options, test func(*testenv.Env)) {
	t.Parallel()
	for _, generation := range []hermestest.Generation{hermestest.Classic, hermestest.Durable} {
		t.Run(generation.String(), func(t *testing.T) {
			t.Parallel()
			opts := opts
			opts.Generation = generation
			test(testenv.New(t, testenv.Options{Hermes: opts, Obedient: true}))
		})
	}
}

func TestATeamsWorkIsRecordedCountedAndLogged(t *testing.T) {
	onFakes(t, hermestest.Options{}, teamsWork)
}

func teamsWork(env *testenv.Env) {
	t, ann := env.T, env.Channel.AddPerson(`=Ann "x=1"`)
	env.Vars["BUZZ_ACP_RESPOND_TO"], env.Vars["BUZZ_ACP_RESPOND_TO_ALLOWLIST"] = "allowlist", string(ann.Public())
	server := env.Listen("relay")
	env.Log.Await(t, "INF connected")
	first := env.Channel.Ask("", "say private-words")
	env.Posts.AwaitAnswer(first)
	for i, vote := range []string{"✅", "❌"} {
		asked := env.Channel.AskAs(ann, first.ID, fmt.Sprintf("run DB_PASSWORD=hunter2hunter2 rm -rf ./b%d", i))
		env.Post(env.Owner, testenv.Reaction(env.Posts.AwaitNotice("approval", i+1), vote))
		env.Posts.AwaitAnswer(asked)
	}
	found := awaitRecord(env,
		"turn buzz answered map[] "+rounds(1),
		"turn buzz answered map[terminal:1] "+rounds(2),
		"approval DB_PASSWORD=[secret] rm -rf ./b0: approved by Owner, reaction, released",
		"turn buzz answered map[terminal:1] "+rounds(2),
		"approval DB_PASSWORD=[secret] rm -rf ./b1: denied by Owner, reaction, withheld")
	check.Equal(t, "the first asker", found[0].Askers, []record.Person{{ID: string(env.Owner.Public()), Name: "Owner", Role: record.Owner}})
	check.Equal(t, "who asked for the command", found[2].Askers, []record.Person{{ID: string(ann.Public()), Name: `=Ann "x=1"`, Role: record.Member}})
	check.Equal(t, "where", []string{found[2].Channel, found[2].ChannelName, found[2].Thread}, []string{string(env.Channel.ID), "ops", string(first.ID)})
	check.Equal(t, "the approval's turn", found[2].TurnID, found[1].TurnID)

	check.Eventually(t, "the cost to be counted", func() bool { return server.Metric("cost_usd_total") == "0.0625" })
	check.Contains(t, server.Metrics(), `turns_total{outcome="answered"} 3`+"\n", `turns_total{outcome="failed"} 0`+"\n", "turn_duration_seconds_count 3\n",
		`turn_duration_seconds_bucket{le="3600"} 3`+"\n", `tokens_total{direction="input"} 500`+"\n", `tokens_total{direction="output"} 50`+"\n",
		`approvals_total{decision="approved",release="released"} 1`+"\n", `approvals_total{decision="denied",release="withheld"} 1`+"\n")
	env.Log.Await(t, `turn ended outcome=answered tools=1 tokens=220 .* asker_name="=Ann \\"x=1\\"" .* channel_name=ops`)
	env.Log.Await(t, `approval ended decision=denied how=reaction release=withheld .* by_name=Owner command="DB_PASSWORD=\[secret\] rm`)
	env.Log.Await(t, `answering .*channel_name=ops author=\w+ author_name="=Ann`)

	// Nothing is asked of the relay or of Hermes, and the key is not needed.
	state := env.Vars["BUZZ_HERMES_STATE_DIR"]
	env.ClearSettings()
	env.Vars["BUZZ_HERMES_STATE_DIR"] = state
	for _, args := range [][]string{{}, {"--json"}, {"--csv", "--since", "1h"}, {"--by", "channel"}} {
		out := env.MustRun("", append([]string{"history"}, args...)...).Stdout
		check.Contains(t, out, "ops", "0.0")
		check.Lacks(t, out, "private-words", "hunter2")
	}
	check.Matches(t, env.MustRun("", "history", "--by", "person", "--csv").Stdout, `\nperson,\w+,"'=Ann ""x=1""",member,2,2,[\d.]+,2,400,40,0.05,1,1\n`)
	check.Equal(t, "entries of the future", len(env.State.History("--since", "2999-01-01")), 0)
}

func TestAKilledTurnUnderTheHarnessHasOneRecord(t *testing.T) {
	onFakes(t, hermestest.Options{}, func(env *testenv.Env) {
		asked, killed := env.Channel.Ask("", "run rm -rf ./b"), env.Spawn()
		killed.Offer(asked)
		request := env.Posts.AwaitNotice("approval", 1)
		killed.Kill()
		check.Equal(env.T, "entries of a turn that will be taken over", len(env.State.History()), 0)
		env.Post(env.Owner, testenv.Reaction(request, "✅"))
		env.Spawn().Handle(asked)
		found := awaitRecord(env, "turn buzz answered map[terminal:1] "+rounds(2), "approval rm -rf ./b: approved by Owner, reaction, released")
		check.Equal(env.T, "names", []string{found[0].Askers[0].Name, found[0].ChannelName}, []string{"Owner", "ops"})
	})
}

func TestARequestForApprovalThatNoProcessSawEndIsRecorded(t *testing.T) {
	onFakes(t, hermestest.Options{}, func(env *testenv.Env) {
		asked, killed := env.Channel.Ask("", "run rm -rf ./b"), env.Spawn()
		killed.Offer(asked)
		env.Posts.AwaitNotice("approval", 1)
		killed.Kill()
		env.Hermes.Kill()
		env.Hermes.StartAgain()
		env.Spawn().Handle(asked)
		found := env.State.History()
		check.Equal(env.T, "entries", len(found), 2)
		check.Equal(env.T, "the request", summary(found[len(found)-1]), "approval rm -rf ./b: denied by nobody, withdrawn, withheld")
	})
}

func TestAStoppedTurnHasItsTokens(t *testing.T) {
	onFakes(t, hermestest.Options{}, stoppedTurn)
}

func stoppedTurn(env *testenv.Env) {
	env.StartRelayMode()
	asked := env.Channel.Ask("", "run rm -rf ./b")
	env.Posts.AwaitNotice("approval", 1)
	env.Posts.AwaitAnswer(env.Channel.Ask(asked.ID, "/stop"))
	awaitRecord(env, "turn buzz stopped map[terminal:1] "+rounds(1), "approval rm -rf ./b: denied by nobody, withdrawn, withheld")
}

func TestEachSessionOfAThreadHasItsOwnCost(t *testing.T) {
	onFakes(t, hermestest.Options{}, stopAndStartOver)
}

func stopAndStartOver(env *testenv.Env) {
	env.StartRelayMode()
	root := env.Channel.Ask("", "run rm -rf ./b").ID
	env.Posts.AwaitNotice("approval", 1)
	for _, text := range []string{"/stop", "say one", "/new", "say two"} {
		env.Posts.AwaitAnswer(env.Channel.Ask(root, text))
	}
	awaitRecord(env, "turn buzz stopped map[terminal:1] "+rounds(1), "approval rm -rf ./b: denied by nobody, withdrawn, withheld",
		"turn buzz answered map[] "+rounds(1), "turn buzz answered map[] "+rounds(1))
}

func TestACommandThatTheJudgePassedIsRecorded(t *testing.T) {
	onFakes(t, hermestest.Options{SmartApproval: true}, func(env *testenv.Env) {
		env.MustRun("", "chat", "run rm -rf ./b")
		awaitRecord(env, "turn chat answered map[terminal:1] "+rounds(2), "approval rm -rf ./b: approved by nobody, judge, released")
	})
}

func TestEachCommandThatAGrantCoveredIsRecorded(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{Hermes: hermestest.Options{Script: func(p hermestest.Prompt) hermestest.Reply {
		if p.Round == 3 {
			return hermestest.Say("done")
		}
		return hermestest.Shell(fmt.Sprint("rm -rf ./b", p.Round))
	}}})
	env.StartRelayMode()
	env.Channel.Ask("", "clean up")
	env.Post(env.Owner, testenv.Reaction(env.Posts.AwaitNotice("approval", 1), "🔁"))
	awaitRecord(env, "turn buzz answered map[terminal:3] "+rounds(4), "approval rm -rf ./b0: approved by Owner, reaction, released",
		"approval rm -rf ./b1: approved by Owner, grant, released", "approval rm -rf ./b2: approved by Owner, grant, released")
	table := env.MustRun("", "history").Stdout
	check.Contains(t, table, "reaction for all of its kind, released: rm -rf ./b0\n", "grant, released: rm -rf ./b1\n")
}

func TestATurnHasItsCostAfterHermesHasRotatedTheSession(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{})
	env.MustRun("", "chat", "--session-id", "s", "one")
	env.Hermes.Rotate(env.Model.WantRuns(1)[0].Session)
	env.MustRun("", "chat", "--session-id", "s", "two")
	awaitRecord(env, "turn chat answered map[] "+rounds(1), "turn chat answered map[] "+rounds(1))
}

func TestEditorsTerminalsAndJobsAreRecorded(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{Obedient: true})
	check.Equal(t, "an empty record", env.MustRun("", "history").Stdout, "No turns or approvals are recorded for that time.\n")
	env.MustRun("", "chat", "/help")
	env.MustRun("", "chat", "--session-id", "s", "say hello")
	want := []string{"turn chat answered map[] " + rounds(1)}
	check.Equal(t, "the record as soon as chat has ended", summary(env.State.History()[0]), want[0])
	check.Equal(t, "who", env.State.History()[0].Askers, []record.Person{record.LocalUser()})

	editor := env.StartEditor()
	check.Must(editor.Prompt(env.Context(), check.Must(editor.NewSession(env.Context(), "")), "say hello"))
	want = append(want, "turn editor answered map[] "+rounds(1))
	awaitRecord(env, want...)

	killed := env.Start("chat", "--session-id", "s", "hold")
	env.Model.AwaitRuns(3)
	check.Equal(t, "entries while a turn runs", len(env.State.History()), 2)
	killed.Kill()
	want = append(want, "turn chat interrupted map[] "+rounds(0))
	interrupted := awaitRecord(env, want...)[2].TurnID
	env.MustRun("", "chat", "--session-id", "s", "say again")
	found := env.State.History()
	check.Equal(t, "after the session's next turn", fmt.Sprint(len(found), found[2].TurnID, found[2].Outcome), fmt.Sprint(4, interrupted, record.Interrupted))

	env.UseProvider(testenv.Says("done"))
	env.WriteFile("agreement-1/task.md", "write a report")
	env.Run("", "job", "agreement-1")
	check.Equal(t, "a job on a provider", summary(env.State.History()[4]), "turn job answered map[] "+usage(hermestest.InputTokens, hermestest.OutputTokens, 0))
}

func TestAFinishedRequestLeavesNothingInTheStatesFiles(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{Obedient: true})
	daemon := env.StartRelayMode()
	asked := env.Channel.Ask("", "run mysql -phunter2 db; rm -rf ./b # "+strings.Repeat("private-words ", 40))
	env.Post(env.Owner, testenv.Reaction(env.Posts.AwaitNotice("approval", 1), "✅"))
	env.Posts.AwaitAnswer(asked)
	env.Posts.AwaitAnswer(env.Channel.Ask("", strings.Repeat("long-request ", 1000)))
	// The answer repeats the request, and the approval's last edit repeats the command. Each stays in the
	// outbox until the relay's confirmation is stored, and the status command lists no edits.
	db := store.New(filepath.Dir(env.State.File()))
	check.Eventually(t, "the outbox to be empty", func() (empty bool) {
		check.NoError(t, db.Read(func(tx *store.Tx) { empty = len(store.OutboxIn(tx).All()) == 0 }))
		return empty
	})
	db.Close()
	daemon.Stop()
	var state []byte
	for _, file := range check.Must(filepath.Glob(env.State.File() + "*")) {
		state = append(state, check.Must(os.ReadFile(file))...)
	}
	for text, want := range map[string]bool{"mysql -p[secret]": true, "hunter2": false, "run mysql": false, "long-request": false} {
		check.Equal(t, "the state holds "+text, bytes.Contains(state, []byte(text)), want)
	}
}

func TestASessionThatIsNeverNewDeletesOldEntries(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{})
	env.MustRun("", "chat", "--session-id", "s", "one")
	db := store.New(check.Must(filepath.Glob(filepath.Join(env.Vars["BUZZ_HERMES_STATE_DIR"], "sessions-*")))[0])
	defer db.Close()
	old := store.Record{At: store.MillisOf(time.Now().Add(-store.RecordLife - time.Hour)), ID: "old", Body: []byte("{}")}
	check.NoError(t, db.Write(func(tx *store.Tx) { store.RecordsIn(tx).Put(old, "") }))
	env.MustRun("", "chat", "--session-id", "s", "two")
	check.NoError(t, db.Read(func(tx *store.Tx) {
		check.Equal(t, "rows", len(store.RecordsIn(tx).After(store.Record{}, 10)), 2)
	}))
}

func TestAnotherAgentsTurnsAreShownOnlyWithAll(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{})
	env.Spawn().Exchange("", "ping")
	env.UseAgent(nostr.GenerateKey())
	out := env.MustRun("", "history", "--json")
	check.Equal(t, "the output", []string{out.Stdout, out.Stderr}, []string{"", "Another agent on this machine has turns too, which --all shows.\n"})
	check.Equal(t, "entries of all", len(env.State.History("--all")), 1)

	closed, pipe, err := os.Pipe()
	check.NoError(t, err)
	defer pipe.Close()
	check.NoError(t, closed.Close())
	cmd := env.Command("history", "--all")
	cmd.Stdout = pipe
	check.NoError(t, cmd.Run())

	for want, args := range map[string][]string{"7d": {"--since", "soon"}, "person or channel": {"--by", "day"}, "do not go together": {"--json", "--csv"}} {
		check.Contains(t, env.WantExit(2, "", append([]string{"history"}, args...)...).Stderr, want)
	}
}
