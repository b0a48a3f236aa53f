package listen

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// clockSkew is how far the relay lets our clock be from its own.
	clockSkew nostr.Timestamp = 60
	// overlap is how far before the cursor we listen: the relay takes events dated 900 s back, and
	// a socket may be dead for a while before we notice.
	overlap nostr.Timestamp = 1200
	// maxCatchUp bounds the old messages that a start answers.
	maxCatchUp nostr.Timestamp = 24 * 60 * 60
	// cursorEvery is how often a channel's cursor moves. It never passes our clock, so no event
	// can make us skip others.
	cursorEvery = 2 * time.Minute
	// firstPage is how many stored events a subscription asks for: no more than any relay allows, and
	// few enough for a socket's backlog to hold them however long they are.
	firstPage = 100
	// considerFor is how long one message may hold up its channel while a look-up fails.
	considerFor = 2 * time.Minute
)

// follower hears one channel. Whatever goes wrong with it affects no other.
type follower struct {
	*Listener
	socket  *relay.Socket
	channel buzz.Channel
	asked   int // how often the relay has had no description of the channel
}

// heard is where the store keeps the channel's events that have been dealt with.
func (f *follower) heard() store.ConversationID { return store.ConversationID("heard/" + f.channel.ID) }

func (f *follower) run(ctx context.Context) {
	for pauses := newPauses(); ; {
		began := time.Now()
		err := f.subscription(ctx)
		if ctx.Err() != nil || f.socket.Err() != nil {
			return
		}
		if time.Since(began) > steady {
			pauses.Reset()
		}
		pause := pauses.NextBackOff()
		if refusal, ok := errors.AsType[*relay.Refusal](err); ok {
			pause = max(pause, refusal.RetryAfter)
		}
		f.opts.Log.Warn("cannot hear a channel", "channel", f.channel.ID, "err", err, "retry", pause.Round(100*time.Millisecond))
		if !wait.For(ctx, pause) {
			return
		}
	}
}

func (f *follower) subscription(ctx context.Context) error {
	id := string(f.channel.ID)
	var cursor, floor nostr.Timestamp
	if err := f.opts.Store.Read(func(tx *store.Tx) {
		cursor, floor = nostr.Timestamp(tx.Mark(cursorMark+id)), nostr.Timestamp(tx.Mark(floorMark+id))
	}); err != nil {
		return err
	}
	began := nostr.Now()
	filter := nostr.Filter{Kinds: heardKinds(), Channels: []nostr.ChannelID{f.channel.ID}, Since: max(min(cursor, began)-overlap, began-maxCatchUp)}
	if cursor < began-maxCatchUp {
		f.opts.Log.Warn("messages older than 24 hours are not answered", "channel", id, "from", cursor.Time(), "until", filter.Since.Time())
	}
	newest := filter
	newest.Limit = firstPage
	sub, err := f.socket.Subscribe(ctx, newest)
	if err != nil {
		return err
	}
	defer sub.Close()
	missed, err := f.stored(ctx, sub, filter)
	if err != nil {
		return err
	}
	for i := range missed {
		if err := f.hear(ctx, &missed[i], missed[i].CreatedAt < floor); err != nil {
			return err
		}
	}
	if err := f.advance(began); err != nil {
		return err
	}
	return f.live(ctx, sub, began)
}

// live hears new events, and moves the cursor on as far as the channel is known to be heard.
func (f *follower) live(ctx context.Context, sub *relay.Subscription, cursor nostr.Timestamp) error {
	for {
		reached := cursor
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(cursorEvery):
			reached = idleCursor(cursor, nostr.Now())
		case e, open := <-sub.Events():
			if !open {
				return sub.Err()
			}
			if err := f.hear(ctx, &e, false); err != nil {
				return err
			}
			if e.CreatedAt <= nostr.Now() && e.CreatedAt.Time().Sub(cursor.Time()) > cursorEvery {
				reached = e.CreatedAt
			}
		}
		if reached > cursor {
			cursor = reached
			if err := f.advance(cursor); err != nil {
				return err
			}
		}
	}
}

// idleCursor returns how far a channel is heard after cursorEvery of silence. A machine that slept
// meanwhile has heard nothing, although its socket still looks alive, so the step is bounded.
func idleCursor(cursor, now nostr.Timestamp) nostr.Timestamp {
	return min(now, cursor+nostr.Timestamp(2*cursorEvery/time.Second))
}

// stored returns what the relay has for the filter, oldest first, paging past the first page.
func (f *follower) stored(ctx context.Context, sub *relay.Subscription, filter nostr.Filter) ([]nostr.Event, error) {
	events, err := storedEvents(ctx, sub)
	if err != nil {
		return nil, err
	}
	slices.Reverse(events) // relays send the newest first
	// A full page can look short, since events that do not verify are not delivered.
	if len(events) >= firstPage/2 {
		filter.Until = slices.MinFunc(events, inOrder).CreatedAt
		older, err := f.opts.Relay.QueryAll(ctx, filter)
		if err != nil {
			return nil, err
		}
		events = append(older, events...)
	}
	slices.SortStableFunc(events, inOrder)
	return events, nil
}

// inOrder sorts by date, and within one second puts a reply or an edit after what it may refer to.
func inOrder(a, b nostr.Event) int {
	rank := func(e *nostr.Event) int {
		if e.Kind == nostr.KindEdit {
			return 2
		} else if e.Thread().Root != "" {
			return 1
		}
		return 0
	}
	if a.CreatedAt != b.CreatedAt {
		return cmp.Compare(a.CreatedAt, b.CreatedAt)
	}
	return rank(&a) - rank(&b)
}

func (f *follower) advance(to nostr.Timestamp) error {
	return f.opts.Store.Write(func(tx *store.Tx) {
		if tx.Mark(cursorMark+string(f.channel.ID)) != 0 { // else the agent has just left
			tx.SetMark(cursorMark+string(f.channel.ID), int64(to))
		}
		tx.SetMark(floorMark+string(f.channel.ID), 0)
		tx.ForgetSeen(f.heard(), int64(to-overlap))
	})
}

// hear deals with an event once. It is marked as heard only after it has been recorded or ignored.
func (f *follower) hear(ctx context.Context, e *nostr.Event, old bool) error {
	if e.PubKey == f.team.Self() {
		return nil
	}
	for {
		var heard, full bool
		if err := f.opts.Store.Read(func(tx *store.Tx) {
			heard, full = tx.Seen(f.heard(), string(e.ID)), tx.Waiting() >= f.opts.MaxWaiting
		}); err != nil || heard {
			return err
		}
		if old || !full {
			break
		}
		if !wait.For(ctx, time.Second) {
			return ctx.Err()
		}
	}
	if !old {
		if _, err := backoff.Retry(ctx, func() (struct{}, error) {
			err := f.describe(ctx)
			if err == nil {
				err = f.consider(ctx, e, f.channel)
			}
			if refusedForGood(err) { // waiting would only hold up the messages behind it
				f.ignored.Add(1)
				f.opts.Log.Warn("ignored a message", "reason", err, "channel", f.channel.ID, "author", e.PubKey, "event", e.ID)
				err = nil
			}
			return struct{}{}, err
		}, backoff.WithBackOff(newPauses()), backoff.WithMaxElapsedTime(considerFor)); err != nil {
			return err
		}
	}
	return f.opts.Store.Write(func(tx *store.Tx) { tx.MarkSeen(f.heard(), string(e.ID), int64(e.CreatedAt)) })
}

// describe fetches the description of a channel that was known only by its id.
func (f *follower) describe(ctx context.Context) error {
	if f.channel.Described {
		return nil
	}
	// The description of a new channel may come a moment after its first message.
	for ; ; f.asked++ {
		c, err := f.team.Channel(ctx, f.channel.ID)
		if f.channel.ID == f.opts.Group && (err == nil || refusedForGood(err)) {
			c.Described, err = true, nil // a plain relay need not describe its groups
		}
		if err != nil || c.Described || f.asked >= 3 || !wait.For(ctx, settleTime/2) {
			if err == nil {
				f.channel = c
			}
			return err
		}
	}
}
