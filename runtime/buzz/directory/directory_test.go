package directory

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func FuzzLeadingMentions(f *testing.F) {
	key := nostr.GenerateKey().Public()
	strip := func(name, text string) string {
		d := New(Options{Name: "Hermes"})
		d.people.Add(key, Person{Name: name, fetched: time.Now()})
		return d.StripMentions(&nostr.Event{Content: text, Tags: nostr.Tags{{"p", string(key)}}})
	}
	for text, want := range map[string]string{
		"@Hermes /stop": "/stop", "@Ann Lee, @hermes: /stop": "/stop", "@Ann Leeds /stop": "Leeds /stop", "nostr:npub1x\n/new": "/new",
		"ask @Hermes /stop": "ask @Hermes /stop", "@Hermes": "", `{"text":"@Hermes /help"}`: "/help",
	} {
		if got := strip("Ann Lee", text); got != want {
			f.Errorf("%q: got %q, want %q", text, got, want)
		}
		f.Add("Ann Lee", text)
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		rest := strip(name, text)
		if whole := strings.TrimSpace(message.Text(&nostr.Event{Content: text})); !strings.HasSuffix(whole, rest) || strings.HasPrefix(rest, "@") {
			t.Errorf("%q leaves %q", text, rest)
		}
	})
}

func TestProfilesAreCachedForFiveMinutesAbsentOnesToo(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		d, ann := New(Options{Relay: env.Client, Self: env.Self(), Log: env.Log}), env.AddPerson("Ann\nLee").Public()
		for _, pause := range []time.Duration{cacheLife - time.Second, time.Second, 0} {
			d.LoadProfiles(context.Background(), ann, env.Owner.Public())
			time.Sleep(pause)
		}
		check.Equal(env.T, "name", d.Person(ann).Name, "Ann Lee")
		check.Equal(env.T, "calls", env.Relay.Calls(), 2)
	})
}

// slowQuery runs a query now, and returns the function that lets its answer arrive.
func slowQuery(env *buzztest.Env, d *Directory, filters ...nostr.Filter) (arrive func()) {
	started, events := d.sequence.next(), check.Must(env.Client.Query(context.Background(), filters...))
	return func() { d.learn(started, filters, events) }
}

func TestSlowAnswerDoesNotUndoARename(t *testing.T) {
	for _, overtaken := range []bool{false, true} {
		buzztest.Run(t, func(env *buzztest.Env) {
			d, ann := New(Options{Relay: env.Client, Self: env.Self(), Log: env.Log}), env.AddPerson("Ann")
			name := func() string { return check.Must(d.FetchPerson(context.Background(), ann.Public())).Name }
			arrive := slowQuery(env, d, d.MissingPeople(ann.Public())...)
			if !overtaken {
				check.Equal(env.T, "the first name", name(), "Ann")
				d.Forget(ann.Public())
				arrive = slowQuery(env, d, d.MissingPeople(ann.Public())...)
			}
			time.Sleep(time.Second)
			check.Must(env.Relay.Post(ann, nostr.Event{Kind: nostr.KindProfile, Content: `{"name":"Anna"}`}))
			d.Forget(ann.Public())
			if overtaken {
				check.Equal(env.T, "the name before the slow answer", name(), "Anna")
			}
			arrive()
			check.Equal(env.T, "the name", name(), "Anna")
		})
	}
}

func TestSlowFirstAnswerDoesNotHideARename(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		d, ann := New(Options{Relay: env.Client, Self: env.Self(), Log: env.Log}), env.AddPerson("Ann")
		arrive := slowQuery(env, d, d.MissingPeople(ann.Public())...)
		time.Sleep(time.Second)
		check.Must(env.Relay.Post(ann, nostr.Event{Kind: nostr.KindProfile, Content: `{"name":"Anna"}`}))
		d.Forget(ann.Public())
		arrive()
		check.Equal(env.T, "the name", check.Must(d.FetchPerson(context.Background(), ann.Public())).Name, "Anna")
	})
}

func TestSlowAnswerBringsItsMembersButNoOldDescription(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		d, ann := New(Options{Relay: env.Client, Self: env.Self(), Log: env.Log}), env.AddPerson("Ann").Public()
		env.Relay.AddMember(env.Channel, ann)
		description := nostr.Filter{Kinds: []nostr.Kind{nostr.KindChannel}, Subjects: []nostr.ChannelID{env.Channel}}
		arriveWhole, arriveDescription := slowQuery(env, d, d.FreshChannel(env.Channel)), slowQuery(env, d, description)
		env.Relay.Describe(env.Channel, "", "the new topic", "")
		check.Must(d.Query(context.Background(), description))
		arriveWhole()
		arriveDescription()
		check.Equal(env.T, "the topic", d.Channel(env.Channel).Topic, "the new topic")
		check.Equal(env.T, "is a member", slices.Contains(d.Channel(env.Channel).Members, ann), true)
	})
}

func TestSlowAnswerBringsNoRemovedMemberBack(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		d, ann := New(Options{Relay: env.Client, Self: env.Self(), Log: env.Log}), env.AddPerson("Ann").Public()
		env.Relay.AddMember(env.Channel, ann)
		arrive := slowQuery(env, d, d.FreshChannel(env.Channel))
		env.Relay.RemoveMember(env.Channel, ann)
		check.Must(d.FetchMembers(context.Background(), env.Channel))
		arrive()
		check.Equal(env.T, "is a member", slices.Contains(d.Channel(env.Channel).Members, ann), false)
	})
}
