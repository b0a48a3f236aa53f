package outbox

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/store"
)

// The pause after a failed attempt doubles between these. It is kept in the store, so that ten
// processes do not make ten times the attempts.
const firstRetry, slowestRetry = 200 * time.Millisecond, 30 * time.Second

// slowestBudgetRetry bounds the pause of an item that only waits for room in the quota, which costs no call.
const slowestBudgetRetry = 3 * time.Second

// yieldTime is how long the deletion of a status message leaves the whole quota to the answers of turns
// that end with its own.
const yieldTime = 5 * time.Second

// guestHeadroom is the [relay.Client.Headroom] below which all that is posted for guests waits, and leaves
// the quota to members. Typing and status edits stop earlier, at a half.
const guestHeadroom = 0.4

// proxyAttempts take about five minutes.
const proxyAttempts = 16

var (
	errMoved      = errors.New("its parent is gone, so it goes one level up")
	errNoTarget   = errors.New("the message that it changes has not reached the relay")
	errOutOfOrder = &relay.Refusal{Cause: relay.Stale, Reason: "it is dated before the message that it follows"}
)

// attempt is the result of one try to get an item further.
type attempt struct {
	next       store.ItemState
	delivered  bool  // the relay has the event
	laterParts int   // how many of the following items are dropped with it
	problem    error // why it got no further
	retryAt    store.Millis
	// replacement holds another event, for one that the relay will never take as it is. It is stored before it is sent.
	replacement *body
}

// sendOne makes one attempt on an item and records the result. Its error ends all sending.
func (o *Outbox) sendOne(ctx context.Context, item store.OutboxItem) error {
	b := message.Decode[body](item.Body)
	var r attempt
	switch {
	case b.Place.Guest && o.opts.Relay.Headroom() < guestHeadroom:
		r = later(item, relay.ErrNoBudget)
	case item.State == store.NeedsDedup:
		r = o.dedup(ctx, item, b)
	case item.State == store.NeedsTarget:
		r = o.findTarget(ctx, item, b)
	default:
		r = o.publish(ctx, item, b)
	}
	if r.problem != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		r.problem = errors.New(o.opts.Signer.Mask(r.problem.Error()))
		o.logProblem(item, b, r)
	}
	return o.opts.Store.Write(func(tx *store.Tx) { record(tx, item, r) })
}

// later leaves an item as it is until its next attempt.
func later(item store.OutboxItem, problem error) attempt {
	pause := max(min(firstRetry<<min(item.Attempts, 10), slowestRetry), retry.After(problem))
	if errors.Is(problem, relay.ErrNoBudget) {
		pause = min(pause, slowestBudgetRetry)
	}
	return attempt{next: item.State, problem: problem, retryAt: store.MillisOf(time.Now().Add(pause))}
}

// dedup drops an answer if each message that it answers has one on the relay.
func (o *Outbox) dedup(ctx context.Context, item store.OutboxItem, b body) attempt {
	events, err := o.opts.Relay.Query(ctx, b.DedupFilters...)
	if err != nil && !relay.IsFinal(err) {
		return later(item, err)
	}
	// This very event is there if another process has just sent it, and then its other parts must follow.
	others := slices.DeleteFunc(events, func(e nostr.Event) bool { return e.ID == b.Event.ID })
	answered := message.AnsweredBy(b.Event.PubKey, others)
	if slices.ContainsFunc(message.Triggers(&b.Event), func(id nostr.ID) bool { return !answered[id] }) {
		return attempt{next: store.Ready}
	}
	return attempt{next: removed, laterParts: b.Parts - 1}
}

func (o *Outbox) findTarget(ctx context.Context, item store.OutboxItem, b body) attempt {
	if nostr.Now() < b.TargetDeadline {
		target, err := o.opts.Relay.Event(ctx, b.Place.Channel, item.Target)
		if target == nil && !relay.IsFinal(err) {
			return later(item, cmp.Or(err, errNoTarget))
		}
	}
	return attempt{next: store.Ready}
}

func (o *Outbox) publish(ctx context.Context, item store.OutboxItem, b body) attempt {
	var err error
	switch {
	case b.Event.CreatedAt < item.MinDate:
		err = errOutOfOrder
	case b.Yields && time.Since(item.CreatedAt.Time()) < yieldTime && o.opts.Relay.Headroom() < relay.IdleHeadroom:
		err = relay.ErrNoBudget
	case item.Kind == store.BestEffort:
		err = o.opts.Relay.PublishBestEffort(ctx, b.Event)
	default:
		err = o.opts.Relay.Publish(ctx, b.Event)
	}
	switch {
	case err == nil:
		return attempt{next: removed, delivered: true}
	case relay.RefusedFor(err, relay.Stale), relay.RefusedFor(err, relay.NoParent) && b.Event.Thread().Root != "":
		return o.replace(ctx, item, b, err)
	case o.isSingledOut(ctx, item, b, err):
		return giveUp(item, err)
	default:
		return failed(item, err)
	}
}

// isSingledOut reports whether a proxy keeps rejecting this event, as for its size or content, while
// it lets other calls through. Waiting would then silence the whole conversation.
func (o *Outbox) isSingledOut(ctx context.Context, item store.OutboxItem, b body, problem error) bool {
	refusal, _ := errors.AsType[*relay.Refusal](problem)
	if refusal == nil || !refusal.ByProxy || item.Attempts < proxyAttempts || item.Problem != problem.Error() {
		return false
	}
	found, err := o.opts.Relay.Query(ctx, nostr.Filter{IDs: []nostr.ID{b.Event.ID}})
	// The proxy may have recovered only now, so the event gets one more chance.
	return err == nil && len(found) == 0 && o.opts.Relay.Publish(ctx, b.Event) != nil
}

// failed decides between another attempt and giving up.
func failed(item store.OutboxItem, problem error) attempt {
	if relay.IsFinal(problem) {
		return giveUp(item, problem)
	}
	return later(item, problem)
}

func giveUp(item store.OutboxItem, problem error) attempt {
	if item.Kind == store.Message {
		return attempt{next: store.Refused, problem: problem}
	}
	return attempt{next: removed, problem: problem}
}

// replace signs another event for one that was refused for its date or its parent. The relay checks
// those before it checks for duplicates, so an earlier attempt may have arrived all the same.
func (o *Outbox) replace(ctx context.Context, item store.OutboxItem, b body, refusal error) attempt {
	questions := message.Triggers(&b.Event)
	found, err := o.opts.Relay.Query(ctx, nostr.Filter{IDs: append(questions, b.Event.ID)})
	switch {
	case err != nil:
		return failed(item, err)
	case slices.ContainsFunc(found, func(e nostr.Event) bool { return e.ID == b.Event.ID }):
		return attempt{next: removed, delivered: true}
	case len(found) == 0 && len(questions) > 0 && relay.RefusedFor(refusal, relay.NoParent):
		return attempt{next: removed, laterParts: b.Parts - 1} // all that it answers has been deleted
	}
	e, r := b.Event, attempt{next: store.Ready, problem: refusal}
	if relay.RefusedFor(refusal, relay.NoParent) {
		b.Place.Thread, r.problem = oneLevelUp(e.Thread()), errMoved
		e.Tags = slices.DeleteFunc(slices.Clone(e.Tags), func(tag nostr.Tag) bool { return tag.At(0) == "e" })
		e.Tags = append(e.Tags, b.Place.Thread.Tags()...)
		if e.Kind == nostr.KindForumComment && b.Place.Thread.Root == "" {
			e.Kind = nostr.KindForumPost
		}
	} else {
		e.CreatedAt = max(nostr.Now()+message.PartLead(b.Part), item.MinDate)
		if e.CreatedAt <= b.Event.CreatedAt+1 && !errors.Is(refusal, errOutOfOrder) {
			r = later(item, refusal) // a fresh date was refused, so a clock is wrong
		}
	}
	b.Event = o.opts.Signer.Sign(e)
	r.replacement = &b
	return r
}

// oneLevelUp returns the thread around a subthread, and the top level around a thread.
func oneLevelUp(at nostr.Thread) nostr.Thread {
	if at.Parent == at.Root {
		return nostr.Thread{}
	}
	return nostr.Thread{Root: at.Root, Parent: at.Root}
}

func (o *Outbox) logProblem(item store.OutboxItem, b body, r attempt) {
	attempts := item.Attempts + 1
	switch {
	case r.next == store.Refused:
		o.opts.Log.Error("the relay refused a message; it is kept, and `buzz-hermes-acp status` shows it", "channel", b.Place.Channel, "reason", r.problem)
	case r.next == removed:
		o.opts.Log.Debug("dropped an edit or deletion", "err", r.problem)
	case errors.Is(r.problem, relay.ErrNoBudget):
	case item.Kind == store.Message && attempts&(attempts-1) == 0: // at each power of two
		o.opts.Log.Warn("a message waits in the outbox", "channel", b.Place.Channel, "attempts", attempts, "reason", r.problem)
	}
}
