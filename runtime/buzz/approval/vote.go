package approval

import (
	"context"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// votePoll, times the number of requests waiting in all processes, is the pause between two looks
	// at the relay. Together they make at most 100 of the 300 calls allowed in a minute.
	votePoll = 600 * time.Millisecond
	// searchedReplies is how many of the approvers' newest messages are searched for an answer.
	searchedReplies = 30
)

// vote is an approver's answer to one request. The zero value is no answer.
type vote struct {
	by      nostr.PubKey
	approve bool
}

// Wake makes a conversation's open requests look for their answers now.
func (a *Asker) Wake(id store.ConversationID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for woken, conversation := range a.waiting {
		if conversation == id {
			wait.Nudge(woken)
		}
	}
}

func (a *Asker) register(id store.ConversationID) (woken chan struct{}, unregister func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	woken = make(chan struct{}, 1)
	a.waiting[woken] = id
	return woken, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.waiting, woken)
	}
}

// awaitVote polls the relay, since the harness forwards neither reactions nor untagged replies.
// It returns no vote if ctx ends first.
func (a *Asker) awaitVote(ctx context.Context, id store.ConversationID, request *nostr.Event, code string) vote {
	woken, unregister := a.register(id)
	defer unregister()
	for {
		waiting := 1
		_ = a.opts.Store.Read(func(tx *store.Tx) { waiting = max(1, tx.CountStatusPosts(store.ApprovalPost)) })
		select {
		case <-ctx.Done():
			return vote{}
		case <-woken:
		case <-time.After(time.Duration(waiting) * votePoll):
		}
		if v := a.fetchVote(ctx, request, code); v.by != "" {
			a.opts.Log.Info("approval decided", "by", v.by, "approved", v.approve, "request", request.ID)
			return v
		}
	}
}

// fetchVote returns the first answer to a request. Among answers that are found together, a no wins.
func (a *Asker) fetchVote(ctx context.Context, request *nostr.Event, code string) (first vote) {
	dir, approvers := a.opts.Directory, a.opts.Approvers
	reactions := nostr.Filter{Kinds: []nostr.Kind{nostr.KindReaction}, Authors: approvers, Refs: []nostr.ID{request.ID}}
	replies := nostr.Filter{
		Kinds: nostr.MessageKinds(), Authors: approvers, Channels: []nostr.ChannelID{request.Channel()},
		Since: request.CreatedAt - message.ClockSlack, Limit: searchedReplies,
	}
	profiles := dir.MissingPeople(append(slices.Clip(approvers), dir.Self())...)
	events, err := dir.Query(ctx, append(profiles, reactions, replies)...)
	if err != nil {
		a.opts.Log.Debug("cannot look for an approval", "err", err)
	}
	for i := range events {
		e := &events[i]
		var approve, ok bool
		if reactions.Matches(e) {
			approve, ok = readReaction(e, request.ID)
		} else if replies.Matches(e) {
			decision, parsed := ParseDecision(dir.StripMentions(e))
			approve, ok = decision.Approve, parsed && decision.Code == code
		}
		if ok && !approve {
			return vote{by: e.PubKey}
		} else if ok && first.by == "" {
			first = vote{by: e.PubKey, approve: true}
		}
	}
	return first
}

// readReaction reads ✅ or ❌ on the request. A reaction is to the last event that it names.
func readReaction(e *nostr.Event, request nostr.ID) (approve, ok bool) {
	targets, emoji := e.Tags.Named("e"), strings.TrimSuffix(strings.TrimSpace(e.Content), "\uFE0F")
	return emoji == "✅", targets[len(targets)-1].At(1) == string(request) && (emoji == "✅" || emoji == "❌")
}
