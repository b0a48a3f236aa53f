// Package activity watches the binary's turns as its owner does in Buzz, and sends it the owner's commands.
package activity

import (
	"fmt"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/buzz/activity/activitytest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// script makes a plan and runs a command, unless it is asked to sleep or only to greet.
func script(p hermestest.Prompt) hermestest.Reply {
	switch {
	case strings.HasSuffix(p.Input, "greet"):
		return hermestest.Say("Hello.")
	case strings.HasSuffix(p.Input, "sleep") && p.Round == 0:
		return hermestest.Reply{Wait: make(chan struct{})}
	case p.Round == 0:
		todos := []map[string]string{{"id": "1", "content": "Count", "status": "in_progress"}}
		return hermestest.Reply{Calls: []hermestest.Call{{Name: "todo", Args: map[string]any{"todos": todos}}}}
	case p.Round == 1:
		return hermestest.Shell("echo one two")
	default:
		return hermestest.Say("I counted ", "to two.")
	}
}

// activityEnv reaches the relay only over the wire, so that may be real.
type activityEnv struct {
	*testenv.Env
	owner *testenv.OwnerClient
	view  *activitytest.View
}

func newActivityEnv(t *testing.T, opts testenv.Options, relayURL string) activityEnv {
	opts.Hermes.Script = script
	env := testenv.New(t, opts)
	if relayURL != "" {
		env.Vars["BUZZ_RELAY_URL"] = relayURL
	}
	owner := env.ConnectOwner(env.Vars["BUZZ_RELAY_URL"])
	env.Channel.ID = owner.AddChannel("ops")
	return activityEnv{env, owner, activitytest.Open(t, owner.Client, env.Owner, env.Agent.Public())}
}

func (s activityEnv) ask(text string) nostr.Event {
	return s.owner.Publish(testenv.Message(s.Channel.ID, "", text, s.Agent.Public()))
}

func (s activityEnv) cancel() {
	s.view.Command(fmt.Sprintf(`{"type":"cancel_turn","channelId":%q,"requestId":"r1"}`, s.Channel.ID))
}

// play has the agent finish one turn, and the owner stop another. It returns all that the owner was sent.
func (s activityEnv) play() activitytest.Entries {
	s.T.Helper()
	s.ask("count")
	s.view.Await("turn_completed", 1)
	s.ask("sleep")
	check.Eventually(s.T, "the model to be asked", func() bool { return strings.HasSuffix(s.Model.LastPrompt().Input, "sleep") })
	s.cancel()
	check.Equal(s.T, "the result", s.view.Await("control_result", 1).Values("payload.status"), []string{"sent"})
	s.view.Await("turn_completed", 2)
	return s.view.Entries()
}

// wantDetails checks what relay mode has shown of [activityEnv.play].
func (s activityEnv) wantDetails(all activitytest.Entries) {
	s.T.Helper()
	check.Contains(s.T, all.Updates("tool_call_update").String(), `"rawInput":{"command":"echo one two"}`, "```\\none two")
	check.Contains(s.T, all.Updates("plan").String(), `"content":"Count"`, "in_progress")
	check.Equal(s.T, "text", strings.TrimSpace(all.Text()), "I counted to two.")
	check.Equal(s.T, "outcomes", all.Values("payload.outcome"), []string{"completed", "cancelled"})
	check.Eventually(s.T, "the end of all work", s.State.Idle)
	answers := s.owner.Query(nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{s.Agent.Public()}, Channels: []nostr.ChannelID{s.Channel.ID}})
	check.Equal(s.T, "answers", len(answers), 1)
}

func TestTheOwnerWatchesOneTurnAndStopsAnother(t *testing.T) {
	for name, relay := range map[string]relaytest.Options{"August": {RateLimits: true}, "later": {RateLimits: true, Later: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newActivityEnv(t, testenv.Options{Relay: relay}, "")
			s.StartRelayMode()
			s.wantDetails(s.play())
		})
	}
}

func TestActivityAddsNoCallToAPlainTurnAndCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	var requests, frames []int
	for _, on := range []string{"true", "false"} {
		s := newActivityEnv(t, testenv.Options{}, "")
		s.Vars["BUZZ_HERMES_ACTIVITY"] = on
		process := s.StartRelayMode()
		s.Posts.AwaitAnswer(s.ask("greet"))
		check.Eventually(t, "the end of all work", s.State.Idle)
		process.Stop() // which sends the frames that are left
		requests, frames = append(requests, s.Model.CountRequests("/messages")), append(frames, min(1, len(s.Posts.OfKind(nostr.KindActivity))))
	}
	check.Equal(t, "reads of the transcript", requests[0], requests[1])
	check.Equal(t, "frames", frames, []int{1, 0})
}

func TestATurnThatOutlivesItsProcessEndsInTheView(t *testing.T) {
	t.Parallel()
	s := newActivityEnv(t, testenv.Options{}, "")
	process := s.StartRelayMode()
	s.ask("sleep")
	s.view.Await("turn_started", 1)
	process.Stop()
	check.Equal(t, "outcome", s.view.Await("turn_completed", 1).Values("payload.outcome"), []string{"terminated"})
}

func TestCommandsAreHeardAfterAReconnect(t *testing.T) {
	t.Parallel()
	s := newActivityEnv(t, testenv.Options{}, "")
	s.StartRelayMode()
	s.ask("sleep")
	s.view.Await("turn_started", 1)
	s.Relay.CutSockets()
	check.Eventually(t, "a second connection", func() bool { return strings.Count(s.Log.String(), "INF connected") == 2 })
	s.view = activitytest.Open(t, s.owner.Client, s.Owner, s.Agent.Public())
	s.cancel()
	check.Equal(t, "outcome", s.view.Await("turn_completed", 1).Values("payload.outcome"), []string{"cancelled"})
}
