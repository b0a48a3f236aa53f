package status

import (
	"context"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// adoptAfter is when a turn looks for a status message to go on with. A quicker turn costs nothing.
	adoptAfter = time.Second
	// showAfter has the message on the relay when its turn is 3 s old.
	showAfter = 2900 * time.Millisecond
	// planLead is the time that the backend gets to find the plan before the first message.
	planLead = 500 * time.Millisecond
	// editPause is the least time between two edits. It is over a second, since clients order edits by their dates.
	editPause = 1200 * time.Millisecond
	// gatherPause lets the events that come together make one edit.
	gatherPause = 200 * time.Millisecond
	// When only the clock has changed, the pause between edits is a quarter of the turn's age, within these.
	quickestClock, slowestClock = 30 * time.Second, 5 * time.Minute
	// failurePause is how long a status message rests after the relay or the store has failed.
	failurePause = 5 * time.Second
)

// Progress describes a running turn.
type Progress struct {
	Conversation store.ConversationID
	// Requests are those that the turn answers, oldest first; at least one.
	Requests []message.Request
	Started  time.Time
	Activity *Activity
}

// SavedProgress is what a status message keeps for the next turn or process that goes on with it.
type SavedProgress struct {
	// Requests keep the message up for as long as one of them is open.
	Requests []nostr.ID   `json:"requests"`
	Started  store.Millis `json:"started"`
	Plan     string       `json:"plan,omitempty"` // as it is shown
}

// progressPost keeps one turn's status message up to date.
type progressPost struct {
	Progress
	poster *Poster
	place  message.Place
	ids    []nostr.ID // of the requests

	post    Post      // the message as it was last stored; zero before that
	shown   snapshot  // what the relay was last given
	shownAt time.Time // and when; zero if this turn has given it nothing
}

// ShowProgress keeps a turn's status message up to date until ctx ends. If an earlier turn or process
// left one for the same requests, it goes on with that. [Poster.ClearFinished] removes it.
func (s *Poster) ShowProgress(ctx context.Context, p Progress) {
	m := &progressPost{Progress: p, poster: s, place: p.Requests[len(p.Requests)-1].Place}
	for _, r := range p.Requests {
		m.ids = append(m.ids, r.ID)
	}
	if !m.awaitDue(ctx) {
		return
	}
	defer m.retractIfOrphaned()
	for m.awaitChange(ctx) && m.awaitQuota(ctx) {
		next := time.Now().Add(editPause)
		err := m.update(ctx)
		if err != nil && ctx.Err() == nil {
			s.opts.Log.Debug("cannot update a status message", "err", err)
			next = time.Now().Add(s.pauseAfter(err))
		}
		if relay.IsFinal(err) || !wait.For(ctx, time.Until(next)) {
			return
		}
	}
}

// awaitDue waits until the turn should have a status message, and reports false if ctx ends first.
func (m *progressPost) awaitDue(ctx context.Context) bool {
	if !wait.For(ctx, adoptAfter) {
		return false
	}
	_ = m.poster.opts.Store.Write(m.adopt) // if this fails, the first update finds the message
	due := m.Started.Add(showAfter)
	if !wait.For(ctx, time.Until(due)-planLead) {
		return false
	}
	m.Activity.wantPlans()
	return wait.For(ctx, time.Until(due))
}

// adopt takes over the conversation's status message if that is about one of the turn's requests, and
// otherwise removes it.
func (m *progressPost) adopt(tx *store.Tx) {
	row, found := progressRow(tx, m.Conversation)
	if !found {
		return
	}
	p := message.Decode[Post](row.Body)
	if !slices.ContainsFunc(p.Saved.Requests, func(id nostr.ID) bool { return slices.Contains(m.ids, id) }) {
		m.poster.retract(tx, row, "")
		return
	}
	m.Started, p.Saved.Requests = p.Saved.Started.Time(), m.ids
	m.Activity.inheritPlan(p.Saved.Plan)
	m.post, row.Body = p, message.Encode(p)
	store.StatusPostsIn(tx).Put(row)
}

func progressRow(tx *store.Tx, id store.ConversationID) (store.StatusPost, bool) {
	for _, row := range store.StatusPostsIn(tx).OfConversation(id) {
		if row.Purpose == store.ProgressPost {
			return row, true
		}
	}
	return store.StatusPost{}, false
}

// clockDue returns when the time that the message shows is to be renewed.
func (m *progressPost) clockDue() time.Time {
	return m.shownAt.Add(min(max(m.shownAt.Sub(m.Started)/4, quickestClock), slowestClock))
}

// awaitChange waits until the message is out of date, and reports false if ctx ends first.
func (m *progressPost) awaitChange(ctx context.Context) bool {
	for ctx.Err() == nil && time.Now().Before(m.clockDue()) && m.Activity.snapshot() == m.shown {
		select {
		case <-m.Activity.changed:
			wait.For(ctx, gatherPause)
		case <-time.After(time.Until(m.clockDue())):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// awaitQuota waits until it has taken the allowance for the next call, and reports false if ctx ends first.
func (m *progressPost) awaitQuota(ctx context.Context) bool {
	for {
		pause := editPause
		err := m.poster.opts.Store.Write(func(tx *store.Tx) {
			if !m.isWanted(tx) {
				return
			}
			call := firstPost
			if row, _ := progressRow(tx, m.Conversation); row.Confirmed {
				call = editOf(m.shownAt)
			}
			pause = m.poster.takeQuota(tx, call)
		})
		if err != nil {
			pause = failurePause
		}
		if pause == 0 || !wait.For(ctx, pause) {
			return ctx.Err() == nil
		}
	}
}

// isWanted is false once the turn's requests have been stopped, while the thread is told that they wait,
// and until an earlier status message is gone.
func (m *progressPost) isWanted(tx *store.Tx) bool {
	return anyOpen(tx, m.ids) && !showsWaiting(tx, m.Conversation, m.place.Thread.Root) && !outbox.IsDeletingProgress(tx, m.Conversation)
}

// update makes one attempt to post or edit the message.
func (m *progressPost) update(ctx context.Context) error {
	now, opts := m.Activity.snapshot(), m.poster.opts
	var event nostr.Event
	var repeated bool
	err := opts.Store.Write(func(tx *store.Tx) { event, repeated = m.prepare(tx, now) })
	if err != nil || event.ID == "" {
		return err
	}
	err = opts.Relay.PublishBestEffort(ctx, event)
	switch {
	case event.Kind == nostr.KindEdit:
	case repeated && relay.RefusedFor(err, relay.Stale): // the next update posts a new one
		return opts.Store.Write(func(tx *store.Tx) { m.poster.clearProgress(tx, m.Conversation, m.place) })
	case repeated && err != nil: // an earlier attempt may have arrived, whatever became of this one
	case relay.WasHeldBack(err): // so no quota is spent on looking for it
		m.poster.recordResult(m.Conversation, event.ID, relay.ErrNoBudget)
	default:
		m.poster.recordResult(m.Conversation, event.ID, err)
	}
	if err == nil && !repeated {
		m.shown, m.shownAt = now, time.Now()
	}
	return err
}

// prepare stores what a later process must know, and returns the event to send, if there is one.
// Repeated says that this is the message itself, which has been sent before with no result.
func (m *progressPost) prepare(tx *store.Tx, now snapshot) (event nostr.Event, repeated bool) {
	m.adopt(tx)
	if !m.isWanted(tx) {
		return nostr.Event{}, false
	}
	id, signer, text := m.Conversation, m.poster.opts.Signer, now.text(time.Since(m.Started))
	row, exists := progressRow(tx, id)
	switch {
	case !exists:
		event = signer.Sign(m.place.Event(text, message.ProgressTags(m.Requests[len(m.Requests)-1])...))
		m.post = Post{Event: event, Place: m.place, Saved: SavedProgress{Requests: m.ids, Started: store.MillisOf(m.Started)}}
	case !row.Confirmed:
		event, repeated = m.post.Event, true
	default:
		edit := message.ProgressEdit(&m.post.Event, text)
		edit.CreatedAt = max(edit.CreatedAt, m.post.EditedAt+1) // clients show the edit with the latest date
		event = signer.Sign(edit)
	}
	m.post.EditedAt, m.post.Saved.Plan = max(nostr.Now(), event.CreatedAt), now.plan
	save(tx, id, store.ProgressPost, m.post)
	if row.Confirmed {
		store.StatusPostsIn(tx).Confirm(row.Event)
	}
	return event, repeated
}

func anyOpen(tx *store.Tx, requests []nostr.ID) bool {
	return slices.ContainsFunc(requests, func(id nostr.ID) bool { return store.ClaimsIn(tx).State(id).Open() })
}

// retractIfOrphaned removes the message if the state was replaced during the turn, so that nothing else knows of it.
func (m *progressPost) retractIfOrphaned() {
	if m.post.Event.ID == "" {
		return
	}
	_ = m.poster.opts.Store.Write(func(tx *store.Tx) { // the end of the turn reports a store that fails
		if _, found := progressRow(tx, m.Conversation); !found && store.ClaimsIn(tx).State(m.ids[0]) == store.Unclaimed {
			m.poster.retract(tx, store.StatusPost{Conversation: m.Conversation, Body: message.Encode(m.post)}, "")
		}
	})
}

// clearProgress removes a thread's status message, if it has one.
func (s *Poster) clearProgress(tx *store.Tx, id store.ConversationID, p message.Place) {
	if row, found := progressRow(tx, id); found && row.Thread == p.Thread.Root {
		s.retract(tx, row, "")
	}
}
