package buzz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// flushPatience is how long a turn waits for the relay before it leaves its answer to [Teammate.Run].
	flushPatience = 5 * time.Second
	// The pause after a failed attempt doubles between these. It is kept in the store, so that ten
	// copies do not make ten times the attempts.
	firstRetry, slowestRetry = 200 * time.Millisecond, 30 * time.Second
)

// letter is a signed event in the outbox.
type letter struct {
	Event nostr.Event `json:"event"`
	Place Place       `json:"place"`
	Part  int         `json:"part,omitempty"` // its index in a split message
	// Upkeep is an edit or deletion of one of our signs. It has a lane of its own, so that it never
	// holds up an answer, and is dropped if the relay refuses it.
	Upkeep bool `json:"upkeep,omitempty"`
	// Spare upkeep is sent only when the rate budget has room.
	Spare bool `json:"spare,omitempty"`
	// AwaitsTargetUntil holds upkeep back while the sign that it is for may still be on its way.
	AwaitsTargetUntil nostr.Timestamp `json:"awaits_target_until,omitempty"`
	// Witness, if set, finds earlier answers. If each of its messages has one, this and the other Parts are dropped.
	Witness []nostr.Filter `json:"witness,omitempty"`
	Parts   int            `json:"parts,omitempty"`
	// Overtaken says that an earlier letter was given a later date, so this one needs a new one too.
	Overtaken bool `json:"overtaken,omitempty"`
}

func upkeepLane(id runtime.ConversationID) runtime.ConversationID { return "upkeep:" + id }

// post queues letters in order, and returns their numbers.
func (t *Teammate) post(tx *store.Tx, id runtime.ConversationID, letters ...letter) []int64 {
	numbers := make([]int64, len(letters))
	for i, l := range letters {
		lane := id
		if l.Upkeep {
			lane = upkeepLane(id)
		}
		numbers[i] = tx.AddLetter(lane, string(l.Event.ID), pack(l))
	}
	return numbers
}

// flush sends a conversation's letters, and tells emit, if not nil, about any that stay behind.
func (t *Teammate) flush(ctx context.Context, id runtime.ConversationID, emit func(runtime.Event)) {
	if err := t.deliver(ctx, id, flushPatience); err != nil && emit != nil && ctx.Err() == nil {
		emit(runtime.Notice(t.mask(fmt.Sprintf("A reply is not on the relay: %v. It is kept; `buzz-hermes-acp status` shows it.", err))))
	}
	_ = t.deliver(ctx, upkeepLane(id), 0) // what is left is retried by Run
}

// deliver sends one lane's letters in order, retrying for as long as patience allows. It returns
// the problem of a letter that was refused or still waits. Copies need no lock to do this at the
// same time: a signed event may be sent twice, and only one of them can sign it anew.
func (t *Teammate) deliver(ctx context.Context, lane runtime.ConversationID, patience time.Duration) error {
	if t.opts.Mute {
		return nil
	}
	release, err := t.enterLane(ctx, lane)
	if err != nil {
		return err
	}
	defer release()
	var refusal error
	for deadline := time.Now().Add(patience); ; {
		var row store.Letter
		var found bool
		if err := t.rt.Store().Read(func(tx *store.Tx) { row, found = tx.NextLetter(lane) }); err != nil || !found {
			return errors.Join(refusal, err)
		}
		if due := row.RetryAt.Time(); time.Now().Before(due) && (due.After(deadline) || !wait.For(ctx, time.Until(due))) {
			return errors.New(row.Problem)
		}
		problem, err := t.attempt(ctx, row)
		if err != nil {
			return err
		}
		if isFinal(problem) {
			refusal = problem
		}
	}
}

// enterLane keeps this process from sending one letter twice at once.
func (t *Teammate) enterLane(ctx context.Context, lane runtime.ConversationID) (release func(), err error) {
	for {
		t.mu.Lock()
		busy := t.sending[lane]
		if busy == nil {
			done := make(chan struct{})
			t.sending[lane] = done
			t.mu.Unlock()
			return func() {
				t.mu.Lock()
				defer t.mu.Unlock()
				delete(t.sending, lane)
				close(done)
			}, nil
		}
		t.mu.Unlock()
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// attempt sends a letter once and records the outcome. It returns why the letter did not go out,
// if it did not, and apart from that any error that ends all sending.
func (t *Teammate) attempt(ctx context.Context, row store.Letter) (problem, err error) {
	l, was := unpack[letter](row.Body), row.EventID
	dated := l.Event.CreatedAt
	finished, problem := t.send(ctx, &l)
	if problem != nil && ctx.Err() != nil {
		return problem, context.Cause(ctx)
	}
	if problem != nil && l.Upkeep && isFinal(problem) {
		t.log.Debug("dropped an edit or deletion", "err", problem)
		finished, problem = 1, nil
	}
	if problem == nil {
		return nil, t.rt.Store().Write(func(tx *store.Tx) {
			// The answer that another copy has signed anew and sent is no reason to drop its other parts.
			if now, _ := tx.Letter(row.Seq); now.EventID != was {
				finished = 1
			}
			for i := range finished {
				tx.DeleteLetter(row.Seq + int64(i))
			}
		})
	}
	pause := min(firstRetry<<min(row.Attempts, 10), slowestRetry)
	if refusal, ok := errors.AsType[*relay.Refusal](problem); ok {
		pause = max(pause, refusal.RetryAfter)
	}
	row.EventID, row.Body, row.Attempts = string(l.Event.ID), pack(l), row.Attempts+1
	row.Refused, row.Problem = isFinal(problem), t.mask(problem.Error())
	row.RetryAt = store.Millis(time.Now().Add(pause).UnixMilli())
	redated := l.Event.CreatedAt > dated+1 // a date that was just given and is refused gets the usual pause
	if redated || errors.Is(problem, errMoved) || errors.Is(problem, errOvertaken) {
		row.RetryAt = 0
	}
	if row.Refused {
		t.log.Error("the relay refused a message; it is kept, and `buzz-hermes-acp status` shows it", "channel", l.Place.Channel, "reason", problem)
	} else if !l.Upkeep && row.Attempts&(row.Attempts-1) == 0 {
		t.log.Warn("a message waits in the outbox", "channel", l.Place.Channel, "attempts", row.Attempts, "reason", problem)
	}
	return problem, t.rt.Store().Write(func(tx *store.Tx) {
		if tx.UpdateLetter(row, was) && redated {
			markOvertaken(tx, row, l.Event.CreatedAt)
		}
	})
}

// markOvertaken keeps a lane's order for clients, which sort by date. It need only mark the next
// letter, which marks its own successor in turn.
func markOvertaken(tx *store.Tx, row store.Letter, date nostr.Timestamp) {
	next, found := tx.LetterAfter(row.Conversation, row.Seq)
	if l := unpack[letter](next.Body); found && l.Event.CreatedAt < date {
		l.Overtaken = true
		next.Body = pack(l)
		tx.UpdateLetter(next, next.EventID)
	}
}

var (
	errMoved     = errors.New("its parent is gone, so it goes to the channel's top level")
	errNoTarget  = errors.New("the message that it changes has not reached the relay")
	errOvertaken = &relay.Refusal{Cause: relay.Stale, Reason: "it is dated before the message that it follows"}
)

// send returns how many letters, from this one on, are done with. If the relay will never take
// the event as it is, send signs another in its place, to be stored before it is sent.
func (t *Teammate) send(ctx context.Context, l *letter) (finished int, problem error) {
	if l.Witness != nil {
		events, err := t.query(ctx, l.Witness...)
		if err != nil && !isFinal(err) {
			return 0, err
		}
		others := slices.DeleteFunc(events, func(e nostr.Event) bool { return e.ID == l.Event.ID })
		answered := t.answeredBy(others)
		if !slices.ContainsFunc(l.Event.Tags.Named(triggerTag), func(tag nostr.Tag) bool { return !answered[nostr.ID(tag.At(1))] }) {
			return l.Parts, nil
		}
		l.Witness = nil
	}
	if nostr.Now() < l.AwaitsTargetUntil {
		if target, err := t.fetch(ctx, l.Place.Channel, nostr.ID(l.Event.Tags.Value("e"))); target == nil {
			return 0, cmp.Or(err, errNoTarget)
		}
		l.AwaitsTargetUntil = 0
	}
	publish := t.opts.Relay.Publish
	if l.Spare {
		publish = t.opts.Relay.Courtesy
	}
	if problem = errOvertaken; !l.Overtaken {
		problem = publish(ctx, l.Event)
	}
	refusal, _ := errors.AsType[*relay.Refusal](problem)
	orphan := refusal != nil && refusal.Cause == relay.NoParent && l.Event.Thread().Root != ""
	if !orphan && (refusal == nil || refusal.Cause != relay.Stale) {
		return 1, problem
	}
	// The relay checks these before it checks for duplicates, so an earlier attempt may have landed.
	if landed, err := t.query(ctx, nostr.Filter{IDs: []nostr.ID{l.Event.ID}}); err != nil || len(landed) > 0 {
		return 1, err
	}
	e := l.Event
	if orphan {
		l.Place.Thread, problem = nostr.Thread{}, errMoved
		e.Tags = slices.DeleteFunc(slices.Clone(e.Tags), func(tag nostr.Tag) bool { return tag.At(0) == "e" })
		if e.Kind == nostr.KindForumComment {
			e.Kind = nostr.KindForumPost
		}
	} else {
		e.CreatedAt, l.Overtaken = nostr.Now()+partLead(l.Part), false
	}
	l.Event = t.sign(e)
	return 0, problem
}

// isFinal reports whether sending the same event again cannot help.
func isFinal(problem error) bool {
	return relay.RefusedFor(problem, relay.Permanent, relay.NotMember, relay.NoParent)
}
