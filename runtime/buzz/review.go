package buzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// Rights change while work waits or runs: somebody joins or leaves the team, or the settings differ after
// a restart. So they are checked again before each turn and, with a team, every few seconds.

const (
	// reviewEvery and the age of the team's roster together stay under ten seconds.
	reviewEvery = 4 * time.Second

	rightsLost = "I have dropped this request, because somebody who asked for it may no longer ask me."
	noGuests   = "I have dropped this request, because I no longer answer guests."
)

// reviewer brings open work in line with its askers' present rights.
type reviewer struct{ *router }

// run reviews all work once and then, for as long as the team can change it, until ctx ends.
func (v reviewer) run(ctx context.Context) {
	if v.guests == nil && v.db.Exists() {
		v.dropGuests()
	}
	if !v.admission.Rights.Enforced() {
		return
	}
	var lock *store.Lock // one process asks the relay for all
	for ok := true; ok; ok = wait.For(ctx, reviewEvery) {
		if lock == nil && v.db.Exists() {
			lock, _ = v.db.TryLock("review") // the scheduler reports a store that fails
		}
		var err error
		if lock != nil {
			err = v.reviewAll(ctx)
		}
		if err != nil {
			v.log.Debug("cannot check the rights of open work", "err", err)
		} else if v.admission.Rights.Team == "" {
			break
		}
	}
	if lock != nil {
		lock.Release()
	}
}

func (v reviewer) reviewAll(ctx context.Context) error {
	var unfinished []store.Unfinished
	var followUps []followup.FollowUp
	if err := v.db.Read(func(tx *store.Tx) { unfinished, followUps = store.BacklogIn(tx).Conversations(), followup.All(tx) }); err != nil {
		return err
	}
	var problems []error // work that cannot be checked or stopped must not keep the rest running
	for _, u := range unfinished {
		problems = append(problems, v.reviewRequests(ctx, u.Conversation))
	}
	for _, f := range followUps {
		problems = append(problems, v.reviewFollowUp(ctx, f))
	}
	return errors.Join(problems...)
}

// reviewRequests gives each open request of a conversation to the tier that its askers now have. One that
// has begun cannot change backends, and is stopped if they have lost rights.
func (v reviewer) reviewRequests(ctx context.Context, id runtime.ConversationID) error {
	if !v.admission.Rights.Enforced() {
		return nil
	}
	var claims []store.Claim
	if err := v.db.Read(func(tx *store.Tx) { claims = store.ClaimsIn(tx).Open(id) }); err != nil {
		return err
	}
	var from *intake
	changed := map[nostr.ID]rights.Tier{} // by event, since an edit may replace the request meanwhile
	for _, r := range message.Requests(claims) {
		from = v.intakeAt(r.Place)
		if from == nil || r.Askers == nil {
			continue
		}
		tier, err := v.admission.Rights.Tier(ctx, rightsOf(r))
		if err != nil {
			return err
		} else if tier != from.tier() {
			changed[r.Event.ID] = tier
		}
	}
	if len(changed) == 0 {
		return nil
	}
	_, err := from.rt.Stop(ctx, store.StopCommand, func(tx *store.Tx) ([]runtime.ConversationID, bool) { return v.reassign(tx, from, id, changed) })
	return err
}

// reassign is the body of a [runtime.Withdrawal].
func (v reviewer) reassign(tx *store.Tx, from *intake, id runtime.ConversationID, changed map[nostr.ID]rights.Tier) ([]runtime.ConversationID, bool) {
	var dropped []nostr.ID
	for _, c := range store.ClaimsIn(tx).Open(id) {
		r := requestOf(c)
		tier, isChanged := changed[r.Event.ID]
		begun := c.State.Held() || r.Resumed || r.Held != nil
		if !isChanged || !begun && v.transfer(tx, from, r, tier) || tier == rights.Member { // a new member's work may end as a guest's
			continue
		}
		text := rightsLost
		if begun {
			text += " Some of the work may have been done."
		}
		dropped = append(dropped, r.ID)
		if !c.State.Held() { // a running turn is recorded as stopped
			from.rt.RecordRefusal(tx, id, from.parties([]message.Request{r}).Source())
		}
		from.sink.postFailure(tx, id, []message.Request{r}, text, failedWork{attempted: begun})
		v.log.Info("dropped the request of somebody who may no longer ask", "channel", r.Place.Channel, "author", r.Event.PubKey, "message", r.ID)
	}
	return from.withdraw(tx, []runtime.ConversationID{id}, store.StopCommand, func(r message.Request) bool { return slices.Contains(dropped, r.ID) })
}

// transfer moves a request that has not begun to another tier, and reports false if that cannot take it.
func (v reviewer) transfer(tx *store.Tx, from *intake, r message.Request, tier rights.Tier) bool {
	if tier == rights.None || r.Retry || r.Corrects != "" { // the last two refer to work in their own conversation
		return false
	}
	if tier == rights.Guest {
		if renewal, _ := v.guests.spendTurn(tx, r); !renewal.IsZero() {
			return false
		}
	}
	old := from.scope.Conversation(r.Place)
	r.Place.Guest, r.Superseded, r.Stopped, r.Newer = tier == rights.Guest, nil, nil, nil
	transferRequest(tx, from.scope.Conversation(r.Place), r, func() { from.sink.clearAcknowledgements(tx, old) })
	tx.OnCommit(v.intakeAt(r.Place).wake)
	return true
}

// reviewFollowUp suspends the work that somebody who is no longer a member has left behind. A job is only
// paused, since the team may rely on it.
func (v reviewer) reviewFollowUp(ctx context.Context, f followup.FollowUp) error {
	address := message.Decode[returnAddress](f.Origin.Address)
	if f.Origin.Askers == nil || v.admission.Rights.Audience == rights.Nobody {
		return nil
	}
	tier, err := v.admission.Rights.Tier(ctx, rights.Request{Askers: f.Origin.Askers, Channel: address.Place.Channel, DM: address.Place.DM})
	if err != nil || tier == rights.Member {
		return err
	}
	// A mistake in setting the channel up must not pause everybody's jobs.
	if unusable, err := v.admission.Rights.IsTeamUnusable(ctx); unusable || err != nil {
		return err
	}
	text := fmt.Sprintf("⚠️ I have stopped waiting for the %s, because somebody who asked for it may no longer ask me.", f.Name())
	if f.Kind == store.Job {
		text = fmt.Sprintf("⚠️ I have paused the %s, because somebody who asked for it may no longer ask me. A member can have me resume it.", f.Name())
	}
	return v.members.rt.FollowUps.Suspend(ctx, f, func(tx *store.Tx) {
		v.members.sink.postNotice(tx, f.Conversation, message.Notice("follow-up", address.Place, text))
	})
}

// dropGuests ends the work that guests were left with when the settings last allowed them.
func (v reviewer) dropGuests() {
	in := v.members
	var unfinished []store.Unfinished
	_ = v.db.Read(func(tx *store.Tx) { unfinished = store.BacklogIn(tx).Conversations() }) // the scheduler reports a store that fails
	for _, u := range slices.DeleteFunc(unfinished, func(u store.Unfinished) bool { return in.owns(u.Conversation) }) {
		id := u.Conversation
		lease, _ := in.rt.TryAcquire(id)
		if lease == nil {
			continue
		}
		_ = v.db.Write(func(tx *store.Tx) { // the next start tries again
			for _, r := range message.Requests(store.ClaimsIn(tx).Open(id)) {
				in.sink.postFailure(tx, id, []message.Request{r}, noGuests, failedWork{})
			}
			withdrawRequests(tx, id, store.StopCommand, func(message.Request) bool { return true })
			lease.Close(tx, false)
			in.sink.clearTurn(tx, id)
		})
		lease.Release()
	}
}
