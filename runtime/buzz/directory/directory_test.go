package directory

import (
	"context"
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
