//go:build e2e

package upgrade

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const (
	refusedText = "the refused answer"
	unsentText  = "the unsent answer"
	refusal     = "restricted: not today"
	command     = "rm -r build"
	maxHops     = 2
)

// oldAgent is what the first release was asked before it was killed.
type oldAgent struct {
	// answered are finished, and ignored must never be answered.
	answered, ignored []nostr.Event

	// Each of these starts a thread. The first has a /model choice, and the second had /new.
	withModel, reset nostr.Event
	// sessions are the Hermes sessions that those threads used last.
	sessions map[nostr.ID]string

	// peer is another agent. It has used all of its hops in both channels, and was told so in one.
	peer         *nostr.SecretKey
	untold, told *testenv.Channel

	refused, unsent            nostr.Event
	running, followUp, waiting nostr.Event
	risky, approvalRequest     nostr.Event
	// hooked was reported by webhook, and relay mode did not hear it.
	hooked nostr.Event
}

// writeAgentState runs relay mode until its state holds something of every kind, and kills it.
func writeAgentState(t *testing.T, env *testenv.Env) *oldAgent {
	old := &oldAgent{sessions: map[nostr.ID]string{}, untold: env.In(env.AddChannel("untold")), told: env.In(env.AddChannel("told"))}
	old.peer = old.untold.AddAgentOf(env.Owner)
	env.Relay.AddBot(old.told.ID, old.peer.Public())
	old.ignored = append(old.ignored, env.Channel.Ask("", "from before the first start"))

	env.EnableEndpoints()
	env.Vars["BUZZ_HERMES_MAX_TURNS"], env.Vars["BUZZ_HERMES_MAX_AGENT_HOPS"], env.Vars["BUZZ_HERMES_PACE"] = "2", fmt.Sprint(maxHops), "false"
	server := env.Listen("relay")
	server.Log.Await(t, "INF connected")
	old.finishThreads(env)
	old.useUpHops(env)
	old.leaveUndelivered(t, env)
	old.leaveUnfinished(t, env)

	env.Relay.FreezeSockets()
	env.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{Status: http.StatusServiceUnavailable} })
	old.hooked = env.Channel.Ask("", "say the webhook's answer")
	server.Webhook(env.Channel.ID, old.hooked.ID)
	server.Kill()
	env.Relay.SetFault(nil)
	return old
}

func (old *oldAgent) finish(env *testenv.Env, e nostr.Event) nostr.Event {
	env.T.Helper()
	env.Posts.AwaitAnswer(e)
	old.answered = append(old.answered, e)
	return e
}

func (old *oldAgent) finishThreads(env *testenv.Env) {
	old.withModel = old.finish(env, env.Channel.Ask("", "say the first answer"))
	old.finish(env, env.Channel.Ask(old.withModel.ID, "/model fast"))
	old.sessions[old.withModel.ID] = runFor(env, old.withModel).Session

	old.reset = old.finish(env, env.Channel.Ask("", "say before the reset"))
	old.finish(env, env.Channel.Ask(old.reset.ID, "/new"))
	old.sessions[old.reset.ID] = runFor(env, old.finish(env, env.Channel.Ask(old.reset.ID, "say after the reset"))).Session
	check.Equal(env.T, "/new kept the session", old.sessions[old.reset.ID] == runFor(env, old.reset).Session, false)
}

func (old *oldAgent) useUpHops(env *testenv.Env) {
	for _, channel := range []*testenv.Channel{old.untold, old.told} {
		old.ignored = append(old.ignored, channel.Say(env.Owner, "", "a person's remark"))
		for i := range maxHops {
			old.finish(env, channel.AskAs(old.peer, "", fmt.Sprint("say hop ", i)))
		}
	}
	old.ignored = append(old.ignored, old.told.AskAs(old.peer, "", "say one hop too many"))
	env.Posts.AwaitNotice("hops", 1)
}

func (old *oldAgent) leaveUndelivered(t *testing.T, env *testenv.Env) {
	faults := map[string]relaytest.Fault{
		refusedText: {Status: http.StatusForbidden, Refuse: refusal},
		unsentText:  {Status: http.StatusServiceUnavailable},
	}
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Event == nil {
			return relaytest.Fault{}
		}
		return faults[c.Event.Content]
	})
	old.refused = env.Channel.Ask("", "say "+refusedText)
	check.Eventually(t, "the refusal", func() bool {
		outbox := env.State.Status().Undelivered
		return len(outbox) == 1 && outbox[0].Refused
	})
	old.unsent = env.Channel.Ask("", "say "+unsentText)
	env.State.AwaitUndelivered(2)
}

// leaveUnfinished fills both slots for turns, so that one more message has to wait.
func (old *oldAgent) leaveUnfinished(t *testing.T, env *testenv.Env) {
	streams := env.Model.CountRequests("/events")
	old.running = env.Channel.Ask("", "hold")
	check.Eventually(t, "the run", func() bool { return env.Model.CountRequests("/events") > streams })
	old.followUp = env.Channel.Ask(old.running.ID, "say the follow-up's answer")
	old.risky = env.Channel.Ask("", "run "+command)
	old.approvalRequest = env.Posts.AwaitNotice("approval", 1)
	old.waiting = env.Channel.Ask("", "say the waiting answer")
	check.Eventually(t, "👀 on the waiting message", func() bool {
		return slices.ContainsFunc(env.Posts.OfKind(nostr.KindReaction), func(e nostr.Event) bool { return e.Tags.Has("e", string(old.waiting.ID)) })
	})
	check.Equal(t, "unfinished messages", len(env.State.Status().Work), 4)
}

// runsFor returns the runs in which a message was a request, apart from any that continues it after a correction.
func runsFor(env *testenv.Env, e nostr.Event) []hermestest.Run {
	heading := regexp.MustCompile(`(?m)^(Request|Interrupted request).* id ` + string(e.ID))
	return slices.DeleteFunc(env.Hermes.Runs(), func(r hermestest.Run) bool { return !heading.MatchString(r.Input) || isContinued(r, e) })
}

func isContinued(r hermestest.Run, e nostr.Event) bool {
	return runtime.IsContinuation(r.Input) && regexp.MustCompile(`(?m)^Interrupted request.* id `+string(e.ID)).MatchString(r.Input)
}

func runFor(env *testenv.Env, e nostr.Event) hermestest.Run {
	env.T.Helper()
	runs := runsFor(env, e)
	if len(runs) != 1 {
		env.T.Fatalf("%q had %d runs", e.Content, len(runs))
	}
	return runs[0]
}

// sessionPrompts are the turns of the editor's session.
var sessionPrompts = []string{"the first question", "the second question"}

// writeEditorState has an editor hold a session, kills the process, and returns the session's id.
func writeEditorState(t *testing.T, env *testenv.Env) string {
	editor := env.StartEditor()
	defer editor.Kill()
	session, err := editor.NewSession(env.Context(), "")
	check.NoError(t, err)
	for _, text := range sessionPrompts {
		env.WantStopReason(editor.StartPrompt(session, text), "end_turn")
	}
	return session
}
