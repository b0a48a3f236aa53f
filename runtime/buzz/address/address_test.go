package address

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// resolverOf returns the resolver of an agent that has just started, and so has nothing cached.
func resolverOf(env *buzztest.Env, agent nostr.PubKey) *Resolver {
	return &Resolver{Directory: directory.New(directory.Options{Relay: env.Client, Self: agent, Log: env.Log}), DefaultName: "Hermes"}
}

// nameAgent gives a key the profile of an agent, and puts it in the channel.
func nameAgent(env *buzztest.Env, key *nostr.SecretKey, name string) *nostr.SecretKey {
	env.Post(key, nostr.Event{Kind: nostr.KindProfile, Content: fmt.Sprintf(`{"display_name":%q,"bot":true}`, name)})
	env.Relay.AddBot(env.Channel, key.Public())
	return key
}

func tag(key *nostr.SecretKey) nostr.Tag { return nostr.Tag{"p", string(key.Public())} }

// say posts a message a second after the last, since events are dated in whole seconds.
func say(env *buzztest.Env, author *nostr.SecretKey, at nostr.Thread, text string, tags ...nostr.Tag) *nostr.Event {
	time.Sleep(time.Second)
	return new(env.Post(author, message.Place{Channel: env.Channel, Thread: at}.Event(text, tags...)))
}

func under(root, parent *nostr.Event) nostr.Thread {
	return nostr.Thread{Root: root.ID, Parent: parent.ID}
}

func TestWhatCountsAsAMentionOfTheAgent(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		self := nameAgent(env, env.Signer.Key, "Atlas")
		longer, namesake := env.AddPerson("Atlas Two"), env.AddPerson("Atlas")
		for _, c := range []struct {
			text string
			tags nostr.Tags
			want bool
		}{
			{"hello", nostr.Tags{tag(self)}, true},
			{"hello nostr:" + env.Self().Npub(), nil, true},
			{"@atlas, hello", nil, true},
			{"ask **@Atlas** and @Atlas Two", nostr.Tags{tag(longer)}, true},
			{"@Atlas Two, hello", nostr.Tags{tag(longer)}, false},
			{"@Atlas, hello", nostr.Tags{tag(namesake)}, false},
			{"Atlas, hello", nil, false},
			{"type `@Atlas`, or write to ops@Atlas", nil, false},
			{"@Hermes, hello", nil, false}, // the default name ends when the agent is given another
		} {
			e := say(env, env.Owner, nostr.Thread{}, c.text, c.tags...)
			check.Equal(t, c.text, check.Must(resolverOf(env, env.Self()).MentionsAgent(context.Background(), e)), c.want)
		}
	})
}

func TestANameIsNotRuledOutWhileTheRelayIsDown(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		nameAgent(env, env.Signer.Key, "Atlas")
		r, e := resolverOf(env, env.Self()), say(env, env.Owner, nostr.Thread{}, "@Atlas hello")
		env.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{Status: http.StatusServiceUnavailable} })
		_, err := r.MentionsAgent(context.Background(), e)
		check.Equal(t, "it fails", err != nil, true)
		env.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{} })
		check.Equal(t, "afterwards", check.Must(r.MentionsAgent(context.Background(), e)), true)
	})
}

func TestAgentsAgreeOnWhoTakesAReply(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		atlas, scout := nameAgent(env, env.Signer.Key, "Atlas"), nameAgent(env, nostr.GenerateKey(), "Scout")
		wantTaker := func(what string, e *nostr.Event, want nostr.PubKey) {
			for _, agent := range []*nostr.SecretKey{atlas, scout} {
				check.Equal(t, what, check.Must(resolverOf(env, agent.Public()).AgentForReply(context.Background(), e)), want)
			}
		}
		root := say(env, env.Owner, nostr.Thread{}, "the disk is full")
		flat := under(root, root)
		wantTaker("before any agent has spoken", say(env, env.Owner, flat, "anybody?"), "")

		byAtlas := say(env, atlas, flat, "it is the logs")
		say(env, scout, flat, "and the cache")
		reply := say(env, env.Owner, flat, "clean up")
		wantTaker("the last to speak", reply, scout.Public())
		wantTaker("the one replied to", say(env, env.Owner, under(root, byAtlas), "which logs?"), atlas.Public())

		say(env, atlas, flat, "⚠️ Hermes is not reachable.", message.NoticeTag("failure"))
		wantTaker("a notice is no contribution", say(env, env.Owner, flat, "well?"), scout.Public())

		say(env, env.Owner, flat, "@Atlas check the backups")
		wantTaker("the one who was asked and has not answered yet", say(env, env.Owner, flat, "and the mirrors"), atlas.Public())
		wantTaker("later messages change nothing", reply, scout.Public())
	})
}

func TestWhomAMessageInAGroupDMIsFor(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		ctx := context.Background()
		atlas, scout := nameAgent(env, env.Signer.Key, "Atlas"), nameAgent(env, nostr.GenerateKey(), "Scout")
		openDM := func(third *nostr.SecretKey) (*Resolver, directory.Channel) {
			env.Channel = env.Relay.AddChannel(relaytest.Channel{Type: "dm", Members: []nostr.PubKey{env.Owner.Public(), atlas.Public(), third.Public()}})
			r := resolverOf(env, env.Self())
			return r, check.Must(r.Directory.FetchChannel(ctx, env.Channel))
		}
		ann := env.AddPerson("Ann")
		r, dm := openDM(scout)
		check.Equal(t, "it is a group", IsGroupDM(dm), true)
		everybody := nostr.Tags{tag(atlas), tag(scout)}
		for _, c := range []struct {
			text      string
			tags      nostr.Tags
			named     []nostr.PubKey
			addressed bool
		}{
			{"hello", everybody, nil, false},
			{"@Scout hello", everybody, []nostr.PubKey{scout.Public()}, true},
			{"hello", nostr.Tags{tag(atlas)}, []nostr.PubKey{atlas.Public()}, true},
			{"@Nobody hello", everybody, nil, true},
		} {
			named, addressed, err := r.NamedInGroupDM(ctx, say(env, env.Owner, nostr.Thread{}, c.text, c.tags...), dm)
			check.NoError(t, err)
			check.Equal(t, "named by "+c.text, named, c.named)
			check.Equal(t, "addressed by "+c.text, addressed, c.addressed)
		}

		taker := func() nostr.PubKey {
			return check.Must(r.AgentForGroupDM(ctx, say(env, env.Owner, nostr.Thread{}, "and now?"), dm))
		}
		for _, speaker := range []*nostr.SecretKey{scout, atlas} {
			say(env, speaker, nostr.Thread{}, "here I am")
			check.Equal(t, "among agents, the last to speak", taker(), speaker.Public())
		}
		r, dm = openDM(ann)
		say(env, atlas, nostr.Thread{}, "here I am")
		check.Equal(t, "with another person there", taker(), "")
	})
}
