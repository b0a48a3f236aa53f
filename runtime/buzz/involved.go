package buzz

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// Involved reports whether the agent has answered, is answering or began the thread that e is in.
func (t *Teammate) Involved(ctx context.Context, e *nostr.Event) (bool, error) {
	if e.Thread().Root == "" {
		return false, nil
	}
	place, known := replyPlace(e, false), false
	if err := t.rt.Store().Read(func(tx *store.Tx) {
		id := t.conversation(place)
		conv, _ := tx.Conversation(id)
		known = conv.ReadAt != 0 && !t.wholeChannel(place) ||
			slices.ContainsFunc(mentionsOf(tx.OpenClaims(id)), func(m mention) bool { return m.Place.sameThread(place) })
	}); err != nil || known {
		return known, err
	}
	ours := nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{t.self}, Channels: []nostr.ChannelID{place.Channel}, Limit: 1}
	root, replies := ours, ours
	root.IDs, replies.Refs = []nostr.ID{place.Thread.Root}, []nostr.ID{place.Thread.Root}
	events, err := t.query(ctx, root, replies)
	return len(events) > 0, err
}

// IsNotice reports whether e is a notice of this program, under any key. Nothing answers one.
func IsNotice(e *nostr.Event) bool { return e.Tags.Value("notice") != "" }
