package relay_test

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/transport"
)

// TestConformance holds the fake, and a real relay if one is named, to the same behaviour.
func TestConformance(t *testing.T) {
	t.Parallel()
	relays := map[string]string{"fake": startFake(t, relaytest.Options{RateLimits: true}).URL()}
	if url := os.Getenv(relaytest.RealURLVariable); url != "" {
		relays["real"] = check.Must(relay.NormalizeURL(url))
	}
	cases := map[string]func(channelEnv){
		"the relay describes itself and its channels":   describesItself,
		"any text survives, and a resend is harmless":   textSurvives,
		"one query mixes channel and global filters":    mixedQuery,
		"threads need the true root":                    threadAncestry,
		"the window is checked before duplicates":       timestampWindow,
		"a request's signature must fit it":             requestSignatures,
		"what is refused for good":                      permanentRefusals,
		"NUL is an internal error":                      nulIsNotStored,
		"a guest may post":                              guestsPost,
		"roles and an agent's policy limit who adds":    memberRules,
		"our own tags are kept":                         extraTags,
		"reactions belong to their target's channel":    reactions,
		"an edit stands beside the original":            edits,
		"a deletion hides its target":                   deletions,
		"deletions arrive live, and are stored":         liveDeletions,
		"a deleted workflow is still served":            deletedWorkflows,
		"presence and profiles arrive live":             livePeople,
		"a profile is replaced whole":                   profiles,
		"canvases and diffs":                            canvasAndDiff,
		"search finds words":                            search,
		"a DM is found again":                           directMessages,
		"paging continues within a second":              pagingWithinASecond,
		"a list of channels is read as its least":       listOfChannels,
		"live events need a channel's own subscription": liveEvents,
		"membership changes arrive live":                membershipChanges,
		"a socket moves to a new connection unnoticed":  renewedSockets,
		"typing and presence need a socket":             ephemeralEvents,
		"activity passes between agent and owner":       activityFrames,
		"frames over the quota are refused":             frameQuota,
		"files keep their names":                        namedUploads,
		"images must be bare":                           imageUploads,
		"attachments must be true":                      falseAttachments,
	}
	for relayName, url := range relays {
		for name, run := range cases {
			t.Run(relayName+"/"+name, func(t *testing.T) { run(newChannelEnv(t, url)) })
		}
	}
}

func describesItself(s channelEnv) {
	info := check.Must(s.bot.Info(s.Context()))
	if info.Name == "" || nostr.Now().Time().Sub(info.Clock).Abs() > timeout {
		s.Errorf("info = %+v", info)
	}
	lists := s.bot.find(nostr.Filter{Kinds: list(nostr.KindMembers), Mentions: list(s.bot.pub)})
	bot := nostr.Tag{"p", string(s.bot.pub), "", "bot"}
	if len(lists) != 1 || lists[0].PubKey != info.Self || lists[0].Tags.Value("d") != string(s.channel) ||
		!slices.ContainsFunc(lists[0].Tags, func(t nostr.Tag) bool { return slices.Equal(t, bot) }) {
		s.Errorf("member lists = %+v", lists)
	}
	about := nostr.Filter{Kinds: list(nostr.KindChannel), Subjects: list(s.channel)}
	got := s.bot.find(about)
	if len(got) != 1 || !got[0].Tags.Has("name", "general") || !got[0].Tags.Has("t", "stream") || got[0].Tags.Named("private") == nil {
		s.Errorf("metadata = %+v", got)
	}
	s.same(s.stranger().find(about))
}

func textSurvives(s channelEnv) {
	e := s.bot.post(s.event(nostr.KindMessage, "<&> \u2028\u2029 \x01\x7f \b\f\t\r\n \"\\ 日本 👩‍🚀"))
	check.NoError(s.T, s.bot.Publish(s.Context(), e))
	large := s.bot.post(s.event(nostr.KindMessage, strings.Repeat("<", 256<<10)))
	s.same(s.owner.find(s.messages()), e, large)
}

func mixedQuery(s channelEnv) {
	profile := s.owner.post(nostr.Event{Kind: nostr.KindProfile, Content: `{"name":"Ada"}`})
	root := s.owner.post(s.message())
	reply := s.bot.post(s.reply(root.ID, root.ID))
	s.owner.post(s.message())
	thread := s.messages()
	thread.Refs = list(root.ID)
	got := s.bot.find(thread, nostr.Filter{IDs: list(root.ID, reply.ID), Channels: list(s.channel)},
		nostr.Filter{Kinds: list(nostr.KindProfile), Authors: list(s.owner.pub)},
		nostr.Filter{Kinds: list(nostr.KindChannel), Subjects: list(s.channel)},
		nostr.Filter{Kinds: list(nostr.KindMembers), Subjects: list(s.channel)})
	if len(got) != 5 {
		s.Errorf("got %d events, want two messages, a profile and two about the channel", len(got))
	}
	s.same(slices.DeleteFunc(got, func(e nostr.Event) bool { return e.Kind >= nostr.KindChannel }), root, reply, profile)
}

func threadAncestry(s channelEnv) {
	root := s.owner.post(s.message())
	reply := s.bot.post(s.reply(root.ID, root.ID))
	s.bot.post(s.reply(root.ID, reply.ID))
	refused(s.T, s.bot.try(s.reply(reply.ID, reply.ID)), relay.NoParent, "thread ancestry")
	missing := nostr.ID(strings.Repeat("a", 64))
	refused(s.T, s.bot.try(s.reply(missing, missing)), relay.NoParent, "parent not found")

	first := s
	s.channel = s.newChannel(relaytest.Channel{})
	refused(s.T, s.owner.try(s.reply(root.ID, root.ID)), relay.NoParent, "different channel")
	s.owner.post(first.event(nostr.KindDelete, "", ref(root)))
	refused(s.T, s.bot.try(first.reply(root.ID, root.ID)), relay.NoParent, "parent not found")
	s.bot.post(first.reply(root.ID, reply.ID)) // only the parent has to exist
}

func timestampWindow(s channelEnv) {
	past, ahead := s.bot.post(s.messageAt(nostr.Now()-800)), s.bot.post(s.messageAt(nostr.Now()+5))
	if got := ids(s.owner.find(s.messages())); !slices.Equal(got, list(past.ID, ahead.ID)) {
		s.Errorf("got %v, want the past and then the future", got)
	}
	refused(s.T, s.bot.try(s.messageAt(nostr.Now()-1000)), relay.Stale, "too far")
	refused(s.T, s.bot.try(s.messageAt(nostr.Now()+1000)), relay.Stale, "too far")
}

func requestSignatures(s channelEnv) {
	const body = `[{"kinds":[9]}]`
	url := "http" + strings.TrimPrefix(s.bot.URL(), "ws") + "/query"
	sign := func(age nostr.Timestamp, url, method, body string) nostr.Event {
		return s.bot.key.Sign(nostr.Event{Kind: nostr.KindHTTPAuth, CreatedAt: nostr.Now() - age, Tags: nostr.Tags{
			{"u", url}, {"method", method}, {"payload", fmt.Sprintf("%x", sha256.Sum256([]byte(body)))}}})
	}
	status := func(proof nostr.Event) int {
		req := check.Must(http.NewRequestWithContext(s.Context(), http.MethodPost, url, strings.NewReader(body)))
		req.Close = true
		req.Header.Set("Authorization", "Nostr "+base64.StdEncoding.EncodeToString(check.Must(json.Marshal(proof))))
		resp, err := transport.NewClient(false).Do(req)
		check.NoError(s.T, err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	good := sign(0, url, "post", body)
	if got := status(good); got != http.StatusOK {
		s.Errorf("a good signature got %d", got)
	}
	for name, proof := range map[string]nostr.Event{
		"replayed": good, "old": sign(90, url, "POST", body), "for another path": sign(0, url+"x", "POST", body),
		"for another method": sign(0, url, "GET", body), "for another body": sign(0, url, "POST", "[]"),
	} {
		if got := status(proof); got != http.StatusUnauthorized {
			s.Errorf("a signature that is %s got %d", name, got)
		}
	}
}

func permanentRefusals(s channelEnv) {
	stranger := s.stranger()
	refused(s.T, stranger.try(s.message()), relay.Permanent, "not a channel member")
	refused(s.T, s.bot.try(nostr.Event{Kind: nostr.KindMessage}), relay.Permanent, "h tag")
	refused(s.T, s.bot.try(s.event(nostr.KindMessage, "a", nostr.Tag{})), relay.Permanent, "invalid event JSON")
	refused(s.T, s.bot.try(s.event(43001, "")), relay.Permanent, "unknown event kind")
	refused(s.T, s.bot.try(s.event(nostr.KindMessage, strings.Repeat("x", 256<<10+1))), relay.Permanent, "maximum size")
	refused(s.T, s.bot.Publish(s.Context(), s.owner.key.Sign(s.message())), relay.Permanent, "authenticated identity")
	refused(s.T, errOf(s.bot.Query(s.Context(), s.filter())), relay.Permanent, "p-gated")
	refused(s.T, s.bot.ClaimInvite(s.Context(), "no.such-code"), relay.Permanent, "not valid")
	secret := s.owner.post(s.message())
	s.same(stranger.find(s.messages(), nostr.Filter{IDs: list(secret.ID)}))
}

func nulIsNotStored(s channelEnv) {
	refused(s.T, s.bot.try(s.event(nostr.KindMessage, "a\x00")), relay.Transient, "internal server error")
	refused(s.T, s.bot.try(s.event(nostr.KindMessage, "a", nostr.Tag{"x", "a\x00"})), relay.Transient, "internal server error")
}

// The agent takes a description without a rule for guests to mean this.
func guestsPost(s channelEnv) {
	check.NoError(s.T, relaytest.AddToChannel(s.Context(), s.owner.Client, s.owner.key, s.channel, s.bot.pub, "guest"))
	s.bot.post(s.message())
	description := s.bot.find(nostr.Filter{Kinds: list(nostr.KindChannel), Subjects: list(s.channel)})[0]
	check.Lacks(s.T, fmt.Sprint(description.Tags), "guest_replies", "join_role")
}

func memberRules(s channelEnv) {
	add := func(by user, key nostr.PubKey, role string) error {
		return relaytest.AddToChannel(s.Context(), by.Client, by.key, s.channel, key, role)
	}
	newcomer := s.stranger()
	refused(s.T, add(s.owner, newcomer.pub, "chief"), relay.Permanent, "invalid role")
	refused(s.T, add(s.bot, newcomer.pub, "admin"), relay.Permanent, "elevated roles")
	refused(s.T, add(s.bot, s.bot.pub, "member"), relay.Permanent, "active member's role")
	refused(s.T, add(s.owner, s.owner.pub, "member"), relay.Permanent, "last owner")
	refused(s.T, relaytest.RemoveFromChannel(s.Context(), s.owner.Client, s.owner.key, s.channel, s.owner.pub), relay.Permanent, "last owner")
	newcomer.post(nostr.Event{Kind: nostr.KindAgentRecord, Content: `{"channel_add_policy":"nobody"}`})
	refused(s.T, add(s.owner, newcomer.pub, "bot"), relay.Permanent, "policy:nobody")
}

func extraTags(s channelEnv) {
	for kind, spec := range map[nostr.Kind]struct {
		channelType string
		opener      nostr.Kind
	}{nostr.KindMessage: {"stream", nostr.KindMessage}, nostr.KindForumComment: {"forum", nostr.KindForumPost}} {
		s.channel = s.newChannel(relaytest.Channel{Type: spec.channelType, Bots: list(s.bot.pub)})
		ask := s.owner.post(s.event(spec.opener, "question"))
		answer := s.bot.post(s.event(kind, "answer", nostr.Tag{"e", string(ask.ID), "", "reply"},
			nostr.Tag{"p", string(s.owner.pub)}, nostr.Tag{"trigger", string(ask.ID)}, nostr.Tag{"notice", "x"}))
		ours := s.filter(nostr.MessageKinds()...)
		ours.Authors, ours.Since = list(s.bot.pub), ask.CreatedAt
		s.same(s.bot.find(ours), answer)
	}
}

func reactions(s channelEnv) {
	target := s.bot.post(s.message())
	sub, _ := s.subscribe(s.bot.connect(), s.filter(nostr.KindReaction, nostr.KindDelete))
	bare := s.owner.post(nostr.Event{Kind: nostr.KindReaction, Content: "✅", Tags: nostr.Tags{ref(target)}})
	s.same(list(s.next(sub)), bare)
	tagged := s.owner.post(s.event(nostr.KindReaction, "❌", ref(target)))
	s.same(list(s.next(sub)), tagged)
	s.owner.post(s.event(nostr.KindReaction, "✅", ref(target))) // a repeat, which is not stored

	byTarget := nostr.Filter{Kinds: list(nostr.KindReaction), Refs: list(target.ID)}
	s.same(s.bot.find(byTarget), bare, tagged)
	byTarget.Channels = list(s.channel)
	s.same(s.bot.find(byTarget), bare, tagged)

	undo := s.owner.post(nostr.Event{Kind: nostr.KindDelete, Tags: nostr.Tags{ref(bare)}})
	s.same(list(s.next(sub)), undo)
	s.same(s.bot.find(byTarget), tagged)
	refused(s.T, s.stranger().try(nostr.Event{Kind: nostr.KindReaction, Content: "✅", Tags: nostr.Tags{ref(target)}}),
		relay.Permanent, "not a channel member")
}

func edits(s channelEnv) {
	original := s.bot.post(s.message())
	first := s.bot.post(s.event(nostr.KindEdit, "second thoughts", ref(original)))
	second := s.bot.post(s.event(nostr.KindEdit, "third thoughts", ref(original)))
	s.same(s.owner.find(s.messages()), original)
	s.same(s.owner.find(s.filter(nostr.KindEdit)), first, second)
	theirs := s.owner.post(s.message())
	refused(s.T, s.bot.try(s.event(nostr.KindEdit, "mine now", ref(theirs))), relay.Permanent, "must be event author")
	s.owner.post(s.event(nostr.KindEdit, "the owner may", ref(original)))
}

func deletions(s channelEnv) {
	doomed, theirs := s.bot.post(s.message()), s.owner.post(s.message())
	edit := s.bot.post(s.event(nostr.KindEdit, "edited", ref(doomed)))
	deletion := s.bot.post(s.event(nostr.KindDelete, "", ref(doomed)))
	check.NoError(s.T, s.bot.Publish(s.Context(), deletion))
	check.NoError(s.T, s.bot.Publish(s.Context(), doomed)) // a duplicate, which does not bring it back
	s.same(s.owner.find(s.filter(nostr.KindMessage, nostr.KindEdit, nostr.KindDelete), nostr.Filter{IDs: list(doomed.ID)}),
		theirs, edit, deletion)
	refused(s.T, s.bot.try(s.event(nostr.KindEdit, "too late", ref(doomed))), relay.Permanent, "target event not found")
	refused(s.T, s.bot.try(s.event(nostr.KindReaction, "👀", ref(doomed))), relay.Permanent, "target event not found")
	refused(s.T, s.bot.try(s.event(nostr.KindDelete, "", ref(theirs))), relay.Permanent, "must be event author")
	refused(s.T, s.bot.try(s.event(nostr.KindDelete, "", ref(edit), ref(deletion))), relay.Permanent, "exactly one target")
	address := nostr.Tag{"a", "30620:" + string(s.bot.pub) + ":x"}
	refused(s.T, s.bot.try(s.event(nostr.KindDelete, "", ref(edit), address)), relay.Permanent, "exactly one target")
}

func profiles(s channelEnv) {
	for _, kind := range list(nostr.KindProfile, nostr.KindAgentRecord) {
		version := func(age nostr.Timestamp) nostr.Event {
			return s.bot.post(nostr.Event{Kind: kind, CreatedAt: nostr.Now() - age, Content: `{"name":"` + rand.Text() + `"}`})
		}
		version(60)
		newest := version(0)
		version(30)
		s.same(s.owner.find(nostr.Filter{Kinds: list(kind), Authors: list(s.bot.pub)}), newest)
	}
	refused(s.T, s.bot.try(nostr.Event{Kind: nostr.KindProfile, Content: "Ada"}), relay.Permanent, "valid JSON")
}

func canvasAndDiff(s channelEnv) {
	draft := s.event(nostr.KindCanvas, "# Draft")
	draft.CreatedAt = nostr.Now() - 10
	draft = s.owner.post(draft)
	final := s.bot.post(s.event(nostr.KindCanvas, "# Final"))
	canvas := s.filter(nostr.KindCanvas)
	s.same(s.bot.find(canvas), draft, final)
	canvas.Limit = 1
	s.same(s.bot.find(canvas), final)

	repo, commit := nostr.Tag{"repo", "https://git.example/r"}, nostr.Tag{"commit", "abc1234"}
	diff := s.bot.post(s.event(nostr.KindDiff, "--- a\n+++ b\n", repo, commit))
	s.same(s.owner.find(s.filter(nostr.KindDiff)), diff)
	s.owner.post(s.reply(diff.ID, diff.ID))
	refused(s.T, s.bot.try(s.event(nostr.KindDiff, "x", commit)), relay.Permanent, "repo tag")
	refused(s.T, s.bot.try(s.event(nostr.KindDiff, "x", repo, nostr.Tag{"commit", "abc"})), relay.Permanent, "7 hex")
	refused(s.T, s.bot.try(s.event(nostr.KindDiff, strings.Repeat("x", 60<<10+1), repo, commit)), relay.Permanent, "60KB")
}

func search(s channelEnv) {
	hit := s.owner.post(s.event(nostr.KindMessage, "The Zeppelin landed, twice."))
	other := s.owner.post(s.event(nostr.KindMessage, "a zeppelin"))
	f := s.messages()
	f.Search = "landed zeppelin"
	s.same(s.bot.find(f), hit)
	s.same(s.bot.find(f, nostr.Filter{IDs: list(other.ID)}), hit, other)
}

func directMessages(s channelEnv) {
	s.channel = check.Must(relaytest.OpenDM(s.Context(), s.owner.Client, s.owner.key, s.bot.pub))
	if again := check.Must(relaytest.OpenDM(s.Context(), s.bot.Client, s.bot.key, s.owner.pub)); again != s.channel {
		s.Errorf("two DMs: %s and %s", s.channel, again)
	}
	hello := s.owner.post(s.message())
	s.same(s.bot.find(s.messages()), hello)
	about := s.bot.find(nostr.Filter{Kinds: list(nostr.KindChannel), Subjects: list(s.channel)})
	if len(about) != 1 || !about[0].Tags.Has("t", "dm") || about[0].Tags.Named("hidden") == nil {
		s.Errorf("metadata = %+v", about)
	}
	notices := s.bot.find(nostr.Filter{Kinds: list(nostr.KindMemberAdded), Mentions: list(s.bot.pub)})
	if !slices.ContainsFunc(notices, func(e nostr.Event) bool { return e.Channel() == s.channel }) {
		s.Errorf("no notice of the DM in %+v", notices)
	}
}

// pagingWithinASecond makes pages of 100 by its Limit, and fills the first with another channel's
// events, all in the second of those it wants.
func pagingWithinASecond(s channelEnv) {
	wanted, noisy, at := s, s, nostr.Now()
	noisy.channel = s.newChannel(relaytest.Channel{Bots: list(s.bot.pub)})
	var want []nostr.Event
	for i := range 130 {
		if i%10 == 0 {
			want = append(want, s.owner.post(wanted.messageAt(at)))
		} else {
			s.owner.post(noisy.messageAt(at))
		}
	}
	f := nostr.Filter{Kinds: list(nostr.KindMessage), Authors: list(s.owner.pub), Limit: 50,
		Channels: list(wanted.channel, s.newChannel(relaytest.Channel{}))}
	s.same(check.Must(s.bot.QueryAll(s.Context(), f)), want...)
}

func listOfChannels(s channelEnv) {
	other := s
	other.channel = s.newChannel(relaytest.Channel{})
	if other.channel < s.channel {
		s, other = other, s
	}
	inLeast, inOther := s.owner.post(s.messageAt(nostr.Now()-10)), s.owner.post(other.message())
	f := nostr.Filter{Kinds: list(nostr.KindMessage), Authors: list(s.owner.pub), Channels: list(other.channel, s.channel)}
	if found := s.owner.find(f); s.fake != nil || len(found) < 2 {
		s.same(found, inLeast)
	} else { // relays from late August 2026 on read the whole list; the fake is the stricter kind
		s.same(found, inLeast, inOther)
	}
	s.same(check.Must(s.owner.QueryAll(s.Context(), f)), inLeast, inOther)
}
