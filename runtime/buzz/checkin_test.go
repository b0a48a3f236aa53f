package buzz

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// deliver gives an agent the report of work that the owner began in a thread.
func deliver(env *buzztest.Env, a *Agent, root nostr.ID, report followup.Report) {
	r := buzztest.Request(env.Say(env.Owner, root, "build it"))
	f := followup.FollowUp{Origin: a.intake.origin([]message.Request{r})}
	f.Conversation, f.Subject = a.intake.scope.Conversation(r.Place), "proc_1"
	env.Write(a.intake.deliverFollowUp(context.Background(), f, report))
}

func TestACheckInIsUnseenUntilItFindsWork(t *testing.T) {
	poll, work := runtime.ToolCall{ID: "1", Name: "process", Kind: runtime.ToolProcess}, runtime.ToolCall{ID: "2", Name: "terminal"}
	for name, c := range map[string]struct {
		checkIn bool
		events  []runtime.Event
		seen    bool
	}{
		"it only looks":     {true, []runtime.Event{runtime.Text("I will look."), poll, poll}, false},
		"it goes on":        {true, []runtime.Event{poll, work}, true},
		"it is no check-in": {false, []runtime.Event{poll}, true},
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			var typed atomic.Bool
			env.Relay.SetFault(func(call relaytest.Call) (none relaytest.Fault) {
				if call.Event != nil && call.Event.Kind == nostr.KindTyping {
					typed.Store(true)
				}
				return none
			})
			_, err := env.Client.Connect(context.Background()) // typing goes only over a socket
			check.NoError(env.T, err)
			a := showingAgent(env, talking(20*time.Second, time.Second, c.events...), func(o *Options) { o.Signals = true })
			start(env, a)
			deliver(env, a, "", followup.Report{Ask: "Look at it.", CheckIn: c.checkIn})
			time.Sleep(time.Minute)
			check.Equal(env.T, name+": typing and a status", []bool{typed.Load(), len(everShown(env)) > 0}, []bool{c.seen, c.seen})
			check.Equal(env.T, name+": left", env.Texts(nostr.KindMessage), []string{"answer 1"})
			for _, e := range everShown(env) {
				check.Equal(env.T, "tied to a message that does not exist", e.Tags.Named("buzz:request"), nil)
			}
		})
	}
}

func TestRetryAfterAReportTellsTheModelNotToBeginTheWorkAgain(t *testing.T) {
	const warning = "Do not schedule or start again"
	for _, report := range []followup.Report{{Text: "The backup is fine."}, {Ask: "It has ended."}} {
		inThread(t, func(th *thread) {
			th.exchange("post the backup status every morning")
			deliver(th.env, th.agent, th.root, report)
			time.Sleep(time.Minute)
			th.exchange("/retry")
			check.Contains(th.env.T, th.lastInput(), "> post the backup status every morning", warning)
			th.exchange("name a colour")
			th.exchange("/retry")
			check.Lacks(th.env.T, th.lastInput(), warning)
		})
	}
}
