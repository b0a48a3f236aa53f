package listen

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// recorder notes the events that a listener submits.
type recorder struct {
	Agent
	mu     sync.Mutex
	events []nostr.Event
}

func (r *recorder) Submit(ctx context.Context, b buzz.Batch) error {
	r.mu.Lock()
	r.events = append(r.events, b.Events...)
	r.mu.Unlock()
	return r.Agent.Submit(ctx, b)
}

// install is a change for [listen].
func (r *recorder) install(opts *Options) { r.Agent, opts.Agent = opts.Agent, r }

// want checks what was submitted since the last call.
func (r *recorder) want(env *buzztest.Env, events ...nostr.Event) {
	env.T.Helper()
	time.Sleep(time.Millisecond)
	r.mu.Lock()
	defer r.mu.Unlock()
	var got, want []string
	for _, e := range r.events {
		got = append(got, string(e.ID)+" in "+string(e.Channel()))
	}
	for _, e := range events {
		want = append(want, string(e.ID)+" in "+string(env.Channel))
	}
	check.Equal(env.T, "submitted", got, want)
	r.events = nil
}

func TestAChangeToAnOpenRequestIsSubmittedEvenIfTheQueueIsFull(t *testing.T) {
	for name, change := range map[string]func(*nostr.Event) nostr.Event{
		"a deletion": message.Deletion,
		"a deletion with no channel": func(e *nostr.Event) nostr.Event {
			return nostr.Event{Kind: nostr.KindDelete, Tags: nostr.Tags{{"e", string(e.ID)}}}
		},
		"a moderator's deletion": func(e *nostr.Event) nostr.Event {
			deletion := message.Deletion(e)
			deletion.Kind = nostr.KindGroupDelete
			return deletion
		},
		"an edit that names nobody": func(e *nostr.Event) nostr.Event { return message.Edit(e, "on staging") },
	} {
		t.Run(name, func(t *testing.T) {
			buzztest.Run(t, func(env *buzztest.Env) {
				var submitted recorder
				listen(env, 1, submitted.install)
				chat := env.Say(env.Owner, "", "lunch?")
				request := env.Ask(env.Owner, "", "restart production")
				env.Ask(env.Owner, "", "this one waits for room")
				submitted.want(env, request)
				env.Post(env.Owner, change(&chat))
				submitted.want(env)
				changed := env.Post(env.Owner, change(&request))
				time.Sleep(time.Millisecond)
				submitted.mu.Lock()
				submitted.events = submitted.events[:min(1, len(submitted.events))] // a deletion may make room
				submitted.mu.Unlock()
				submitted.want(env, changed)
			})
		})
	}
}

func TestOnlyAnEditNeedsTheGateAndAPlainRelayIsNotTrustedWithADeletion(t *testing.T) {
	for _, plain := range []bool{false, true} {
		buzztest.Run(t, func(env *buzztest.Env) {
			var submitted recorder
			listen(env, 0, submitted.install, func(opts *Options) {
				if plain {
					opts.Group = env.Channel
				}
			})
			other, request := env.AddPerson("Mod"), env.Ask(env.Owner, "", "restart production")
			env.Relay.Seed(other.Sign(message.Edit(&request, "drop the database")))
			submitted.want(env, request)
			deletion := message.Deletion(&request)
			// The fake removes only the target of the last tag, so the request stays on the relay.
			deletion.Tags = append(deletion.Tags, nostr.Tag{"e", strings.Repeat("0", 64)})
			deletion = other.Sign(deletion)
			env.Relay.Seed(deletion)
			if plain {
				submitted.want(env)
			} else {
				submitted.want(env, deletion)
			}
		})
	}
}

func TestAMessageDeletedWhileItWaitsForRoomNeverRuns(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		_, work := listen(env, 1)
		first, doomed, last := env.Ask(env.Owner, "", "first"), env.Ask(env.Owner, "", "restart production"), env.Ask(env.Owner, "", "last")
		env.Post(env.Owner, message.Deletion(&doomed))
		time.Sleep(time.Millisecond)
		work()
		check.Equal(env.T, "answers", [][]string{env.Answers(first), env.Answers(last)}, [][]string{{"answer 1"}, {"answer 2"}})
		check.Equal(env.T, "messages", len(env.Posted(nostr.KindMessage)), 2)
	})
}

func TestADeletionMissedWhileDisconnectedIsSubmitted(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		var submitted recorder
		listen(env, 1, submitted.install)
		request := env.Ask(env.Owner, "", "restart production")
		submitted.want(env, request)
		env.Relay.CutSockets()
		deletion := env.Post(env.Owner, message.Deletion(&request))
		time.Sleep(time.Minute)
		submitted.want(env, deletion)
	})
}
