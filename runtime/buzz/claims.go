package buzz

import (
	"fmt"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/prompt"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// A claim records that a message is ours to answer. All processes share it, which is why a message
// runs at most once. It gets another turn only if its first was stopped on purpose, and is then
// marked as resumed. This file is the only one that writes claims.

// legalMoves is a claim's lifecycle. Nothing leaves Settled.
var legalMoves = map[store.ClaimState][]store.ClaimState{
	store.Unclaimed: {
		store.Queued,   // it asks for a turn
		store.Steering, // it is offered to the running turn
		store.Settled,  // it is a command, or was superseded before we saw it
	},
	store.Queued: {
		store.Queued, // it was edited while it waited
		store.Taken,
		store.Cancelled,
		store.Failed,  // on its way to another tier
		store.Settled, // it was stopped
	},
	store.Taken: {
		store.Taken,  // it waits for the backend to come back, or has stopped waiting
		store.Queued, // nothing was sent, or the turn was paused, or stopped for another request's sake
		store.Cancelled,
		store.Failed,
		store.Settled,
	},
	store.Steering: {
		store.Steered,
		store.Unclaimed, // the run refused it, so it is offered again as a request of its own
		store.Queued,
		store.Cancelled,
		store.Failed,
		store.Settled,
	},
	store.Steered: {
		store.Queued, // the run ended without reading it, or was stopped for another request's sake
		store.Cancelled,
		store.Failed,
		store.Settled,
	},
	store.Cancelled: {
		store.Queued,  // the harness asked for it again
		store.Settled, // the harness replaced it
	},
	store.Failed: {
		store.Queued, // it was edited, or has reached another tier
		store.Settled,
	},
}

const (
	// maxBatch is the most messages that one turn answers, as in the harness.
	maxBatch = 50
	// maxBatchBytes splits a batch that, with its files, could pass the 10 MB that Hermes takes.
	maxBatchBytes = 5 << 20
)

// move changes a claim, which was read in the same transaction, and fails that if the move is not legal.
func move(tx *store.Tx, c store.Claim, to store.ClaimState) {
	if !slices.Contains(legalMoves[c.State], to) {
		tx.Fail(fmt.Errorf("%w: claim %s from %d to %d", store.ErrIllegalMove, c.ID, c.State, to))
		return
	}
	if !c.State.Open() {
		c.QueuedAt, c.RetryAt = store.MillisOf(time.Now()), 0
	}
	c.State = to
	store.ClaimsIn(tx).Put(c)
}

// withRequest returns c holding a request, in the state that c has.
func withRequest(c store.Claim, id runtime.ConversationID, r message.Request) store.Claim {
	c.ID, c.Conversation, c.Channel, c.Thread, c.Body = r.ID, id, r.Place.Channel, r.Place.Thread.Root, message.Encode(r)
	if r.Retry {
		c.Role = store.ControlRole
	} else if r.FollowUp != "" {
		c.Role = store.ReportRole
	}
	return c
}

// readClaimState returns the state of one claim, in a transaction of its own.
func readClaimState(db *store.Store, id nostr.ID) (state store.ClaimState, err error) {
	err = db.Read(func(tx *store.Tx) { state = store.ClaimsIn(tx).State(id) })
	return state, err
}

func requestOf(c store.Claim) message.Request { return message.Decode[message.Request](c.Body) }

// queueRequest claims a request, unless it has been claimed before and must not run again. If the
// harness had cancelled it, the other requests of that turn come back too, and are returned: the
// harness has forgotten those that were steered into it.
func queueRequest(tx *store.Tx, id runtime.ConversationID, r message.Request) (revived []message.Request) {
	r = asCorrection(tx, r)
	c := store.ClaimsIn(tx).Get(r.ID)
	edited := r.Event.Kind == nostr.KindEdit && requestOf(c).Event.ID != r.Event.ID
	if c.State == store.Queued || c.State == store.Cancelled {
		r.Held = requestOf(c).Held // work that has its answer is not done again
	}
	switch {
	case c.State == store.Unclaimed, edited && (c.State == store.Queued || c.State == store.Failed):
		requeue(tx, withRequest(c, id, r))
	case c.State.Open() && requestOf(c).Abandoned:
		for _, other := range store.ClaimsIn(tx).Open(id) { // the harness has forgotten those that joined its prompt
			setAbandoned(tx, other, false)
		}
	case c.State == store.Cancelled:
		r.Resumed = r.Resumed || c.Turn != ""
		requeue(tx, withRequest(c, id, r))
		for _, other := range store.ClaimsIn(tx).CancelledWith(c.Turn) {
			r := requestOf(other)
			r.Resumed, r.Abandoned = true, false
			requeue(tx, withRequest(other, other.Conversation, r))
			revived = append(revived, r)
		}
	}
	return revived
}

// asCorrection turns the edit of a request that is running, or whose correction is open, into a request
// of its own, since a turn has the old text. It returns any other request as it is.
func asCorrection(tx *store.Tx, r message.Request) message.Request {
	if r.Event.Kind != nostr.KindEdit || r.Corrects != "" {
		return r
	}
	claims := openClaimsOn(tx, r.ID)
	if len(claims) == 0 || slices.ContainsFunc(claims, func(c store.Claim) bool { return requestOf(c).Event.ID == r.Event.ID }) {
		return r
	}
	c := claims[len(claims)-1]
	latest := requestOf(c)
	begun := c.State.Held() || latest.Resumed || latest.Held != nil || latest.Corrects != ""
	outdated := latest.Event.Kind == nostr.KindEdit && r.Event.CreatedAt < latest.Event.CreatedAt
	if begun && !outdated && latest.Event.Content != r.Event.Content {
		r.Corrects, r.ID, r.PostedAt = r.ID, r.Event.ID, r.Event.CreatedAt
	}
	return r
}

// openClaimsOn returns the open claims on a message and on its corrections, oldest first.
func openClaimsOn(tx *store.Tx, id nostr.ID) []store.Claim {
	claims := store.ClaimsIn(tx)
	return slices.DeleteFunc(claims.Open(claims.Get(id).Conversation), func(c store.Claim) bool { return requestOf(c).MessageID() != id })
}

func requeue(tx *store.Tx, c store.Claim) {
	c.Turn = ""
	move(tx, c, store.Queued)
}

// transferRequest moves a waiting request to another tier's conversation. It calls left while the claim is
// open in neither.
func transferRequest(tx *store.Tx, to runtime.ConversationID, r message.Request, left func()) {
	move(tx, store.ClaimsIn(tx).Get(r.ID), store.Failed)
	left()
	requeue(tx, withRequest(store.ClaimsIn(tx).Get(r.ID), to, r))
}

// markAbandoned records that the harness has cancelled those of some requests that are open. It is
// undone when one is queued again.
func markAbandoned(tx *store.Tx, requests []message.Request) {
	for _, r := range requests {
		if c := store.ClaimsIn(tx).Get(r.ID); c.State.Open() {
			setAbandoned(tx, c, true)
		}
	}
}

func setAbandoned(tx *store.Tx, c store.Claim, abandoned bool) {
	r := requestOf(c)
	r.Abandoned = abandoned
	store.ClaimsIn(tx).Put(withRequest(c, c.Conversation, r))
}

// requeuePaused gives the requests of a paused turn to the next one, which also posts the notes.
// Unsent is as [runtime.Result.Unsent]: no work has begun on the requests that it quotes.
func requeuePaused(tx *store.Tx, turn store.Turn, unsent string, notes []string) {
	for _, c := range store.ClaimsIn(tx).Held(turn.Conversation) {
		r := requestOf(c)
		unread := c.State != store.Taken && prompt.Quotes(unsent, c.ID)
		r.Resumed = r.Resumed || turn.Phase != store.Opened && !unread
		r.Pauses, r.Notes, notes = r.Pauses+1, notes, nil
		requeue(tx, withRequest(c, turn.Conversation, r))
	}
}

// dismissRequest makes sure that a message never runs, unless it waits or runs already.
func dismissRequest(tx *store.Tx, id runtime.ConversationID, r message.Request) {
	if c := store.ClaimsIn(tx).Get(r.ID); !c.State.Open() && c.State != store.Settled {
		move(tx, withRequest(c, id, r), store.Settled)
	}
}

// dismissControl is [dismissRequest] for a message that is meant for this program, which /retry therefore skips.
func dismissControl(tx *store.Tx, id runtime.ConversationID, r message.Request, role store.Role) {
	if store.ClaimsIn(tx).State(r.ID) == store.Unclaimed {
		move(tx, withRequest(store.Claim{Role: role}, id, r), store.Settled)
	}
	dismissRequest(tx, id, r)
}

// markCancelTold records that the author of a cancelled request has been told. It stays cancelled, so the
// harness can still ask for it.
func markCancelTold(tx *store.Tx, c store.Claim) {
	c.QueuedAt = 0
	store.ClaimsIn(tx).Put(c)
}

// takeRequests gives a new turn the oldest waiting request and the others of its thread, as far as they fit.
func takeRequests(tx *store.Tx, turn store.Turn) []message.Request {
	claims, room := store.ClaimsIn(tx).Next(turn.Conversation, maxBatch), maxBatchBytes
	claims, forCopies := sameWork(claims)
	for i, c := range claims {
		room -= len(c.Body)
		if room < 0 && i > 0 && !forCopies {
			return message.Requests(claims[:i])
		}
		c.Turn = turn.Key
		move(tx, c, store.Taken)
	}
	return message.Requests(claims)
}

// holdAnswer puts the requests that an answer covers back in the queue, with that answer: see copies.go.
func holdAnswer(tx *store.Tx, id runtime.ConversationID, covered []message.Request, held *message.HeldAnswer) {
	for _, c := range store.ClaimsIn(tx).Held(id) {
		r := requestOf(c)
		if slices.ContainsFunc(covered, func(other message.Request) bool { return other.ID == r.ID }) {
			r.Held = held
			requeue(tx, withRequest(c, id, r))
		}
	}
}

// takenRequests returns the requests that the open turn was opened for.
func takenRequests(tx *store.Tx, id runtime.ConversationID) []message.Request {
	return message.Requests(slices.DeleteFunc(store.ClaimsIn(tx).Held(id), func(c store.Claim) bool { return c.State != store.Taken }))
}

// releaseRequests moves each claim that the open turn holds to the state that next gives for it.
// For [store.Taken] it leaves the claim as it is.
func releaseRequests(tx *store.Tx, id runtime.ConversationID, next func(nostr.ID) store.ClaimState) {
	for _, c := range store.ClaimsIn(tx).Held(id) {
		switch to := next(c.ID); to {
		case store.Taken:
		case store.Queued:
			requeue(tx, c)
		default:
			move(tx, c, to)
		}
	}
}

// allTo is the argument of [releaseRequests] that treats every claim alike.
func allTo(state store.ClaimState) func(nostr.ID) store.ClaimState {
	return func(nostr.ID) store.ClaimState { return state }
}

// postponeRequests makes the open turn's requests wait for the backend until retryAt. A request's wait
// counts from its arrival or from the start of the outage, whichever is later.
func postponeRequests(tx *store.Tx, id runtime.ConversationID, outageBegan, retryAt time.Time, to store.ClaimState) {
	for _, c := range store.ClaimsIn(tx).Held(id) {
		if c.RetryAt == 0 {
			c.QueuedAt = max(c.QueuedAt, store.MillisOf(outageBegan))
		}
		c.RetryAt = store.MillisOf(retryAt)
		if to == store.Queued {
			requeue(tx, c)
		} else if c.State == store.Taken {
			move(tx, c, store.Taken)
		}
	}
}

// endWait records that the backend has taken the open turn's requests.
func endWait(tx *store.Tx, id runtime.ConversationID) {
	for _, c := range store.ClaimsIn(tx).Held(id) {
		if c.RetryAt != 0 && c.State == store.Taken {
			c.RetryAt = 0
			move(tx, c, store.Taken)
		}
	}
}

// withdrawRequests ends the chosen open requests of a conversation. It reports whether there were
// any, and whether the open turn held one and so has to stop. That turn's other requests are not
// lost with it: they wait for the next turn, which is told what was interrupted and what was stopped.
func withdrawRequests(tx *store.Tx, id runtime.ConversationID, why store.StopReason, chosen func(message.Request) bool) (found, held bool) {
	end := store.Settled
	if why == store.StopCancel {
		end = store.Cancelled
	}
	var stopped []message.Request
	var others []store.Claim
	for _, c := range store.ClaimsIn(tx).Open(id) {
		r := requestOf(c)
		switch {
		case chosen(r):
			found = true
			move(tx, c, end)
			if c.State.Held() {
				stopped = append(stopped, r)
			}
		case c.State.Held(), why == store.StopCancel && r.Joined:
			others = append(others, c)
		}
	}
	if len(stopped) == 0 {
		return found, false
	}
	turn, _ := store.TurnsIn(tx).Get(id)
	for _, c := range others {
		r := requestOf(c)
		if why == store.StopCancel && (c.State != store.Taken || r.Joined) {
			c.Turn = turn.Key
			move(tx, c, end) // the harness steered it into the prompt that it now cancels
			continue
		}
		r.Resumed, r.Stopped = r.Resumed || turn.Phase != store.Opened, append(r.Stopped, prompt.Excerpts(stopped)...)
		requeue(tx, withRequest(c, id, r))
	}
	return true, true
}

// beginSteering claims a request for the open turn, before it is offered to the run. It returns the
// state that the claim had, and claims nothing unless that is [store.Unclaimed].
func beginSteering(tx *store.Tx, turn store.Turn, r message.Request) store.ClaimState {
	c := store.ClaimsIn(tx).Get(r.ID)
	if c.State == store.Unclaimed {
		c.Turn = turn.Key
		move(tx, withRequest(c, turn.Conversation, r), store.Steering)
	}
	return c.State
}

// endSteering records whether the run took a request. It reports false, and changes nothing, if the
// turn was stopped meanwhile and so has dealt with the claim.
func endSteering(tx *store.Tx, request nostr.ID, taken bool) bool {
	c := store.ClaimsIn(tx).Get(request)
	switch {
	case c.State != store.Steering:
		return false
	case taken:
		move(tx, c, store.Steered)
	default:
		move(tx, c, store.Unclaimed)
	}
	return true
}
