package listen

import (
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// stopListening leaves the state of a listener that has heard the channel up to now.
func stopListening(env *buzztest.Env) {
	p := startProcess(env, env.Store)
	time.Sleep(time.Minute)
	p.stop()
}

func TestWhoeverAskedDuringALongDowntimeIsToldOnceAndNothingRuns(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		env.Ask(env.Owner, "", "from before the first start")
		stopListening(env)
		missed := env.Ask(env.Owner, "", "restart production")
		env.Ask(env.Owner, missed.ID, "hello?")
		env.Ask(env.Owner, "", "/new")
		env.Ask(env.AddPerson("Mallory"), "", "from someone who may not ask")
		env.Say(env.Owner, "", "chat")
		env.Say(env.Owner, "", "from a program", nostr.Tag{"p", string(env.Self())}, message.UnaskedTags()[0])
		deleted, answered := env.Ask(env.Owner, "", "deleted"), buzztest.Request(env.Ask(env.Owner, "", "answered under a harness"))
		env.Post(env.Owner, message.Deletion(&deleted))
		env.Relay.Seed(env.Signer.SignDraft(message.Draft{Place: answered.Place, Text: "done", Answers: []message.Request{answered}}).Parts...)
		time.Sleep(30 * 24 * time.Hour)

		for range 2 {
			_, work := listen(env, 0, func(opts *Options) { opts.HearAll = true })
			work()
		}
		posted := env.Posted(nostr.KindMessage)
		check.Equal(env.T, "messages", len(posted), 2)
		check.Contains(env.T, posted[1].Content, "more than 24 hours", "ask again")
		check.Equal(env.T, "its thread", posted[1].Thread().Root, missed.ID)
		check.Equal(env.T, "it notifies the asker", posted[1].Tags.Has("p", string(env.Owner.Public())), true)
		check.Contains(env.T, env.Texts(nostr.KindEdit)[0], "last 2 messages")
		check.Equal(env.T, "edits", len(env.Texts(nostr.KindEdit)), 1)
	})
}

func TestAStopFromALongDowntimeStillEndsWorkThatWaits(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		p := startProcess(env, env.Store)
		time.Sleep(time.Minute)
		waiting := env.Ask(env.Owner, "", "restart production")
		time.Sleep(time.Minute)
		p.stop()
		env.Ask(env.Owner, waiting.ID, "/stop")
		time.Sleep(48 * time.Hour)
		_, work := listen(env, 0)
		work()
		check.Equal(env.T, "posted", env.Texts(nostr.KindMessage), []string{"Stopped."})
	})
}

func TestAWebhookRequestThatWaitedForOverADayGetsTheNotice(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		e := env.Ask(env.Owner, "", "restart production")
		env.Write(func(tx *store.Tx) { store.WebhookRequestsIn(tx).Add(env.Channel, e.ID) })
		time.Sleep(48 * time.Hour)
		l, work := listen(env, 0)
		env.Go(l.RunWebhooks)
		work()
		check.Matches(env.T, strings.Join(env.Texts(nostr.KindMessage), "|"), `^[^|]*more than 24 hours[^|]*$`)
	})
}
