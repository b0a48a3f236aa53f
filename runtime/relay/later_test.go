package relay_test

import (
	"slices"
	"strconv"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// These tests hold the client to the later generation of the fake. No real relay of that generation has run them.

func newLaterEnv(t *testing.T) channelEnv { return newFakeEnv(t, relaytest.Options{Later: true}) }

func TestLaterRelayLimitsMentions(t *testing.T) {
	s := newLaterEnv(t)
	mention := nostr.Tags{{"p", string(s.owner.pub)}}
	s.bot.post(s.message(slices.Repeat(mention, 32)...))
	refused(t, s.bot.try(s.message(slices.Repeat(mention, 33)...)), relay.Permanent, "too many p tags")
}

func TestLaterRelayWantsTheTargetsChannel(t *testing.T) {
	s := newLaterEnv(t)
	target, elsewhere := s.bot.post(s.message()), s
	elsewhere.channel = s.fake.AddChannel(relaytest.Channel{Bots: list(s.bot.pub)})
	for _, kind := range list(nostr.KindReaction, nostr.KindDelete) {
		refused(t, s.bot.try(elsewhere.event(kind, "", ref(target))), relay.Permanent, "different channel")
		s.bot.post(s.event(kind, "", ref(target)))
	}
}

func TestLaterRelayLetsGuestsOnlyReply(t *testing.T) {
	s := newLaterEnv(t)
	for _, replies := range list(false, true) {
		s.channel = s.fake.AddChannel(relaytest.Channel{Members: list(s.owner.pub), GuestReplies: replies})
		s.fake.AddGuest(s.channel, s.bot.pub)
		root := s.owner.post(s.message())
		refused(t, s.bot.try(s.message()), relay.Permanent, "only members can post")
		check.Equal(t, "the reply is stored", s.bot.try(s.reply(root.ID, root.ID)) == nil, replies)
	}
}

func TestLaterRelayKeepsMediaPrivate(t *testing.T) {
	s := newLaterEnv(t)
	file := check.Must(s.bot.Media.Upload(t.Context(), "notes.txt", []byte("notes")))
	reads := func(reader user) bool { return errOf(reader.Media.Download(t.Context(), file, 100)) == nil }
	check.Equal(t, "before a message has it", list(reads(s.bot), reads(s.owner)), list(true, false))

	post := s.bot.post(s.message(file.Tag()))
	check.Equal(t, "with a message", list(reads(s.owner), reads(s.stranger())), list(true, false))

	edit := s.event(nostr.KindEdit, "no file", ref(post))
	edit.CreatedAt = nostr.Now() - 1
	s.bot.post(edit)
	check.Equal(t, "after an edit without the tag", reads(s.owner), false)
	s.bot.post(s.event(nostr.KindEdit, "a file", ref(post), file.Tag()))
	check.Equal(t, "after an edit with the tag", reads(s.owner), true)
}

func TestLaterRelayCountsAnOwnersEventsTogether(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{Later: true, RateLimits: true})
	socket := s.owner.connect()
	for range 119 {
		s.bot.post(s.message())
	}
	check.NoError(t, socket.Publish(t.Context(), s.owner.key.Sign(s.event(nostr.KindTyping, ""))))
	check.NoError(t, socket.Publish(t.Context(), s.owner.key.Sign(s.message())))
	refused(t, socket.Publish(t.Context(), s.owner.key.Sign(s.message())), relay.RateLimited, "quota exceeded")
	refused(t, s.bot.try(s.message()), relay.RateLimited, "quota exceeded")
}

func TestAQueryOfManyChannelsStaysWithinTheLaterRelaysLimit(t *testing.T) {
	s := newLaterEnv(t)
	want, all := s.bot.post(s.message()), s.messages()
	filters := list(s.messages())
	for i := range 200 {
		other := s
		other.channel = nostr.ChannelID(strconv.Itoa(i))
		filters, all.Channels = append(filters, other.messages()), append(all.Channels, other.channel)
	}
	s.same(s.bot.find(filters...), want)
	s.same(check.Must(s.bot.QueryAll(t.Context(), all)), want)
	refused(t, errOf(s.bot.Query(t.Context(), all)), relay.Permanent, "too many explicit channels")
}
