package buzz

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/activity/activitytest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// commandJSON returns a command about the channel. Fields is more JSON, with a comma before it.
func (w *watched) commandJSON(kind, fields string) string {
	return fmt.Sprintf(`{"type":%q,"channelId":%q%s}`, kind, w.Channel, fields)
}

// command returns the statuses with which a command is answered within three seconds.
func (w *watched) command(kind, fields string) string {
	w.T.Helper()
	id := string(nostr.GenerateKey().Public())
	w.view.Command(w.commandJSON(kind, fields+`,"requestId":"`+id+`"`))
	time.Sleep(3 * time.Second)
	results := w.view.Entries().Where("payload.requestId", id).Where("payload.type", kind).Where("channelId", string(w.Channel))
	return strings.Join(results.Values("payload.status"), " ")
}

func (w *watched) stoppedRuns() (stopped []bool) {
	for _, run := range w.backend.Runs() {
		stopped = append(stopped, run.Stopped)
	}
	return stopped
}

func rootField(root nostr.Event) string { return fmt.Sprintf(`,"threadRootId":%q`, root.ID) }

func TestTheOwnerStopsTheTurnThatTheyName(t *testing.T) {
	watch(t, func(w *watched) {
		w.backend.Duration = time.Hour
		check.Equal(w.T, "with nothing running", w.command("cancel_turn", ""), "no_active_turn")
		own := w.ask("", "first")
		time.Sleep(time.Second)
		bobs := submit(w.Env, w.agent, w.Ask(w.AddPerson("Bob"), "", "second"))
		time.Sleep(time.Second)
		check.Equal(w.T, "one of two", w.command("cancel_turn", rootField(own)), "ambiguous_target")
		check.Equal(w.T, "another thread", w.command("cancel_thread_turn", rootField(w.Say(w.Owner, "", "idle"))), "no_active_turn")
		check.Equal(w.T, "stopped", w.stoppedRuns(), []bool{false, false})
		check.Equal(w.T, "a thread", w.command("cancel_thread_turn", rootField(bobs)), "sent")
		check.Equal(w.T, "stopped", w.stoppedRuns(), []bool{false, true})
		check.Equal(w.T, "the only one", w.command("cancel_turn", ""), "sent")
		time.Sleep(time.Minute)
		check.Equal(w.T, "stopped", w.stoppedRuns(), []bool{true, true})
		check.Equal(w.T, "outcomes", w.outcomes(), []string{"cancelled", "cancelled"})
		check.Equal(w.T, "posts", [][]string{w.Answers(own), w.Answers(bobs)}, [][]string{nil, {stoppedByOwner}})
	})
}

func TestCommandsDoNotReachAMembersDM(t *testing.T) {
	watch(t, func(w *watched) {
		w.backend.Duration = time.Hour
		bob := w.AddPerson("Bob")
		w.Channel = w.Relay.AddChannel(relaytest.Channel{Type: "dm", Members: []nostr.PubKey{bob.Public(), w.Self()}})
		check.NoError(w.T, w.agent.Submit(context.Background(), Batch{Events: []nostr.Event{w.Ask(bob, "", "work")}}))
		time.Sleep(time.Second)
		check.Equal(w.T, "statuses", []string{w.command("cancel_turn", ""), w.command("switch_model", `,"modelId":"fast"`)}, []string{"no_active_turn", "no_active_turn"})
		check.Equal(w.T, "stopped", w.stoppedRuns(), []bool{false})
	})
}

func TestOnlyAWellFormedRecentCommandOfTheOwnersCounts(t *testing.T) {
	watch(t, func(w *watched) {
		w.backend.Duration = time.Hour
		w.ask("", "work")
		time.Sleep(6 * time.Minute) // so that a command can be too old without being older than the process
		cancel, stranger := w.commandJSON("cancel_turn", ""), w.AddPerson("Bob")
		owners := func(json string, change func(*nostr.Event)) nostr.Event {
			e := activitytest.Control(w.Owner, w.Self(), json)
			change(&e)
			return w.Owner.Sign(e)
		}
		asIs := func(*nostr.Event) {}
		forged := owners(cancel, asIs)
		forged.Sig = owners(cancel, asIs).Sig
		w.Relay.Seed( // as a relay would that checks nothing
			stranger.Sign(activitytest.Control(stranger, w.Self(), cancel)),
			stranger.Sign(activitytest.Control(w.Owner, w.Self(), cancel)),
			w.Signer.Key.Sign(activitytest.Control(w.Owner, w.Self(), cancel)),
			forged,
			owners(cancel, func(e *nostr.Event) { e.CreatedAt = nostr.Now() - 310 }),
			owners(cancel, func(e *nostr.Event) { e.CreatedAt = nostr.Now() + 310 }),
			owners(cancel, func(e *nostr.Event) { e.Tags[1][1] = string(stranger.Public()) }),
			owners(cancel, func(e *nostr.Event) { e.Tags[2][1] = "telemetry" }),
			owners(cancel, func(e *nostr.Event) { e.Tags = append(e.Tags, e.Tags[2]) }),
			owners(cancel, func(e *nostr.Event) { e.Content = cancel }),
			owners(w.commandJSON("reboot", ""), asIs), owners(w.commandJSON("cancel_thread_turn", `,"threadRootId":""`), asIs),
			owners(w.commandJSON("switch_model", ""), asIs), owners(`{"type":"cancel_turn"}`, asIs), owners(`[1]`, asIs),
			owners(w.commandJSON("cancel_turn", `,"requestId":"`+strings.Repeat("x", 60_000)+`"`), asIs),
		)
		time.Sleep(5 * time.Second)
		check.Equal(w.T, "stopped", w.stoppedRuns(), []bool{false})
		check.Equal(w.T, "results", len(w.view.Entries().Where("kind", "control_result")), 0)
		check.Equal(w.T, "a good one", w.command("cancel_turn", ""), "sent")
	})
}

func TestACommandIsCarriedOutOnceWhoeverHearsItAgain(t *testing.T) {
	watch(t, func(w *watched) {
		w.backend.Duration = time.Hour
		_, stopSecond := w.launch(w.OtherProcess(), true)
		w.ask("", "first")
		time.Sleep(time.Second)
		command := activitytest.Control(w.Owner, w.Self(), w.commandJSON("cancel_turn", ""))
		command.CreatedAt = nostr.Now() + 200 // the owner's clock is fast, so it is not older than the restart below
		command = w.view.Send(w.Owner.Sign(command))
		time.Sleep(3 * time.Second)
		w.ask("", "second")
		time.Sleep(time.Second)
		w.view.Send(command)
		time.Sleep(3 * time.Second)
		w.stop()
		stopSecond()
		missed := w.view.Command(w.commandJSON("cancel_turn", ""))
		time.Sleep(time.Second)
		w.launch(w.OtherProcess(), true)
		w.view.Send(command)
		w.view.Send(missed)
		time.Sleep(time.Minute)
		check.Equal(w.T, "stopped", w.stoppedRuns(), []bool{true, false})
		check.Equal(w.T, "results", w.view.Entries().Where("kind", "control_result").Values("payload.status"), []string{"sent"})
	})
}

func TestTheOwnerSwitchesAConversationsModel(t *testing.T) {
	watch(t, func(w *watched) {
		w.backend.Duration, w.backend.Step = time.Minute, time.Second
		switchTo := func(model string) string { return w.command("switch_model", `,"modelId":"`+model+`"`) }
		check.Equal(w.T, "with no conversation", switchTo("fast"), "no_active_turn")
		root := w.ask("", "work")
		time.Sleep(time.Second)
		check.Equal(w.T, "an unknown model", switchTo("gpt-0"), "unsupported_model")
		check.Equal(w.T, "during a turn", switchTo("fast"), "sent switched")
		time.Sleep(2 * time.Minute)
		check.Equal(w.T, "answers", w.Answers(root), []string{"answer 2"})
		check.Matches(w.T, w.backend.Runs()[1].Request.Input.Text, `Interrupted request.*\n> work$`)
		check.Equal(w.T, "between turns", switchTo("default"), "switched")
		w.ask(root.ID, "more")
		time.Sleep(2 * time.Minute)
		w.ask("", "elsewhere")
		time.Sleep(2 * time.Minute)
		check.Equal(w.T, "with two conversations", switchTo("fast"), "ambiguous_target")
		var models []string
		for _, run := range w.backend.Runs() {
			models = append(models, run.Request.Model)
		}
		check.Equal(w.T, "models", models, []string{"", "fast", "default", ""})
	})
}

func TestTheOwnersStopTellsWhoeverHadCorrectedTheTurn(t *testing.T) {
	watch(t, func(w *watched) {
		w.backend.Duration = time.Hour // one long call, so the correction waits
		own := w.ask("", "deploy")
		time.Sleep(time.Second)
		bobs := submit(w.Env, w.agent, w.Ask(w.AddPerson("Bob"), own.ID, "use staging"))
		check.Equal(w.T, "status", w.command("cancel_turn", ""), "sent")
		time.Sleep(time.Minute)
		check.Equal(w.T, "what Bob is told", w.Answers(bobs), []string{stoppedByOwner})
	})
}

func TestStoppingAThreadSparesAnotherThatSharesItsConversation(t *testing.T) {
	watch(t, func(w *watched) {
		w.backend.Duration = time.Hour
		dm := check.Must(relaytest.OpenDM(context.Background(), w.Client, w.Signer.Key, w.Owner.Public()))
		w.Channel = dm
		idle, asked := w.Say(w.Owner, "", "idle"), w.Ask(w.Owner, "", "deploy")
		check.NoError(w.T, w.agent.Submit(context.Background(), Batch{Events: []nostr.Event{asked}}))
		time.Sleep(time.Second)
		check.Equal(w.T, "another thread", w.command("cancel_thread_turn", rootField(idle)), "no_active_turn")
		check.Equal(w.T, "its own", w.command("cancel_thread_turn", rootField(asked)), "sent")
	})
}

func TestAChangeOfModelIsTheReasonForTheApprovalThatItWithdraws(t *testing.T) {
	watch(t, func(w *watched) {
		refusals := make(chan string, 1)
		w.backend.Duration, w.backend.Step = time.Minute, time.Second
		w.backend.approval = &runtime.Approval{Command: "rm -r build", Deliver: func(a runtime.Answer) runtime.Outcome {
			refusals <- a.Refusal
			return runtime.Approval{}.Settle(a)
		}}
		root := w.ask("", "clean up")
		time.Sleep(5 * time.Second)
		check.Equal(w.T, "status", w.command("switch_model", `,"modelId":"fast"`), "sent switched")
		time.Sleep(2 * time.Minute)
		check.Equal(w.T, "what the model is told", <-refusals, "the model was changed before anybody had answered")
		shown := strings.Join(w.Texts(nostr.KindEdit), "\n")
		check.Contains(w.T, shown, "My owner chose another model")
		check.Lacks(w.T, shown, "newer message")
		check.Equal(w.T, "answers", len(w.Answers(root)), 1)
	})
}
