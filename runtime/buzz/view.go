package buzz

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

const (
	// These bound the background that one turn fetches.
	threadMessages  = 200
	channelMessages = 30
	// clockSlack covers the relay's window, within which a message may be dated before it arrives.
	clockSlack nostr.Timestamp = 1000
)

// view is what the relay shows around a turn's messages.
type view struct {
	complete  bool // the relay answered
	readAt    nostr.Timestamp
	answered  map[nostr.ID]bool // messages that an event of ours answers
	unseen    []nostr.Event     // background that the backend has not been given, oldest first
	truncated bool              // there is more of it than was fetched
	known     []nostr.Event     // background that the backend turned out to have
}

// look fetches, in one call as a rule, the background, our own earlier answers, and whatever the
// directory lacks. If the relay does not answer, the turn goes on without them.
func (t *Teammate) look(ctx context.Context, j *job) *view {
	v := &view{readAt: nostr.Now()}
	var conv store.Conversation
	var visited bool
	if err := t.rt.Store().Read(func(tx *store.Tx) {
		conv, _ = tx.Conversation(j.id)
		visited = tx.Seen(j.id, threadMark(j.place))
	}); err != nil || t.opts.Relay == nil {
		return v
	}
	background := t.backgroundFilters(j, conv, visited)
	var askers []nostr.PubKey
	for _, m := range j.mentions {
		askers = append(askers, m.Event.PubKey)
	}
	filters := slices.Concat(background, t.witnessFilters(j.place, j.mentions), t.known.missingChannel(j.place.Channel), t.known.missingPeople(askers))
	events, err := persist(ctx, blipPatience, func() ([]nostr.Event, error) { return t.lookUp(ctx, filters...) })
	if err != nil {
		t.log.Warn("answering without the conversation's background", "channel", j.place.Channel, "err", err)
		return v
	}
	v.complete, v.answered = true, t.answeredBy(events)
	if j.takeover {
		return v
	}
	messages := applyEdits(slices.DeleteFunc(events, func(e nostr.Event) bool {
		return !slices.ContainsFunc(background, func(f nostr.Filter) bool { return f.Matches(&e) })
	}))
	// A new thread is given only a glimpse of its channel, so a full page of that is no loss.
	v.truncated = len(messages) >= threadMessages || t.wholeChannel(j.place) && len(messages) >= channelMessages
	t.selectUnseen(ctx, v, j, conv, messages)
	keys := authors(v.unseen)
	if j.place.DM {
		keys = append(keys, t.known.channel(j.place.Channel).Members...)
	}
	t.meet(ctx, keys)
	return v
}

// threadMark is seen once the conversation has read the place's thread from its beginning. A whole
// channel's conversation may be called into a thread that is older than its last turn.
func threadMark(p Place) string { return "thread/" + string(p.Thread.Root) }

func (t *Teammate) backgroundFilters(j *job, conv store.Conversation, visited bool) []nostr.Filter {
	channel, root := []nostr.ChannelID{j.place.Channel}, j.place.Thread.Root
	since := max(nostr.Timestamp(conv.ReadAt)-clockSlack, nostr.Timestamp(conv.ResetAt), 0)
	inThread := root != "" && root != j.last().Message
	filters := []nostr.Filter{{Kinds: []nostr.Kind{nostr.KindEdit}, Channels: channel, Since: since, Limit: channelMessages}}
	if t.wholeChannel(j.place) || root == j.mentions[0].Message && conv.ReadAt == 0 {
		filters = append(filters, nostr.Filter{Kinds: nostr.MessageKinds(), Channels: channel, Since: since, Limit: channelMessages})
	}
	if !visited {
		since = nostr.Timestamp(conv.ResetAt)
	}
	if root != "" {
		filters = append(filters, nostr.Filter{Kinds: nostr.MessageKinds(), Channels: channel, Refs: []nostr.ID{root}, Since: since, Limit: threadMessages})
	}
	if inThread && !visited {
		filters = append(filters, byID(j.place.Channel, root))
	}
	return filters
}

// witnessFilters find our answers to the mentions, none of which is dated before its question.
func (t *Teammate) witnessFilters(p Place, mentions []mention) []nostr.Filter {
	ours := nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{t.self}, Channels: []nostr.ChannelID{p.Channel}, Since: nostr.Now()}
	for _, m := range mentions {
		ours.Since = min(ours.Since, m.PostedAt)
	}
	if p.Thread.Root == "" {
		return []nostr.Filter{ours}
	}
	// In a thread, only an answer whose parent was deleted lies outside it.
	inThread := ours
	inThread.Refs, ours.Limit = []nostr.ID{p.Thread.Root}, channelMessages
	return []nostr.Filter{inThread, ours}
}

func (t *Teammate) answeredBy(events []nostr.Event) map[nostr.ID]bool {
	answered := map[nostr.ID]bool{}
	for _, e := range events {
		if e.PubKey == t.self {
			for _, tag := range e.Tags.Named(triggerTag) {
				answered[nostr.ID(tag.At(1))] = true
			}
		}
	}
	return answered
}

// applyEdits drops the edits among events, and gives the other events their authors' latest text.
func applyEdits(events []nostr.Event) []nostr.Event {
	latest := map[string]string{}
	for _, e := range events {
		if e.Kind == nostr.KindEdit {
			latest[e.Tags.Value("e")+string(e.PubKey)] = e.Content
		}
	}
	events = slices.DeleteFunc(events, func(e nostr.Event) bool { return e.Kind == nostr.KindEdit })
	for i, e := range events {
		if text, ok := latest[string(e.ID)+string(e.PubKey)]; ok {
			events[i].Content = text
		}
	}
	return events
}

func (t *Teammate) selectUnseen(ctx context.Context, v *view, j *job, conv store.Conversation, messages []nostr.Event) {
	quoted := map[nostr.ID]bool{}
	for _, m := range j.mentions {
		for _, e := range slices.Concat(m.Superseded, m.Newer) {
			quoted[e.ID] = true
		}
	}
	asked, firstTurn := j.last().Event.CreatedAt, conv.ReadAt == 0
	messages = slices.DeleteFunc(messages, func(e nostr.Event) bool {
		root := e.Thread().Root
		switch {
		case quoted[e.ID], e.CreatedAt <= nostr.Timestamp(conv.ResetAt):
			return true
		case e.PubKey == t.self: // the backend wrote our answers, and our notices are not for it
			return IsNotice(&e) || !firstTurn && isOursInKind(&e)
		case !t.wholeChannel(j.place) && root != "" && root != j.place.Thread.Root:
			return true
		}
		// A later mention will come as a request of its own.
		return t.isControl(&e) || e.CreatedAt > asked && e.Tags.Has("p", string(t.self))
	})
	if err := t.rt.Store().Read(func(tx *store.Tx) {
		v.unseen = slices.DeleteFunc(messages, func(e nostr.Event) bool {
			c, _ := tx.Claim(string(e.ID))
			seen := tx.Seen(j.id, string(e.ID))
			v.truncated = v.truncated && (!seen || e.ID == j.place.Thread.Root) // else the page reaches back to what is known
			return c.State.Open() || seen
		})
	}); err != nil {
		v.complete = false
	}
	if !firstTurn || !slices.ContainsFunc(v.unseen, func(e nostr.Event) bool { return e.PubKey == t.self && isOursInKind(&e) }) {
		return
	}
	// We have answered here but have no record of it, so the backend may remember more than we do.
	remembered := t.remembered(ctx, j.id)
	v.unseen = slices.DeleteFunc(v.unseen, func(e nostr.Event) bool {
		trigger := e.Tags.Value(triggerTag)
		known := strings.Contains(remembered, string(e.ID)) || e.PubKey == t.self && trigger != "" && strings.Contains(remembered, trigger)
		if known {
			v.known = append(v.known, e)
		}
		return known
	})
}

// markSeen records what the backend was given, once it has taken the request.
func (t *Teammate) markSeen(tx *store.Tx, j *job, v *view) {
	for _, m := range j.mentions {
		tx.MarkSeen(j.id, string(m.Message), int64(m.PostedAt))
		for _, e := range slices.Concat(m.Superseded, m.Newer) {
			tx.MarkSeen(j.id, string(e.ID), int64(e.CreatedAt))
		}
	}
	for _, e := range slices.Concat(v.unseen, v.known) {
		// A thread's glimpse of its channel is never fetched again, and would be most of the state.
		if t.wholeChannel(j.place) || cmp.Or(e.Thread().Root, e.ID) == j.place.Thread.Root {
			tx.MarkSeen(j.id, string(e.ID), int64(e.CreatedAt))
		}
	}
	conv := tx.UpdateConversation(j.id, func(c *store.Conversation) {
		if v.complete && !j.takeover {
			c.ReadAt = int64(v.readAt)
			tx.MarkSeen(j.id, threadMark(j.place), math.MaxInt64)
		}
	})
	tx.ForgetSeen(j.id, conv.ReadAt-int64(clockSlack))
}
