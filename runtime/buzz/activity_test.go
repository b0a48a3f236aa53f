package buzz

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/activity/activitytest"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/skills"
)

const apiKey = "zq7-the-key-of-the-backend"

// watched is an agent whose owner has the activity view open.
type watched struct {
	*buzztest.Env
	agent   *Agent
	view    *activitytest.View
	backend *scriptedBackend
	stop    func()
}

// scriptedBackend has two models, and plays a script before each run.
type scriptedBackend struct {
	runtimetest.Backend
	script func(emit func(runtime.Event)) error
	// approval, if set, is asked for in the next run.
	approval *runtime.Approval
}

func (b *scriptedBackend) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	if b.script != nil {
		if err := b.script(obs.Emit); err != nil {
			return runtime.Result{}, err
		}
	}
	if asked := b.approval; asked != nil {
		b.approval = nil
		obs.Approve(ctx, *asked)
	}
	return b.Backend.Run(ctx, req, obs)
}

func (*scriptedBackend) Catalog(context.Context) (runtime.Catalog, error) {
	return runtime.Catalog{Models: []runtime.Model{{ID: "default"}, {ID: "fast"}}}, nil
}

// watch runs a test with an agent whose owner the relay knows. The relay has its quotas, and the agent paces itself.
func watch(t *testing.T, test func(*watched)) {
	t.Helper()
	buzztest.RunOn(t, relaytest.Options{RateLimits: true}, func(env *buzztest.Env) {
		env.AddPerson("Ann") // so that it is no Solo chat, and each thread is a conversation
		owners := env.Relay.Client(env.Owner)
		defer owners.Close()
		w := &watched{Env: env, backend: &scriptedBackend{}, view: activitytest.Open(env.T, owners, env.Owner, env.Self())}
		w.agent, w.stop = w.launch(env.Store, true)
		test(w)
	})
}

// launch starts one process of the agent.
func (w *watched) launch(db *store.Store, attested bool) (a *Agent, stop func()) {
	client := w.Relay.PacedClient(w.Signer.Key)
	if attested {
		client = w.Relay.AgentClient(w.Signer.Key, w.Owner)
	}
	rt := runtime.New(runtime.Options{
		Backend: w.backend, Store: db, Skills: skills.Open(""), Keepalive: time.Minute, Secrets: secret.Set{}.With(apiKey), Log: w.Log,
	})
	a = New(Options{
		Runtime: rt, Store: db, Key: w.Signer.Key, Relay: client, Owner: w.Owner.Public(), Activity: true, Signals: true, HearsDeletions: true,
		MaxWait: time.Hour, Approvers: []nostr.PubKey{w.Owner.Public()}, ApprovalTimeout: time.Hour, Log: w.Log,
	})
	socket := check.Must(client.Connect(context.Background()))
	stopControl := w.Go(func(ctx context.Context) { a.Control.Listen(ctx, socket) })
	stopAgent := w.Go(func(ctx context.Context) {
		defer client.Close()
		a.Run(ctx, 8)
	})
	time.Sleep(time.Millisecond)
	return a, func() { stopControl(); stopAgent() }
}

func (w *watched) ask(root nostr.ID, text string) nostr.Event {
	w.T.Helper()
	return submit(w.Env, w.agent, w.Ask(w.Owner, root, text))
}

func (w *watched) outcomes() []string {
	return w.view.Entries().Where("kind", "turn_completed").Values("payload.outcome")
}

func TestATurnIsShownToTheOwnerFromStartToEnd(t *testing.T) {
	watch(t, func(w *watched) {
		w.backend.Duration, w.backend.Steerable = 25*time.Second, true
		w.backend.script = func(emit func(runtime.Event)) error {
			call := runtime.ToolCall{ID: "c1", Name: "terminal", Status: runtime.Running, Args: json.RawMessage(`{"command":"ls"}`)}
			emit(runtime.Thought("hm"))
			emit(runtime.Text("Let me "))
			emit(runtime.Text("look. "))
			emit(call)
			call.Status, call.Output = runtime.Done, "a.txt"
			emit(call)
			emit(runtime.Plan{{Content: "list", Status: runtime.Done}})
			return nil
		}
		question := w.ask("", "what is here?")
		time.Sleep(5 * time.Second)
		steer := w.ask(question.ID, "and hidden files")
		time.Sleep(time.Minute)

		all := w.view.Entries()
		check.Equal(w.T, "kinds", slices.Compact(all.Values("kind")), []string{
			"turn_started", "session_resolved", "acp_write", "acp_read", "turn_steered", "acp_write", "turn_liveness", "acp_read", "turn_completed",
		})
		check.Equal(w.T, "start", all[0].Get("payload").Raw, fmt.Sprintf(`{"source":"channel","triggeringEventIds":[%q],"threadRootEventId":%[1]q}`, question.ID))
		check.Equal(w.T, "session", all[1].Get("payload").Raw, fmt.Sprintf(`{"sessionId":%q,"isNewSession":true}`, w.backend.Runs()[0].Request.Session))
		check.Equal(w.T, "steer", all.Where("kind", "turn_steered").Values("payload.triggeringEventIds.0"), []string{string(steer.ID)})
		check.Equal(w.T, "input", all.Values("payload.params.prompt.0.text"), []string{"what is here?", "and hidden files"})
		check.Equal(w.T, "updates", slices.Compact(all.Values("payload.params.update.sessionUpdate")), []string{
			"agent_thought_chunk", "agent_message_chunk", "tool_call", "tool_call_update", "plan", "agent_message_chunk",
		})
		check.Equal(w.T, "arguments", all.Updates("tool_call").Values("rawInput.command"), []string{"ls"})
		check.Equal(w.T, "text", all.Text(), "Let me look. answer 1")
		check.Equal(w.T, "signs of life", len(all.Where("kind", "turn_liveness")), 2)
		check.Equal(w.T, "end", slices.Concat(all.Values("payload.result.stopReason"), w.outcomes()), []string{"end_turn", "completed"})
		for i, e := range all {
			check.Equal(w.T, "number, channel and turn", e.Get("[seq,channelId,turnId]").Raw, fmt.Sprintf("[%d,%q,%s]", i+1, w.Channel, all[0].Get("turnId").Raw))
		}

		w.ask(question.ID, "again")
		time.Sleep(time.Minute)
		check.Equal(w.T, "new sessions", w.view.Entries().Values("payload.isNewSession"), []string{"true", "false"})
	})
}

func TestEachWayThatATurnEndsIsShown(t *testing.T) {
	for name, c := range map[string]struct {
		play func(w *watched)
		want []string
	}{
		"/stop": {func(w *watched) {
			root := w.ask("", "work")
			time.Sleep(3 * time.Second)
			w.ask(root.ID, "/stop")
		}, []string{"cancelled"}},
		"a correction": {func(w *watched) {
			w.backend.Step = 2 * time.Second
			root := w.ask("", "work")
			time.Sleep(3 * time.Second)
			w.ask(root.ID, "no, the other one")
		}, []string{"cancelled", "completed"}},
		"a restart": {func(w *watched) {
			w.ask("", "work")
			time.Sleep(3 * time.Second)
			w.stop()
			w.launch(w.OtherProcess(), true)
		}, []string{"terminated", "completed"}},
		"a busy backend": {func(w *watched) {
			w.backend.Busy.Store(true)
			w.ask("", "work")
			time.Sleep(30 * time.Second)
			w.backend.Busy.Store(false)
		}, []string{"completed"}},
		"a failure": {func(w *watched) {
			w.backend.script = func(func(runtime.Event)) error { return runtime.Failf(nil, "The key %s is wrong.", apiKey) }
			w.ask("", "work")
			check.Equal(w.T, "error", w.view.Await("turn_error", 1).Values("payload.error"), []string{"The key [secret] is wrong."})
		}, []string{"failed"}},
	} {
		watch(t, func(w *watched) {
			w.backend.Duration = 10 * time.Second
			c.play(w)
			time.Sleep(5 * time.Minute)
			all := w.view.Entries()
			check.Equal(w.T, name, w.outcomes(), c.want)
			started := all.Where("kind", "turn_started").Values("turnId")
			check.Equal(w.T, "the turns that ended", all.Where("kind", "turn_completed").Values("turnId"), slices.Compact(started))
		})
	}
}

func TestOnlyWhatTheOwnerCouldReadIsShown(t *testing.T) {
	for name, c := range map[string]struct {
		channel          relaytest.Channel
		withOwner, shown bool
	}{
		"a member's DM":              {relaytest.Channel{Type: "dm"}, false, false},
		"a DM with the owner":        {relaytest.Channel{Type: "dm"}, true, true},
		"a private channel":          {relaytest.Channel{Name: "hr"}, false, false},
		"a private one of the owner": {relaytest.Channel{Name: "hr"}, true, true},
		"an open channel":            {relaytest.Channel{Name: "all", Open: true}, false, true},
	} {
		watch(t, func(w *watched) {
			w.backend.Duration = 5 * time.Second
			bob := w.AddPerson("Bob")
			c.channel.Members = []nostr.PubKey{bob.Public(), w.Self()}
			if c.withOwner {
				c.channel.Members = append(c.channel.Members, w.Owner.Public())
			}
			w.Channel = w.Relay.AddChannel(c.channel)
			for range 2 { // the channel is first unknown, and then cached
				question := w.Ask(bob, "", "about my salary")
				check.NoError(w.T, w.agent.Submit(context.Background(), Batch{Events: []nostr.Event{question}}))
				time.Sleep(time.Minute)
				check.Equal(w.T, "answers", len(w.Answers(question)), 1)
			}
			check.Equal(w.T, name+" is shown", []bool{len(w.view.Events()) > 0, len(w.outcomes()) == 2}, []bool{c.shown, c.shown})
			check.Equal(w.T, "details were asked for", w.backend.Runs()[1].Request.BackgroundDetail, c.shown)
		})
	}
}

func TestALongTurnIsShownUntilTheOwnerLeavesItsChannel(t *testing.T) {
	watch(t, func(w *watched) {
		w.backend.Duration = time.Hour
		bob := w.AddPerson("Bob")
		submit(w.Env, w.agent, w.Ask(bob, "", "work"))
		time.Sleep(6*time.Minute + 5*time.Second)
		check.Equal(w.T, "signs of life", len(w.view.Entries().Where("kind", "turn_liveness")), 36)
		w.Relay.RemoveMember(w.Channel, w.Owner.Public())
		time.Sleep(5 * time.Minute)
		sent := len(w.view.Events())
		time.Sleep(2 * time.Minute)
		check.Equal(w.T, "frames", len(w.view.Events()), sent)
	})
}

func TestSecretsAreMaskedHoweverTheyAreSplit(t *testing.T) {
	const token = "bzt_0123456789abcdef0123456789abcdef"
	watch(t, func(w *watched) {
		w.backend.script = func(emit func(runtime.Event)) error {
			call := runtime.ToolCall{ID: "c", Title: token, Args: json.RawMessage(`{"t":"` + token + `","k":"` + apiKey + `"}`), Output: strings.Repeat("x", 8170) + token}
			emit(call)
			for _, c := range "see " + token + " and " + strings.Repeat("=", 300) + apiKey + token + " " {
				emit(runtime.Text(c))
				emit(runtime.Plan{{Content: token}})
				emit(runtime.Thought("hm "))
				time.Sleep(100 * time.Millisecond)
			}
			return nil
		}
		w.ask("", "use "+token+" and "+apiKey)
		time.Sleep(2 * time.Minute)
		all := w.view.Entries()
		check.Equal(w.T, "text", strings.ReplaceAll(all.Text(), "=", ""), "see [secret] and [secret][secret] answer 1")
		check.Equal(w.T, "arguments", all.Updates("tool_call").Values("rawInput"), []string{`{"t":"[secret]","k":"[secret]"}`})
		check.Lacks(w.T, all.String(), "bzt_", "0123456789", apiKey[:4])
	})
}

func TestAFloodOfOutputIsCutDownAndDelaysNothing(t *testing.T) {
	watch(t, func(w *watched) {
		w.backend.script = func(emit func(runtime.Event)) error {
			huge := strings.Repeat("\x01", 100_000)
			for i := range 20 {
				for range 100 {
					emit(runtime.Text(huge[:1000] + " "))
				}
				emit(runtime.ToolCall{ID: fmt.Sprint(i), Status: runtime.Done, Output: huge, Diff: &runtime.Diff{Old: huge, New: huge}})
			}
			return nil
		}
		question := w.ask("", "flood")
		time.Sleep(time.Millisecond)
		check.Equal(w.T, "answers", w.Answers(question), []string{"answer 1"})
		time.Sleep(20 * time.Second)
		all := w.view.Entries()
		check.Equal(w.T, "calls", len(all.Updates("tool_call")), 20)
		check.Contains(w.T, all.Text(), "Some of the text is left out")
		check.Equal(w.T, "outcomes", w.outcomes(), []string{"completed"})
	})
}

func TestBusyChannelsShareAboutOneFrameASecondWithinTheQuota(t *testing.T) {
	watch(t, func(w *watched) {
		w.backend.script = func(emit func(runtime.Event)) error {
			for range 1200 {
				emit(runtime.Text("word "))
				time.Sleep(100 * time.Millisecond)
			}
			return nil
		}
		for i := range 4 {
			w.Channel = w.AddChannel(fmt.Sprint("room", i))
			w.ask("", "talk")
		}
		time.Sleep(2 * time.Minute)
		frames := len(w.view.Events())
		check.Equal(w.T, fmt.Sprint(frames, " frames are from 90 to 120"), frames >= 90 && frames <= 120, true)
		check.Equal(w.T, "typing goes on", len(w.Posted(nostr.KindTyping)) > 60, true)
		time.Sleep(10 * time.Second)
		all := w.view.Entries()
		check.Equal(w.T, "words and refusals", []int{strings.Count(all.Text(), "word "), w.Relay.RateLimited()}, []int{4 * 1200, 0})
		check.Equal(w.T, "times rise", slices.IsSorted(all.Values("timestamp")), true)
		for _, frame := range w.view.Frames().Where("kind", "batch") {
			events := activitytest.Entries(frame.Get("payload.events").Array())
			check.Equal(w.T, "channels of a batch", slices.Compact(events.Values("channelId")), []string{frame.Get("channelId").Str})
		}
	})
}

func TestARelayThatRefusesFramesCostsLittleAndIsTriedAgain(t *testing.T) {
	watch(t, func(w *watched) {
		w.stop()
		var log strings.Builder
		var attempts int
		w.Log, w.Signer = slog.New(slog.NewTextHandler(&log, nil)), &message.Signer{Key: nostr.GenerateKey()}
		w.Channel, w.backend.Duration = w.AddChannel("other"), 20*time.Second
		w.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
			if c.Event != nil && c.Event.Kind == nostr.KindActivity {
				attempts++
			}
			return relaytest.Fault{}
		})
		w.agent, w.stop = w.launch(w.Store, false) // so the relay does not know the owner
		for range 30 {
			question := w.ask("", "hello")
			time.Sleep(time.Minute)
			check.Equal(w.T, "answers", len(w.Answers(question)), 1)
		}
		w.stop()
		check.Equal(w.T, fmt.Sprint(attempts, " attempts are from 3 to 10"), attempts >= 3 && attempts <= 10, true)
		check.Equal(w.T, "lines in the log", strings.Count(log.String(), "activity frames"), 1)
	})
}

func TestOnePassingRefusalOfAFrameHidesNoTurn(t *testing.T) {
	watch(t, func(w *watched) {
		var refused atomic.Bool
		w.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
			if c.Event != nil && c.Event.Kind == nostr.KindActivity && !refused.Swap(true) {
				return relaytest.Fault{Refuse: "error: internal server error"}
			}
			return relaytest.Fault{}
		})
		w.backend.Duration = 5 * time.Second
		w.ask("", "first")
		time.Sleep(10 * time.Second)
		w.ask("", "second")
		time.Sleep(10 * time.Second)
		check.Equal(w.T, "outcomes", w.outcomes(), []string{"completed", "completed"})
	})
}
