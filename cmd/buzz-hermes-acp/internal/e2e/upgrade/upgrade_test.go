//go:build e2e

package upgrade

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	acp "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// copies is the size of the harness's pool.
const copies = 10

// newEnv returns an environment that runs the first release until upgrade is called.
func newEnv(t *testing.T, g hermestest.Generation) (env *testenv.Env, upgrade func()) {
	t.Parallel()
	env = testenv.New(t, testenv.Options{Hermes: hermestest.Options{Generation: g, ApprovalTimeout: time.Hour}, Obedient: true})
	current := env.Bin
	env.Bin = testenv.RequireVariable(t, "BUZZ_HERMES_V1_BIN")
	return env, func() { env.Bin = current }
}

// killWhileStarting starts a process and kills it, each time a little later, until one has become
// ready first. So the kills fall all over the start, in which the state is migrated.
func killWhileStarting(t *testing.T, start func() (killAndReportReady func() bool)) {
	const firstStep = 250 * time.Microsecond
	for kills, life := 1, time.Duration(0); life < check.Timeout; kills, life = kills+1, life+life/20+firstStep {
		kill := start()
		time.Sleep(life)
		if kill() {
			t.Logf("%d kills, the last after %s", kills, life)
			return
		}
	}
	t.Fatal("no process became ready")
}

func TestAgentGoesOnFromTheRealStateOfTheFirstRelease(t *testing.T) {
	for _, g := range []hermestest.Generation{hermestest.Classic, hermestest.Modern} {
		t.Run(g.String(), func(t *testing.T) {
			env, upgrade := newEnv(t, g)
			old := writeAgentState(t, env)
			upgrade()
			checkAgent(t, env, old)
		})
	}
}

// Only a modern Hermes can tell whether a killed process had started a run.
func TestKillsDuringAnUpgradeLoseNothingOfTheRealState(t *testing.T) {
	env, upgrade := newEnv(t, hermestest.Modern)
	old := writeAgentState(t, env)
	upgrade()
	killWhileStarting(t, func() func() bool {
		before, p := len(env.Posts.Messages()), env.Start("serve")
		return func() bool {
			p.Kill()
			return len(env.Posts.Messages()) > before
		}
	})
	checkAgent(t, env, old)
}

func checkAgent(t *testing.T, env *testenv.Env, old *oldAgent) {
	missed := env.Channel.Ask("", "say the missed answer")
	testenv.AwaitNextSecond(t)
	checkUnfinishedWork(t, env, old)

	env.StartRelayMode()
	check.Equal(t, "the answer after catching up", env.Posts.AwaitAnswer(missed).Content, "the missed answer")
	checkThreads(t, env, old)
	checkHops(t, env, old)
	checkRefusedAnswer(t, env, old)

	check.Eventually(t, "the end of all work", env.State.Idle)
	check.Eventually(t, "every 👀 to go", func() bool { return len(env.Posts.OfKind(nostr.KindReaction)) == 0 })
	for _, e := range append(old.answered, old.refused, old.unsent, old.running, old.followUp, old.waiting, old.risky, old.hooked, missed) {
		env.Posts.Answer(e)
		if runs := runsFor(env, e); len(runs) > 1 {
			t.Errorf("%q had %d runs", e.Content, len(runs))
		}
	}
	for _, e := range old.ignored {
		check.Equal(t, "answers and runs of "+e.Content, len(env.Posts.Answers(e))+len(runsFor(env, e)), 0)
	}
	check.Equal(t, "notices of a failure", len(env.Posts.Notices("failure")), 0)
}

// checkUnfinishedWork uses serve, which does not listen to the relay, so it knows only what is in the state.
func checkUnfinishedWork(t *testing.T, env *testenv.Env, old *oldAgent) {
	var pool []*testenv.Process
	for range copies {
		pool = append(pool, env.Start("serve"))
	}
	check.Contains(t, env.Posts.AwaitEdit(old.approvalRequest, 1), command, "Expired")
	env.Model.Release()
	for e, want := range map[*nostr.Event]string{
		&old.unsent: unsentText, &old.followUp: "the follow-up's answer", &old.waiting: "the waiting answer", &old.hooked: "the webhook's answer",
	} {
		check.Contains(t, env.Posts.AwaitAnswer(*e).Content, want)
	}
	// A follow-up that was steered into the run, and never read, shares its answer with the request.
	if answer := env.Posts.AwaitAnswer(old.running); env.Model.CountRequests("/steer") > 0 {
		check.Equal(t, "the answer to both", answer.ID, env.Posts.Answer(old.followUp).ID)
	} else {
		check.Contains(t, answer.Content, "re: hold")
	}

	// The first release did not store which request its post was about, so a new one appears.
	approved := map[nostr.ID]bool{old.approvalRequest.ID: true}
	check.Eventually(t, "the answer that needed an approval", func() bool {
		for _, request := range env.Posts.Notices("approval") {
			if !approved[request.ID] {
				approved[request.ID] = true
				env.Post(env.Owner, testenv.Reaction(request, "✅"))
			}
		}
		return len(env.Posts.Answers(old.risky)) > 0
	})
	check.Equal(t, "executed", env.Hermes.Executed(), []string{command})

	check.Eventually(t, "all but the refused answer to be done", func() bool {
		status := env.State.Status()
		return len(status.Work) == 0 && len(status.Undelivered) == 1
	})
	check.Eventually(t, "every copy to listen", func() bool { return strings.Count(env.Log.String(), "listening address=") > copies })
	for _, p := range pool {
		p.Stop()
	}
}

func checkThreads(t *testing.T, env *testenv.Env, old *oldAgent) {
	for root, model := range map[nostr.ID]string{old.withModel.ID: "fast", old.reset.ID: ""} {
		e := env.Channel.Say(env.Owner, root, "say a follow-up without a mention")
		env.Posts.AwaitAnswer(e)
		run := runFor(env, e)
		check.Equal(t, "session and model", []string{run.Session, run.Model}, []string{old.sessions[root], model})
		check.Lacks(t, run.Input, "the first answer", "the reset")
	}
}

func checkHops(t *testing.T, env *testenv.Env, old *oldAgent) {
	for _, channel := range []*testenv.Channel{old.untold, old.told} {
		old.ignored = append(old.ignored, channel.AskAs(old.peer, "", "say a hop after the upgrade"))
		env.Posts.AwaitAnswer(channel.AskAs(old.peer, "", "/status")) // a channel is heard in order
	}
	check.Eventually(t, "the end of the hops", func() bool { return len(env.State.Status().Work) == 0 })
	env.State.AwaitUndelivered(1)
	var told []nostr.ChannelID
	for _, notice := range env.Posts.Notices("hops") {
		told = append(told, notice.Channel())
	}
	check.Equal(t, "channels told of the limit", told, []nostr.ChannelID{old.told.ID, old.untold.ID})
}

func checkRefusedAnswer(t *testing.T, env *testenv.Env, old *oldAgent) {
	check.Equal(t, "answers before the retry", len(env.Posts.Answers(old.refused)), 0)
	check.Contains(t, env.MustRun("", "status").Stdout, "refused", refusal, refusedText)
	env.MustRun("", "status", "--retry")
	env.Start("serve")
	check.Equal(t, "the answer after the retry", env.Posts.AwaitAnswer(old.refused).Content, refusedText)
}

func TestEditorsLoadTheRealSessionsOfTheFirstRelease(t *testing.T) {
	for _, backend := range []string{"hermes", "provider"} {
		for _, kills := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, kills %t", backend, kills), func(t *testing.T) {
				env, upgrade := newEnv(t, hermestest.Classic)
				if backend == "provider" {
					env.UseProvider(testenv.Obey(nil))
				}
				session := writeEditorState(t, env)
				upgrade()
				if kills {
					killWhileStarting(t, func() func() bool {
						editor, list := startListing(env)
						return func() bool {
							editor.Kill()
							return list.Wait(env.Context(), nil) == nil
						}
					})
				}
				checkSession(t, env, session)
			})
		}
	}
}

// startListing starts an editor's process, and asks for its sessions without waiting for anything.
func startListing(env *testenv.Env) (*acptest.Client, *acptest.Pending) {
	editor := env.StartACP(env.Command())
	editor.Start("initialize", map[string]int{"protocolVersion": 1})
	return editor, editor.Start("session/list", struct{}{})
}

func checkSession(t *testing.T, env *testenv.Env, session string) {
	editors, lists := make([]*acptest.Client, copies), make([]*acptest.Pending, copies)
	for i := range copies {
		editors[i], lists[i] = startListing(env)
	}
	type entry struct{ SessionID, Title, Cwd string }
	for _, list := range lists {
		var result struct{ Sessions []entry }
		check.NoError(t, list.Wait(env.Context(), &result))
		check.Equal(t, "sessions", result.Sessions, []entry{{session, sessionPrompts[0], os.TempDir()}})
	}

	editor := editors[0]
	load := acp.LoadSessionRequest{SessionId: acp.SessionId(session), Cwd: os.TempDir(), McpServers: []acp.McpServer{}}
	check.NoError(t, editor.Call(env.Context(), acp.AgentMethodSessionLoad, load, nil))
	var want, replayed []hermestest.Message
	for _, text := range sessionPrompts {
		want = append(want, hermestest.Message{Role: "user", Content: text}, hermestest.Message{Role: "assistant", Content: "re: " + text})
	}
	roles := map[string]string{"user_message_chunk": "user", "agent_message_chunk": "assistant"}
	for _, update := range editor.Updates() {
		if role := roles[update.Kind]; role != "" {
			replayed = append(replayed, hermestest.Message{Role: role, Content: update.Text})
		}
	}
	check.Equal(t, "the replay", replayed, want)
	env.WantStopReason(editor.StartPrompt(session, "the third question"), "end_turn")
	check.Equal(t, "the model's history", env.Model.LastPrompt().History, want)
}
