package message

import (
	"fmt"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

const channel nostr.ChannelID = "0b4d3fbe-8b54-479d-8957-96939728f5be"

func id(digit string) nostr.ID { return nostr.ID(strings.Repeat(digit, 64)) }

func TestAnAnswerGoesWhereItsMessageAsks(t *testing.T) {
	root, parent, self := id("a"), id("b"), id("c")
	var top nostr.Thread
	own, inThread := nostr.Thread{Root: self, Parent: self}, nostr.Thread{Root: root, Parent: root}
	nested, underSelf := nostr.Thread{Root: root, Parent: parent}, nostr.Thread{Root: root, Parent: self}
	for _, c := range []struct {
		at                       nostr.Thread
		asks                     string
		inChannel, inDM, inForum nostr.Thread
	}{
		{top, "", own, top, own},
		{top, "sideways", own, top, own},
		{top, "top", top, top, own},
		{top, "thread", own, own, own},
		{top, "subthread", own, own, own},
		{inThread, "", inThread, inThread, inThread},
		{inThread, "top", inThread, inThread, inThread},
		{inThread, "subthread", underSelf, underSelf, inThread},
		{nested, "", nested, nested, inThread},
		{nested, "thread", nested, nested, inThread},
		{nested, "subthread", nested, nested, inThread},
	} {
		for _, want := range []Place{{Thread: c.inChannel}, {Thread: c.inDM, DM: true}, {Thread: c.inForum, Forum: true}} {
			want.Channel = channel
			e := Place{Channel: channel, Thread: c.at, Forum: want.Forum}.Event("hello", nostr.Tag{"buzz:reply", c.asks})
			e.ID = self
			check.Equal(t, fmt.Sprintf("%q at %.4s", c.asks, c.at.Parent), ReplyPlace(&e, want.DM), want)
		}
	}
}

// Hermes's sessions are named after these ids, so a change would cost every thread its memory.
func TestAConversationsIDKeepsItsSpelling(t *testing.T) {
	place := Place{Channel: channel, Thread: nostr.Thread{Root: id("a")}}
	check.Equal(t, "a thread", string(Scope{State: "agent-1"}.Conversation(place)), "agent-1/"+string(id("a"))+"/"+string(channel))
	check.Equal(t, "a channel", string(Scope{State: "agent-1", ChannelWide: true}.Conversation(place)), "agent-1//"+string(channel))
}

func TestOnlyItsAuthorsLatestEditChangesAMessage(t *testing.T) {
	original := nostr.Event{ID: id("a"), PubKey: "author", Content: "first"}
	edit := func(by nostr.PubKey, text string) nostr.Event {
		e := Edit(&original, text)
		e.PubKey = by
		return e
	}
	edited := ApplyEdits([]nostr.Event{original, edit("author", "second"), edit("author", "third"), edit("stranger", "forged")})
	original.Content = "third"
	check.Equal(t, "events", edited, []nostr.Event{original})
}

func TestALongDraftNamesItsQuestionAndNotifiesOnlyInItsFirstPart(t *testing.T) {
	signer := &Signer{Key: nostr.GenerateKey(), Mask: strings.NewReplacer("hunter2", "***").Replace}
	asker, question := nostr.GenerateKey().Public(), Request{ID: id("a"), PostedAt: nostr.Now() + 60}
	parts := signer.SignDraft(Draft{
		Place: Place{Channel: channel}, Text: strings.Repeat("hunter2 and\x00more\n", MaxBytes/8),
		Answers: []Request{question}, Notify: []nostr.PubKey{asker, asker, signer.Self()},
	}).Parts
	check.Equal(t, "parts", len(parts), 2)
	for i, part := range parts {
		check.NoError(t, part.Verify())
		check.Lacks(t, part.Content, "hunter2", "\x00")
		check.Equal(t, "date", part.CreatedAt, question.PostedAt+nostr.Timestamp(i))
		check.Equal(t, "it fits", len(part.Content) <= MaxBytes, true)
	}
	check.Equal(t, "notified", [][]nostr.PubKey{Tagged(&parts[0]), Tagged(&parts[1])}, [][]nostr.PubKey{{asker}, nil})
	check.Equal(t, "answered", AnsweredBy(signer.Self(), parts), map[nostr.ID]bool{question.ID: true})
	check.Equal(t, "answered by the second part", Triggers(&parts[1]), []nostr.ID(nil))
	check.Equal(t, "answered by someone else", AnsweredBy(asker, parts), map[nostr.ID]bool{})
}

func TestABlankDraftHasNoParts(t *testing.T) {
	signer := &Signer{Key: nostr.GenerateKey(), Mask: strings.Clone}
	check.Equal(t, "parts", len(signer.SignDraft(Draft{Text: " \n\t"}).Parts), 0)
}

func TestAMessageNotifiesAtMost32(t *testing.T) {
	signer, draft := &Signer{Key: nostr.GenerateKey(), Mask: strings.Clone}, Draft{Text: "hello"}
	var tags nostr.Tags
	for i := range 40 {
		key := nostr.PubKey(fmt.Sprintf("%064x", i))
		draft.Notify, tags = append(draft.Notify, key), append(tags, nostr.Tag{"p", string(key)})
	}
	check.Equal(t, "a draft's", signer.SignDraft(draft).Parts[0].Tags.Named("p"), tags[:32])
	check.Equal(t, "any other's", signer.Sign(Place{}.Event("hello", tags...)).Tags.Named("p"), tags[:32])
}

func TestAnEditRepeatsTheAttachments(t *testing.T) {
	files := nostr.Tags{{"imeta", "url one"}, {"imeta", "url two"}}
	e := Place{Channel: channel}.Event("hello", files...)
	check.Equal(t, "imeta", Edit(&e, "changed").Tags.Named("imeta"), files)
}
