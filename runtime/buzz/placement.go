package buzz

import (
	"context"
	"fmt"
	"slices"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
)

// placer completes [message.ReplyPlace] with what a message's own tags do not say: whether it is answered
// at the top level without having asked, and whether its thread shares the channel's conversation.
type placer struct {
	db    *store.Store
	dir   *directory.Directory
	scope message.Scope
	owner nostr.PubKey
	top   bool // as [Options.ReplyAtTop]
	// underHarness keeps to the harness's own conventions for a message that asks for no place. The app that
	// starts one has neither Solo chats nor subthreads.
	underHarness bool
}

// place returns where r is answered. Original is r's message, or the one that r edits. Again says that
// the request may have been claimed before, and then it keeps the place that it was given.
func (pl *placer) place(ctx context.Context, r *message.Request, original *nostr.Event, again bool) (message.Place, error) {
	p := r.Place
	if original.Thread().Root != "" {
		if pl.underHarness && !message.AsksForPlace(original) {
			p.Thread = harnessThread(original, p.DM)
		}
		return pl.placeReply(ctx, r.ID, p)
	}
	if !p.DM && !p.Forum {
		p = pl.placeTopLevel(ctx, p, original)
	}
	if !again && !p.AtChannelTop() && !p.Shared {
		return p, nil
	}
	err := pl.db.Read(func(tx *store.Tx) { p, _ = claimedPlace(tx, r.ID, p) })
	return p, err
}

// placeHint returns where a message is answered that is meant for a request for approval.
func (pl *placer) placeHint(ctx context.Context, e *nostr.Event, p message.Place) (message.Place, error) {
	return pl.place(ctx, &message.Request{ID: e.ID, Place: p}, e, false)
}

// harnessThread returns where the harness has a reply answered: under the thread's root or, in a direct message, under the reply.
func harnessThread(reply *nostr.Event, dm bool) nostr.Thread {
	thread := message.FlatThread(reply)
	if dm {
		thread.Parent = reply.ID
	}
	return thread
}

func (pl *placer) isSolo(ctx context.Context, channel nostr.ChannelID, authors ...nostr.PubKey) bool {
	return !pl.underHarness && pl.dir.FetchIsSolo(ctx, channel, pl.owner, authors...)
}

func (pl *placer) placeTopLevel(ctx context.Context, p message.Place, e *nostr.Event) message.Place {
	switch solo := pl.isSolo(ctx, p.Channel, e.PubKey); {
	case message.AsksForPlace(e):
		p.Shared = solo
	case solo, pl.top:
		p.Thread = nostr.Thread{}
	}
	if p.AtChannelTop() && pl.dir.FetchMayOnlyReply(ctx, p.Channel) {
		p.Thread, p.Shared = nostr.Thread{Root: e.ID, Parent: e.ID}, true
	}
	return p
}

// claimedPlace returns the place of a request that has yet to be settled, or else p and false.
func claimedPlace(tx *store.Tx, id nostr.ID, p message.Place) (_ message.Place, found bool) {
	claimed := requestOf(store.ClaimsIn(tx).Get(id)).Place
	if claimed.Channel != p.Channel {
		return p, false
	}
	claimed.Guest = p.Guest // rights are decided anew each time
	return claimed, true
}

// placeReply keeps a thread in the conversation that it has. A new thread joins the channel's in a Solo
// chat, and under a question or an answer of that conversation.
func (pl *placer) placeReply(ctx context.Context, id nostr.ID, p message.Place) (message.Place, error) {
	var decided, channelInUse bool
	if err := pl.db.Read(func(tx *store.Tx) {
		p, decided = claimedPlace(tx, id, p)
		if decided {
			return
		}
		p, decided = pl.knownThread(tx, p)
		p, channelInUse = pl.besideStatusMessage(tx, p), isInUse(tx, pl.scope.Conversation(p.InChannelConversation()))
	}); err != nil || decided || p.AtChannelTop() {
		return p, err
	}
	p.Shared = pl.isSolo(ctx, p.Channel)
	if p.Shared || !channelInUse || pl.dir.Offline() {
		return p, nil
	}
	root, err := pl.dir.FetchEvent(ctx, p.Channel, p.Thread.Root)
	if err != nil && !relay.IsFinal(err) {
		return p, fmt.Errorf("cannot ask the relay which conversation a thread belongs to: %w", err)
	}
	p.Shared = root != nil && root.PubKey == pl.dir.Self() && !message.IsAboutHire(root) && (message.IsReply(root) || message.FollowUpOf(root) != "")
	return p, nil
}

// knownThread reports whether the state shows which conversation a thread has, and returns p with that.
func (pl *placer) knownThread(tx *store.Tx, p message.Place) (_ message.Place, known bool) {
	if p.Forum || pl.scope.WholeChannel(p) || isInUse(tx, pl.scope.Conversation(p)) {
		return p, true
	}
	channel, root := pl.scope.Conversation(p.InChannelConversation()), p.Thread.Root
	claims := store.ClaimsIn(tx)
	p.Shared = store.SeenMessagesIn(tx).HasThread(channel, root) || claims.HasOpenIn(channel, root) || claims.Get(root).Conversation == channel
	return p, p.Shared
}

func isInUse(tx *store.Tx, id store.ConversationID) bool {
	_, stored := store.ConversationsIn(tx).Get(id)
	return stored || store.ClaimsIn(tx).HasOpen(id)
}

// besideStatusMessage moves an answer from under a status message to where that message is, since it
// will have been deleted by then. A reply to an open question at the top level belongs to that question's turn, and is moved too.
func (pl *placer) besideStatusMessage(tx *store.Tx, p message.Place) message.Place {
	for _, id := range pl.scope.Conversations(p) {
		posts := store.StatusPostsIn(tx).OfConversation(id)
		i := slices.IndexFunc(posts, func(row store.StatusPost) bool {
			asksAtTop := row.Thread == "" && !p.DM && (row.Purpose == store.QuestionPost || row.Purpose == store.ApprovalPost)
			return row.Event == p.Thread.Parent && (row.Purpose == store.ProgressPost || row.Purpose == store.WaitingPost || asksAtTop)
		})
		if i >= 0 {
			p.Thread = nostr.Thread{Root: posts[i].Thread, Parent: posts[i].Thread}
			break
		}
	}
	return p
}
