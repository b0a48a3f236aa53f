package buzz

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// A /retry is a request of its own, which quotes the requests of the conversation's last turn. So its
// claim makes it run once, as any request's does, and the earlier claims stay as they are.

// searchedClaims is how far back the last request is looked for among commands.
const searchedClaims = 200

const notYourRequest = "The last request in this channel was somebody else's. Send `/retry` as a reply to the request that you mean."

// retries finds what a /retry asks for again.
type retries struct {
	*parts
	admission *Admission
}

// prepare gives a /retry the requests that it repeats, or else returns the reply that says why not.
func (re retries) prepare(ctx context.Context, r *message.Request) (refusal string, err error) {
	id := re.scope.Conversation(r.Place)
	var own store.Claim
	var last []store.Claim
	var busy, inThread bool
	if err := re.db.Read(func(tx *store.Tx) {
		own, busy = store.ClaimsIn(tx).Get(r.ID), store.ClaimsIn(tx).HasOpen(id)
		claims := store.ClaimsIn(tx).Latest(id, searchedClaims)
		if root := r.Place.Thread.Root; r.Place.Shared && root != "" {
			last, r.AfterReport = lastRequests(slices.DeleteFunc(slices.Clone(claims), func(c store.Claim) bool {
				return c.Role != store.ResetRole && c.Thread != root && c.ID != root
			}))
		}
		inThread = len(last) > 0
		if !inThread {
			last, r.AfterReport = lastRequests(claims)
		}
	}); err != nil {
		return "", err
	}
	r.Retry = true
	switch {
	case own.State != store.Unclaimed: // it has been delivered before
		stored := requestOf(own)
		r.Repeats, r.Askers = stored.Repeats, message.Askers([]message.Request{*r, stored})
		return "", nil
	case busy:
		return "I am still working here. Wait for the answer, or `/stop` first.", nil
	case len(last) == 0:
		return runtime.NothingToRetry, nil
	case re.dir.Offline(): // only a request that never reached the model is still stored
		r.Repeats = message.Events(message.Requests(slices.DeleteFunc(last, func(c store.Claim) bool { return c.Body == nil })))
		return "", nil
	}
	r.Repeats, err = re.fetchRequests(ctx, r.Place.Channel, last)
	if err == nil && len(r.Repeats) == 0 {
		return "The last request here is no longer on the relay, so there is nothing to try again.", nil
	} else if err != nil {
		return "", err
	}
	if isSharedWithTop(r.Place) && !inThread && !slices.Contains(message.Authors(r.Repeats), r.Event.PubKey) {
		return notYourRequest, nil
	}
	return re.checkRepeats(ctx, r)
}

// checkRepeats makes a member's /retry run with the rights of those whose requests it repeats, who may have
// lost theirs and edited the text since.
func (re retries) checkRepeats(ctx context.Context, r *message.Request) (refusal string, err error) {
	if re.forGuests {
		return "", nil
	}
	for _, e := range r.Repeats {
		askers, err := re.admission.askers(ctx, &e)
		if err != nil {
			return "", err
		}
		r.Askers = message.Askers([]message.Request{*r, {Askers: askers}})
	}
	tier, err := re.admission.Rights.Tier(ctx, rightsOf(*r))
	if err == nil && tier != rights.Member {
		return "The last request here came from somebody who may no longer ask me. Ask in your own words instead.", nil
	}
	return "", err
}

// lastRequests returns, oldest first, the claims of the latest turn among a conversation's, which are
// given newest first. Commands, earlier retries included, are passed over, and a /new ends the search.
// Reported says that a follow-up has reported since that turn.
func lastRequests(claims []store.Claim) (last []store.Claim, reported bool) {
	for _, c := range claims {
		switch {
		case c.Role == store.ResetRole:
			return last, reported
		case c.Role == store.ReportRole && len(last) == 0:
			reported = true
		case c.Role != store.RequestRole:
		case len(last) == 0, c.Turn != "" && c.Turn == last[0].Turn:
			last = slices.Insert(last, 0, c)
		}
	}
	return last, reported
}

// fetchRequests returns the messages of some claims as they read now, without those that were deleted.
func (re retries) fetchRequests(ctx context.Context, channel nostr.ChannelID, claims []store.Claim) (requests []nostr.Event, err error) {
	var ids []nostr.ID
	for _, c := range claims {
		ids = append(ids, c.ID)
	}
	channels := []nostr.ChannelID{channel}
	events, err := re.dir.Query(ctx, nostr.Filter{IDs: ids, Channels: channels}, nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}, Refs: ids, Channels: channels})
	events = message.ApplyEdits(events)
	for _, id := range ids {
		if i := slices.IndexFunc(events, func(e nostr.Event) bool { return e.ID == id }); i >= 0 {
			e := events[i]
			e.Content, e.Sig = re.rt.Mask(message.Text(&e)), ""
			requests = append(requests, e)
		}
	}
	return requests, err
}
