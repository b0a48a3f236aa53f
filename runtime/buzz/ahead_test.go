package buzz

import (
	"context"
	"fmt"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/wait"
)

func TestOnlyABacklogOfShortTurnsGetsWorkersAhead(t *testing.T) {
	const limit, ahead = 4, 2
	for name, c := range map[string]struct {
		// Short turns come one at a time, and then a backlog, whose first turns are long.
		single, long, short int
		untaken             bool
		peak                int
	}{
		"short turns":                       {short: 20, peak: limit + ahead},
		"long turns":                        {long: 20, peak: limit},
		"short turns beside a long one":     {long: 1, short: 20, peak: limit},
		"long turns after single short one": {single: 5, long: 20, peak: limit},
		"turns that reach no backend":       {short: 20, untaken: true, peak: limit},
	} {
		t.Run(name, func(t *testing.T) {
			buzztest.Run(t, func(env *buzztest.Env) {
				w := newFakeWork(env)
				var s *scheduler
				var peak int
				work := func(ctx context.Context, lease *runtime.Lease, emit func(runtime.Event)) (runtime.Usage, error) {
					if !c.untaken {
						s.backendTook(lease.Conversation())
					}
					s.mu.Lock()
					peak = max(peak, s.busy())
					s.mu.Unlock()
					if lease.Conversation()[0] == 'l' {
						wait.For(ctx, time.Minute)
					}
					return w.turn(ctx, lease, emit)
				}
				s = newScheduler(env.Store, runtimetest.New(&runtimetest.Backend{}, env.Store), newOutage(env.Log), work, env.Log)
				s.ahead = ahead
				env.Go(func(ctx context.Context) { s.run(ctx, limit) })
				queue := func(kind string, count int, pause time.Duration) {
					for i := range count {
						w.queue(runtime.ConversationID(fmt.Sprint(kind, i)))
					}
					s.wake()
					time.Sleep(pause)
				}
				for i := range c.single {
					queue(fmt.Sprint("single", i), 1, 2*time.Second)
				}
				queue("long", c.long, 2*shortTurn)
				queue("short", c.short, 0)
				check.Equal(env.T, "turns", len(w.startsAfter(time.Hour)), c.single+c.long+c.short)
				check.Equal(env.T, "most turns at once", peak, c.peak)
			})
		})
	}
}

func TestOnlyTheFirstMessageOfAThreadOpensAConversation(t *testing.T) {
	first := message.Request{Event: nostr.Event{ID: "root"}, Place: message.Place{Thread: nostr.Thread{Root: "root"}}}
	reply, inDM, resumed := first, first, first
	reply.Event.ID, inDM.Place.DM, resumed.Resumed = "reply", true, true
	check.Equal(t, "the first message", opensConversation(message.Scope{}, []message.Request{first}), true)
	check.Equal(t, "with a conversation for each channel", opensConversation(message.Scope{ChannelWide: true}, []message.Request{first}), false)
	for i, requests := range [][]message.Request{{reply}, {inDM}, {resumed}, {first, reply}} {
		check.Equal(t, fmt.Sprint("case ", i), opensConversation(message.Scope{}, requests), false)
	}
}
