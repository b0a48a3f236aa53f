package prompt

import (
	"context"
	"fmt"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
)

// postStatus has an agent post a status message with some edits. One of ours is stored too.
func postStatus(env *buzztest.Env, agent *nostr.SecretKey, about nostr.Event, edits int) {
	r := buzztest.Request(about)
	e := env.Post(agent, r.Place.Event("⏳ Working", message.ProgressTags(r)...))
	for i := range edits {
		env.Post(agent, message.ProgressEdit(&e, fmt.Sprint("⏳ Working ", i)))
	}
	if agent == env.Signer.Key {
		body := message.Encode(map[string]message.Place{"place": r.Place})
		env.Write(func(tx *store.Tx) {
			store.StatusPostsIn(tx).Put(store.StatusPost{Event: e.ID, Purpose: store.ProgressPost, Body: body})
		})
	}
}

func TestStatusMessagesCrowdNothingOutOfTheBackground(t *testing.T) {
	for name, c := range map[string]struct {
		membersKnown, otherAgent, ownMessage bool
		calls                                int
	}{
		"our own cost no call":      {membersKnown: true, calls: 1},
		"before we know the others": {calls: 2},
		"another agent's":           {membersKnown: true, otherAgent: true, calls: 2},
		"a message that we sent":    {membersKnown: true, ownMessage: true, calls: 2},
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			author, scout := env.Owner, env.AddPerson("Scout")
			if c.ownMessage {
				author = env.Signer.Key
			}
			said := env.Say(author, "", "use production")
			env.Post(author, message.Edit(&said, "use staging"))
			time.Sleep(time.Second)
			for range channelMessages + 5 {
				postStatus(env, env.Signer.Key, said, 1)
			}
			if c.otherAgent {
				postStatus(env, scout, said, channelMessages)
			}
			dir := directory.New(directory.Options{Relay: env.Client, Self: env.Self(), Log: env.Log})
			if c.membersKnown {
				check.Must(dir.Query(context.Background(), dir.MissingChannel(env.Channel)...))
			}
			f := &Fetcher{Store: env.Store, Runtime: runtimetest.New(&runtimetest.Backend{}, env.Store), Directory: dir, Rights: rights.New(rights.Policy{}, dir, env.Log), IsControl: func(*nostr.Event) bool { return false }, Log: env.Log}
			turn := Turn{Conversation: "c", Requests: []message.Request{buzztest.Request(env.Ask(env.Owner, "", "go"))}}
			before := env.Relay.Calls()
			fetched := check.Must(f.FetchContext(context.Background(), turn))
			var texts []string
			for _, e := range fetched.unseen {
				texts = append(texts, e.Content)
			}
			check.Equal(env.T, name+": background", texts, []string{"use staging"})
			check.Equal(env.T, name+": calls", env.Relay.Calls()-before, c.calls)
		})
	}
}
