package main

import (
	"fmt"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

func longSession(b *testenv.Program, turns int) cost {
	e := openEditor(b, saying(b, prose(0)).Command())
	for range turns {
		turn(b, e, "and then?")
	}
	return costOf(e.pid, func() { turn(b, e, "and then?") })
}

func manyCalls(b *testenv.Program, calls int) cost {
	e := openEditor(b, scripted(b, func(p hermestest.Prompt) hermestest.Reply {
		if p.Round < calls {
			return hermestest.Shell(fmt.Sprint("echo ", p.Round))
		}
		return pong(p)
	}).Command())
	return costOf(e.pid, func() { turn(b, e, "go") })
}

// firstBatch times a new process's first batch.
func firstBatch(b *testenv.Program, env *testenv.Env, events ...nostr.Event) cost {
	c := env.Spawn()
	defer env.Posts.AwaitAnswer(events[0])
	return costOf(c.Cmd.Process.Pid, func() { check.Must(c.Offer(events...).StopReason(b.Context())) })
}

func longThread(b *testenv.Program, messages int) cost {
	env := saying(b, "pong")
	root := env.Channel.Say(env.Owner, "", "the root")
	for i := range messages {
		env.Relay.Seed(env.Owner.Sign(testenv.Message(env.Channel.ID, root.ID, fmt.Sprint(i, prose(0)))))
	}
	return firstBatch(b, env, env.Channel.Ask(root.ID, "why?"))
}

func largeBatch(b *testenv.Program, size int) cost {
	env := saying(b, "pong")
	events := []nostr.Event{env.Channel.Ask("", prose(60))}
	for len(events) < size {
		events = append(events, env.Channel.Ask(events[0].ID, fmt.Sprint(len(events), prose(60))))
	}
	return firstBatch(b, env, events...)
}

func fullStore(b *testenv.Program, handled int) cost {
	env := saying(b, "pong")
	env.Spawn().Exchange("", "create the state")
	fillState(env, func(tx *store.Tx) {
		for i := range handled {
			store.ClaimsIn(tx).Put(store.Claim{
				ID: nostr.ID(fmt.Sprintf("%064x", i)), Conversation: store.ConversationID(fmt.Sprint(i / 10)), State: store.Settled,
			})
		}
	})
	// The disk is still busy with that write, and the first flush would wait for it.
	env.Spawn().Exchange("", "wait for the disk")
	return firstBatch(b, env, env.Channel.Ask("", "ping"))
}
