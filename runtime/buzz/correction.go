package buzz

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/address"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
)

// A person's message to a thread in which a turn is open is a correction. It is steered into the run
// if that can be done (steer.go). Otherwise it is queued and the turn is paused, and the next turn
// takes it together with the paused turn's requests. All of that is in the store, so it makes no
// difference which process got the message, or which one is killed.

const (
	// newerMessageTimeout is the part of a cancel's time that may go on asking the relay for a newer message.
	newerMessageTimeout = 400 * time.Millisecond
	// mergeGrace is how long the harness has to send the prompt for which it cancelled one.
	mergeGrace = 2 * time.Second
	// newerMessageLimit is how many of a channel's latest messages are looked at.
	newerMessageLimit = 20
)

// corrector gives messages to the turns that are running.
type corrector struct {
	parts
	admission *Admission
	turns     *runner
}

// placeCorrection returns a request at the place of the open work that it should change, or else as it is and false.
// A reply under an open request that is answered at the channel's top level joins that request there,
// unless it waits behind another's turn.
func (co *corrector) placeCorrection(ctx context.Context, r message.Request) (message.Request, bool) {
	joined := r
	if !r.Place.DM && r.Place.Thread.Root != "" && co.scope.WholeChannel(r.Place) {
		_ = co.db.Read(func(tx *store.Tx) { // if the store fails, so does the write that follows
			root := store.ClaimsIn(tx).Get(r.Place.Thread.Root)
			isNext := root.State.Held() || root.State.Open() && len(store.ClaimsIn(tx).Held(root.Conversation)) == 0
			if isNext && root.Thread == "" && root.Conversation == co.scope.Conversation(r.Place) {
				joined.Place.Thread = nostr.Thread{}
			}
		})
	}
	if co.isCorrection(ctx, joined) {
		return joined, true
	}
	return r, false
}

// isCorrection reports whether a request should change the work that is open in its thread.
func (co *corrector) isCorrection(ctx context.Context, r message.Request) bool {
	var busy bool
	// If the store fails, so does the write that follows.
	_ = co.db.Read(func(tx *store.Tx) { busy = hasWorkToCorrect(tx, co.scope.Conversation(r.Place), r) })
	if !busy {
		return false
	}
	e := &r.Event
	co.dir.LoadProfiles(ctx, append(message.Tagged(e), e.PubKey, co.dir.Self())...)
	switch {
	case co.dir.ByAgent(e):
		return false
	case e.Kind == nostr.KindEdit:
		return true
	case len(co.prompts.Files.Attachments(e)) == 0 && runtime.IsCourtesy(co.dir.StripMentions(e)):
		return false
	}
	return !co.isForOthers(ctx, e)
}

// hasWorkToCorrect reports whether a request's thread has open work. People at a channel's top level talk
// about different things, so there only the work counts that the same person asked for.
func hasWorkToCorrect(tx *store.Tx, id runtime.ConversationID, r message.Request) bool {
	if !isTopLevel(r) || !r.Place.AtChannelTop() {
		return store.ClaimsIn(tx).HasOpenIn(id, r.Place.Thread.Root)
	}
	claims := store.ClaimsIn(tx).Held(id)
	if len(claims) == 0 {
		claims = store.ClaimsIn(tx).Open(id)
	}
	return slices.ContainsFunc(claims, func(c store.Claim) bool { return c.Thread == "" && requestOf(c).Event.PubKey == r.Event.PubKey })
}

// isForOthers reports whether a message that reached the agent is addressed to somebody else: it
// begins with other members' names, or names others and not the agent.
func (co *corrector) isForOthers(ctx context.Context, e *nostr.Event) bool {
	if co.dir.Offline() { // the agent's own key is not known, so the harness's choice stands
		return false
	}
	if named, err := co.admission.MentionsAgent(ctx, e); !named && err == nil {
		return address.IsForSomeone(e)
	}
	others := slices.DeleteFunc(message.Tagged(e), func(key nostr.PubKey) bool { return key == e.PubKey || key == co.dir.Self() })
	text := strings.TrimSpace(message.Text(e))
	addressees := strings.TrimSuffix(text, co.dir.StripMentions(e))
	return len(others) > 0 && markdown.StartsWithMention(text) && !co.admission.NamesAgent(addressees, others)
}

// enqueueOrCorrect is [parts.queue] for messages that may be corrections.
func (co *corrector) enqueueOrCorrect(ctx context.Context, requests ...message.Request) (revived []message.Request, err error) {
	if len(requests) == 0 {
		return nil, nil
	}
	var corrections []message.Request
	requests = slices.Clone(requests)
	for i, r := range requests {
		if r.Resumed {
			continue
		}
		if r, corrects := co.placeCorrection(ctx, r); corrects {
			requests[i], corrections = r, append(corrections, r)
		}
	}
	err = co.db.Write(func(tx *store.Tx) {
		revived = co.queue(ctx, tx, requests...)
		for _, r := range corrections {
			co.pauseFor(tx, r)
		}
	})
	return revived, err
}

// correct gives a correction to the open turn of its thread. After a nil error it is ours to answer.
// After [runtime.ErrCannotSteer] nothing has been stored.
func (co *corrector) correct(ctx context.Context, r message.Request) error {
	r, corrects := co.placeCorrection(ctx, r)
	if !corrects {
		return runtime.ErrCannotSteer
	}
	if err := co.steer(ctx, r); !errors.Is(err, runtime.ErrCannotSteer) {
		return err
	}
	var pausable bool
	r.Joined = true
	err := co.db.Write(func(tx *store.Tx) {
		pausable = canPause(tx, co.scope.Conversation(r.Place), r.Place)
		if pausable {
			co.queue(ctx, tx, r)
			co.pauseFor(tx, r)
		}
	})
	if err == nil && !pausable {
		return runtime.ErrCannotSteer
	}
	return err
}

// pauseFor pauses the open turn of a correction's thread, if the correction waits for the next one.
func (co *corrector) pauseFor(tx *store.Tx, r message.Request) {
	id := co.scope.Conversation(r.Place)
	waits := slices.ContainsFunc(store.ClaimsIn(tx).Open(id), func(c store.Claim) bool {
		return c.State == store.Queued && requestOf(c).Event.ID == r.Event.ID
	})
	if waits && canPause(tx, id, r.Place) {
		co.rt.Pause(tx, id, store.PauseForMessage)
	}
}

// canPause reports whether a conversation's open turn answers at a place, and may be paused. One that
// only asks for copies of the files of a finished answer may not.
func canPause(tx *store.Tx, id runtime.ConversationID, place message.Place) bool {
	turn, open := store.TurnsIn(tx).Get(id)
	taken := takenRequests(tx, id)
	return open && turn.Stop == store.NoStop && len(taken) > 0 && !slices.ContainsFunc(taken, func(r message.Request) bool {
		return !r.Place.SameThread(place) || r.Pauses >= runtime.MaxPauses || r.Abandoned || r.Held != nil
	})
}

// awaitsCorrection reports whether a turn was asked to pause, and a request still waits in its thread.
func awaitsCorrection(tx *store.Tx, turn store.Turn, place message.Place) bool {
	return turn.IsPausing() && slices.ContainsFunc(store.ClaimsIn(tx).Open(turn.Conversation), func(c store.Claim) bool {
		return c.State == store.Queued && c.Thread == place.Thread.Root
	})
}

// deferCancel keeps a running tool from being killed by the harness's other way of passing a message
// on, which is to cancel the prompt and send it again with that message added. The cancel does not say
// so. If the relay has a message that would explain it, the turn goes on for [mergeGrace], and is
// stopped only if the harness has not asked for its requests again by then.
func (co *corrector) deferCancel(ctx context.Context, requests []message.Request) (deferred bool) {
	// The message may be a guest's, which must not interrupt a member's turn at any point.
	worthKeeping := len(requests) > 0 && co.admission.Rights.Enforced() || slices.ContainsFunc(co.conversations(requests), co.rt.MayBeInToolCall)
	if !worthKeeping || !co.hasNewerMessage(ctx, requests[len(requests)-1]) {
		return false
	}
	if err := co.db.Write(func(tx *store.Tx) { markAbandoned(tx, requests) }); err != nil {
		return false
	}
	time.AfterFunc(mergeGrace, func() {
		defer panics.Contain(ctx)
		_, err := co.rt.Stop(context.WithoutCancel(ctx), store.StopCancel, func(tx *store.Tx) ([]runtime.ConversationID, bool) {
			return co.withdraw(tx, co.conversations(requests), store.StopCancel, func(r message.Request) bool { return r.Abandoned })
		})
		if err != nil {
			co.log.Error("cannot cancel a prompt", "err", err)
		}
	})
	return true
}

// hasNewerMessage reports whether a request's channel has a later message for the agent that we have
// not been given, and none with which the owner tells the harness to cancel.
func (co *corrector) hasNewerMessage(ctx context.Context, r message.Request) (found bool) {
	if co.dir.Offline() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, newerMessageTimeout)
	defer cancel()
	events, _ := co.dir.Query(ctx, nostr.Filter{ // if the relay does not say, the cancel is taken at its word
		Kinds: append(nostr.MessageKinds(), nostr.KindEdit), Channels: []nostr.ChannelID{r.Place.Channel}, Since: r.Event.CreatedAt, Limit: newerMessageLimit,
	})
	self := co.dir.Self()
	events = slices.DeleteFunc(events, func(e nostr.Event) bool { return e.PubKey == self || !r.Place.DM && !e.Tags.Has("p", string(self)) })
	owner := co.admission.Rights.Owner // "" unless rights are enforced
	if slices.ContainsFunc(events, func(e nostr.Event) bool {
		return (owner == "" || e.PubKey == owner) && strings.HasPrefix(co.dir.StripMentions(&e), "!")
	}) {
		return false
	}
	_ = co.db.Read(func(tx *store.Tx) {
		found = slices.ContainsFunc(events, func(e nostr.Event) bool {
			return e.ID != r.Event.ID && store.ClaimsIn(tx).State(e.ID) == store.Unclaimed
		})
	})
	return found
}
