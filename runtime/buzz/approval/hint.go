package approval

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/buzz/poll"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// A near miss is meant as an answer to a request for approval, and does not count as one. It never
// reaches the model. Its author gets a hint, once for each mistake and request.

const (
	// lateInThread and lateInCopy are for how many seconds after a request has closed a bare yes may still
	// be meant for it. An approver who is asked in a direct message may look much later.
	lateInThread, lateInCopy nostr.Timestamp = 120, 24 * 60 * 60
	// recentMessages is how many of a channel's newest messages are read to make sense of a near miss.
	recentMessages = 50
	// outsiderHintsADay bounds the hints for all who are neither approvers nor members, since a key costs nothing.
	outsiderHintsADay = 20
)

// mistake is why a near miss does not count, as the start of its hint.
type mistake string

const (
	notApprover     mistake = "Only an approver can answer that request."
	wrongCode       mistake = "No open request here has that code."
	tooLate         mistake = "That request has closed, so your answer changed nothing."
	notOnRequest    mistake = "I did not take that as an answer to the request."
	unknownReaction mistake = "That reaction is no answer."
)

// nearMiss is one person's mistake about one post, or with no mistake an answer that needs no hint.
// The post has only a conversation if it is not known.
type nearMiss struct {
	mistake mistake
	event   *nostr.Event
	place   message.Place // of the hint
	post    store.PostedApproval
}

func (m nearMiss) key() string {
	return fmt.Sprint(cmp.Or(m.post.Event, m.event.ID), " ", m.event.PubKey, " ", m.mistake)
}

func (m nearMiss) hint() string {
	if m.mistake == notApprover || m.post.Code == "" || m.post.ClosedDate != 0 {
		return string(m.mistake)
	}
	return fmt.Sprintf("%s React to the request with ✅ or ❌, or send `approve %s` or `deny %[2]s`.", m.mistake, m.post.Code)
}

// ReplyHandler keeps the replies to requests for approval from the model, and gives a hint for those that
// do not count. It approves nothing: an answer that counts only wakes the request's poll. It is safe for concurrent use.
type ReplyHandler struct {
	db        *store.Store
	dir       *directory.Directory
	signer    *message.Signer
	outbox    *outbox.Outbox
	rights    *rights.Checker
	poller    *poll.Poller
	scope     message.Scope
	approvers []nostr.PubKey
	// dismissRequest and place are [Options.Dismiss] and [Options.Place].
	dismissRequest func(*store.Tx, store.ConversationID, message.Request)
	place          func(context.Context, *nostr.Event, message.Place) (message.Place, error)
}

func (h *ReplyHandler) isApprover(key nostr.PubKey) bool { return slices.Contains(h.approvers, key) }

// Take reports whether a message is an answer to one of our requests for approval, or a near miss. It has
// then been dealt with, whoever wrote it, and must not become a request.
func (h *ReplyHandler) Take(ctx context.Context, e *nostr.Event, dm bool) (taken bool, err error) {
	r := readReply(h.dir, e)
	if !slices.Contains(nostr.MessageKinds(), e.Kind) || message.WakesNobody(e) || !r.mayAnswer(dm) {
		return false, nil
	}
	var claim store.Claim
	var post store.PostedApproval
	var found, standing bool
	if err := h.db.Read(func(tx *store.Tx) {
		claim = store.ClaimsIn(tx).Get(e.ID)
		post, found = findPost(tx, r)
		standing = found && post.ClosedDate == 0 && !Pending(tx, post.Conversation)
	}); err != nil || !found {
		return false, err
	}
	if claim.State != store.Unclaimed {
		return claim.State == store.Settled && claim.Role == store.ControlRole, nil
	}
	// A [Standing] request stays open while people talk with the model, and a bare yes is then meant for that.
	if standing && !r.isAbout(post) && len(r.codes()) == 0 {
		if said, err := h.fetchModelPosts(ctx, post, post.Date); len(said) > 0 || err != nil {
			return false, err
		}
	}
	miss := nearMiss{event: e, post: post}
	if miss.place, err = h.hintPlace(ctx, e.PubKey, message.ReplyPlace(e, dm)); err != nil {
		return false, err
	}
	if miss.place, err = h.place(ctx, e, miss.place); err != nil {
		return false, err
	}
	if theirs, err := h.isForGuestsModel(r, miss); theirs || err != nil {
		return false, err
	}
	_, decides := r.decision(post)
	_, hasCode := ParseDecision(r.text)
	switch {
	case !r.isAbout(post) && len(r.codes()) > 0:
		return true, h.takeStrayCode(ctx, r, miss)
	case post.ClosedDate != 0:
		miss.mistake = tooLate
		return h.takeLate(ctx, r, miss)
	case !h.isApprover(e.PubKey):
		miss.mistake = notApprover
	case decides: // the process that asked reads it from the relay, where it is signed
		defer h.poller.Wake(post.Conversation)
	case hasCode && !r.isAbout(post) && !soundsLikeAnswer(r.text):
		miss.mistake = wrongCode
	default:
		miss.mistake = notOnRequest
	}
	return true, h.dismiss(ctx, miss)
}

// takeResponse is [ReplyHandler.Take] for a response that a ballot has read, since the harness forwards no reactions and few messages.
func (h *ReplyHandler) takeResponse(ctx context.Context, post store.PostedApproval, place message.Place, r poll.Response, v vote) error {
	if r.Emoji == "" {
		_, err := h.Take(ctx, r.Event, place.DM)
		return err
	}
	miss := nearMiss{mistake: unknownReaction, event: r.Event, post: post}
	_, decides := parseReaction(r.Emoji)
	switch {
	case v.by != "", !h.isApprover(r.PubKey) && !decides:
		return nil
	case !h.isApprover(r.PubKey):
		miss.mistake = notApprover
	}
	var err error
	if miss.place, err = h.hintPlace(ctx, r.PubKey, place); err != nil {
		return err
	}
	return h.dismiss(ctx, miss)
}

// hintPlace returns a place as the guests' if the person to be answered there is neither an approver nor a member.
func (h *ReplyHandler) hintPlace(ctx context.Context, person nostr.PubKey, p message.Place) (message.Place, error) {
	if h.isApprover(person) {
		return p, nil
	}
	tier, err := h.rights.Tier(ctx, rights.Request{Askers: []nostr.PubKey{person}, Channel: p.Channel, DM: p.DM})
	p.Guest = tier != rights.Member
	return p, err
}

// isForGuestsModel reports whether a bare yes or no comes from a guest who has a conversation in the same
// thread. It is then much likelier to be meant for that than for a member's request.
func (h *ReplyHandler) isForGuestsModel(r reply, miss nearMiss) (talking bool, err error) {
	if !miss.place.Guest || r.isAbout(miss.post) || len(r.codes()) > 0 {
		return false, nil
	}
	id := h.scope.Conversation(miss.place)
	err = h.db.Read(func(tx *store.Tx) {
		conversation, _ := store.ConversationsIn(tx).Get(id)
		talking = conversation.ReadDate != 0 || store.ClaimsIn(tx).HasOpen(id)
	})
	return talking, err
}

// TakeUnknownCode deals with "approve CODE" or "deny CODE" that is sent to the agent, and is near none of its requests.
func (h *ReplyHandler) TakeUnknownCode(ctx context.Context, id store.ConversationID, r message.Request) error {
	miss := nearMiss{event: &r.Event, place: r.Place, post: store.PostedApproval{Conversation: id}}
	return h.takeStrayCode(ctx, readReply(h.dir, &r.Event), miss)
}

// findPost returns the post that a message is about, or else the first that it may be about.
func findPost(tx *store.Tx, r reply) (store.PostedApproval, bool) {
	posts := store.ApprovalPostsIn(tx).In(r.Channel())
	i := slices.IndexFunc(posts, func(p store.PostedApproval) bool {
		_, decides := r.decision(p)
		return decides
	})
	if i < 0 {
		i = slices.IndexFunc(posts, r.isAbout)
	}
	if i < 0 {
		i = slices.IndexFunc(posts, func(p store.PostedApproval) bool {
			// A question of the model's has the better right to a bare yes.
			return r.mayBeAbout(p) && (p.Copy || len(r.codes()) > 0 || len(status.ModelQuestions(tx, p.Conversation)) == 0)
		})
	}
	if i < 0 {
		return store.PostedApproval{}, false
	}
	return posts[i], true
}

// takeStrayCode deals with a code that is none of ours. If it is another agent's, there is nothing to say.
func (h *ReplyHandler) takeStrayCode(ctx context.Context, r reply, miss nearMiss) error {
	recent, _ := h.fetchRecent(ctx, nostr.Filter{Channels: []nostr.ChannelID{r.Channel()}}) // at worst the hint is not needed
	isTheirs := func(e nostr.Event) bool {
		return e.PubKey != h.dir.Self() && e.Tags.Has("notice", noticePurpose) &&
			slices.ContainsFunc(r.codes(), func(code string) bool { return strings.Contains(e.Content, code) })
	}
	switch {
	case slices.ContainsFunc(recent, isTheirs):
	case h.isApprover(r.PubKey):
		miss.mistake = wrongCode
	default:
		miss.mistake = notApprover
	}
	return h.dismiss(ctx, miss)
}

// takeLate deals with a message near a closed request, unless it may well be an answer to the model.
func (h *ReplyHandler) takeLate(ctx context.Context, r reply, miss nearMiss) (taken bool, err error) {
	post, window := miss.post, lateInThread
	if post.Copy {
		window = lateInCopy
	}
	var hinted, granted bool
	if err := h.db.Read(func(tx *store.Tx) {
		hinted, granted = store.ApprovalHintsIn(tx).Has(miss.key()), len(store.GrantsOf(tx, post.Conversation).All()) > 0
	}); err != nil {
		return false, err
	}
	// While commands run under a grant, a no is not late. It is a correction, which ends the grant.
	if granted && !post.Copy && len(r.codes()) == 0 && soundsLikeRefusal(r.text) {
		return false, nil
	}
	certain := r.isAbout(post) || r.CreatedAt >= post.Date && r.CreatedAt < post.ClosedDate
	if !certain && (r.CreatedAt > post.ClosedDate+window || r.CreatedAt < post.Date-lateInThread) {
		return false, nil
	}
	var said []nostr.Event
	if !certain {
		since := post.ClosedDate
		if post.Copy {
			since = post.Date
		}
		if said, err = h.fetchModelPosts(ctx, post, since); err != nil {
			return false, err
		}
	}
	// After a request that expired, a yes is still meant for it unless the model has asked something since.
	asks := func(e nostr.Event) bool { return strings.ContainsAny(e.Content, "?？") }
	if len(said) > 0 && (post.Answered || post.Copy || slices.ContainsFunc(said, asks)) {
		return false, nil
	}
	if len(said) > 0 && hinted { // whoever says it again after the hint means the model
		return false, nil
	}
	return true, h.dismiss(ctx, miss)
}

// fetchModelPosts returns what the model has said since a date, in a post's thread or direct message.
func (h *ReplyHandler) fetchModelPosts(ctx context.Context, post store.PostedApproval, since nostr.Timestamp) ([]nostr.Event, error) {
	said, err := h.fetchRecent(ctx, nostr.Filter{Authors: []nostr.PubKey{h.dir.Self()}, Channels: []nostr.ChannelID{post.Channel}, Since: since})
	return slices.DeleteFunc(said, func(e nostr.Event) bool { return message.IsNotice(&e) || !post.DM && e.Thread().Root != post.Thread }), err
}

func (h *ReplyHandler) fetchRecent(ctx context.Context, f nostr.Filter) ([]nostr.Event, error) {
	f.Kinds, f.Limit = nostr.MessageKinds(), recentMessages
	return h.dir.Query(ctx, f)
}

// dismiss keeps a message from becoming a request, and queues its hint. Programs get none, since they might answer it.
func (h *ReplyHandler) dismiss(ctx context.Context, miss nearMiss) error {
	e, id := miss.event, miss.post.Conversation
	if miss.place.Guest { // so that no member's answer waits behind the hint
		id = h.scope.Conversation(miss.place)
	}
	if miss.mistake != "" {
		h.dir.LoadProfiles(ctx, e.PubKey)
	}
	needsHint := miss.mistake != "" && !h.dir.ByAgent(e) && !h.dir.IsAgent(e.PubKey, miss.place.Channel)
	return h.db.Write(func(tx *store.Tx) {
		if store.ClaimsIn(tx).State(e.ID) != store.Unclaimed {
			return
		}
		h.dismissRequest(tx, id, message.Request{ID: e.ID, Place: miss.place})
		outsiders := store.CounterIn(tx, store.OutsiderHints)
		spent := miss.place.Guest && outsiders.Since("", time.Now().Add(-store.CounterLife)).N >= outsiderHintsADay
		if !needsHint || spent || store.ApprovalHintsIn(tx).Has(miss.key()) {
			return
		}
		store.ApprovalHintsIn(tx).Add(miss.key())
		if miss.place.Guest {
			outsiders.Add(e.ID, e.PubKey)
		}
		h.outbox.Enqueue(tx, id, h.signer.SignDraft(message.Notice("hint", miss.place, miss.hint(), e.PubKey)))
	})
}
