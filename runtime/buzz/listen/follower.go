package listen

import (
	"cmp"
	"context"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// clockSkew is how far the relay lets our clock be from its own.
	clockSkew nostr.Timestamp = 60
	// overlap is how far before the cursor we listen: the relay takes events dated 900 s back, and
	// a socket may be dead for a while before we notice.
	overlap nostr.Timestamp = 1200
	// cursorEvery is how often a channel's cursor moves. It never passes our clock, so no event
	// can make us skip others.
	cursorEvery = 2 * time.Minute
	// firstPage is how many stored events a subscription asks for: no more than any relay allows, and
	// few enough for a socket's backlog to hold them however long they are.
	firstPage = 100
	// considerTimeout is how long one message may hold up its channel while a look-up fails.
	considerTimeout = 2 * time.Minute
	// roomPoll is how often a follower looks for room in a full queue.
	roomPoll = time.Second
	// maxPending bounds the events that a channel keeps in memory. Beyond it the oldest are dealt with
	// although the queue is full, since that is on disk.
	maxPending = 1000
)

// follower hears one channel. Whatever goes wrong with it affects no other.
type follower struct {
	opts        Options
	filter      *filter
	socket      *relay.Socket
	channel     directory.Channel
	undescribed int // how often the relay has had no description of the channel

	// pending are the events that have arrived and are not dealt with yet, in order. They pile up only
	// while the queue is full, and the cursor then stays behind them.
	pending []nostr.Event
	// searched is how many of them are known to be no command.
	searched int
}

func (f *follower) run(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	retry.Reconnect(ctx, retries(0), func() error {
		err := f.subscribe(ctx)
		if f.socket.Err() != nil {
			stop() // the listener makes new followers for its next socket
		}
		return err
	}, func(err error, pause time.Duration) {
		f.opts.Log.Warn("cannot hear a channel", "channel", f.channel.ID, "err", err, "retry", pause.Round(100*time.Millisecond))
	})
}

// subscribe catches up from the cursor, and then hears live events until something fails.
func (f *follower) subscribe(ctx context.Context) error {
	var cursor store.Cursor
	if err := f.opts.Store.Read(func(tx *store.Tx) { cursor, _ = store.CursorsIn(tx).Get(f.channel.ID) }); err != nil {
		return err
	}
	began := nostr.Now()
	filter := nostr.Filter{Kinds: heardKinds(), Channels: []nostr.ChannelID{f.channel.ID}, Since: max(min(cursor.Heard, began)-overlap, began-maxCatchUp)}
	var expired []nostr.Event
	if cursor.Heard < filter.Since {
		var err error
		if expired, err = f.readExpired(ctx, cursor.Heard-overlap, filter.Since-1); err != nil {
			return err
		}
	}
	newest := filter
	newest.Limit = firstPage
	sub, err := f.socket.Subscribe(ctx, newest)
	if err != nil {
		return err
	}
	defer sub.Close()
	missed, err := f.readStored(ctx, sub, filter)
	if err != nil {
		return err
	}
	var unheard []nostr.Event
	if err := f.opts.Store.Write(func(tx *store.Tx) {
		for _, e := range slices.Concat(expired, missed) {
			if e.CreatedAt < cursor.Floor {
				store.HeardEventsIn(tx).Add(f.channel.ID, e.ID, e.CreatedAt)
			} else if !store.HeardEventsIn(tx).Has(f.channel.ID, e.ID) {
				unheard = append(unheard, e)
			}
		}
	}); err != nil {
		return err
	}
	f.pending, f.searched = nil, 0
	for _, e := range unheard {
		if err := f.receive(ctx, e); err != nil {
			return err
		}
	}
	return f.hearLive(ctx, sub, began)
}

// hearLive deals with the pending and then the new events. It moves the cursor to reached, and on from
// there, whenever nothing is pending.
func (f *follower) hearLive(ctx context.Context, sub *relay.Subscription, reached nostr.Timestamp) error {
	var saved nostr.Timestamp
	for {
		if err := f.hearPending(ctx); err != nil {
			return err
		}
		pause := roomPoll
		if len(f.pending) == 0 {
			pause = cursorEvery
			if reached > saved {
				if err := f.advance(reached); err != nil {
					return err
				}
				saved = reached
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
			if pause == cursorEvery {
				reached = idleCursor(reached, nostr.Now())
			}
		case e, open := <-sub.Events():
			if !open {
				return sub.Err()
			}
			if err := f.receive(ctx, e); err != nil {
				return err
			}
			if e.CreatedAt <= nostr.Now() && e.CreatedAt.Time().Sub(reached.Time()) > cursorEvery {
				reached = e.CreatedAt
			}
		}
	}
}

// hearPending deals with pending events in order, as long as the queue has room. A command never
// waits for room. It takes the events before it along, since it may be about them: a request that
// came in after its /stop would run.
func (f *follower) hearPending(ctx context.Context) error {
	for len(f.pending) > 0 {
		var full bool
		if err := f.opts.Store.Read(func(tx *store.Tx) { full = store.BacklogIn(tx).CountQueued() >= f.opts.MaxWaiting }); err != nil {
			return err
		}
		count := 1
		if full {
			count = max(f.throughNextCommand(ctx), len(f.pending)-maxPending)
		}
		if count == 0 {
			return f.hearCorrections(ctx)
		}
		for range count {
			if err := f.hear(ctx, &f.pending[0]); err != nil {
				return err
			}
			f.pending, f.searched = f.pending[1:], max(f.searched-1, 0)
		}
	}
	f.pending = nil
	return nil
}

// throughNextCommand counts the pending events up to and including the first command of someone who
// may ask. It is zero if there is none.
func (f *follower) throughNextCommand(ctx context.Context) int {
	for ; f.searched < len(f.pending); f.searched++ {
		if f.filter.isAdmittedCommand(ctx, &f.pending[f.searched], f.channel) {
			return f.searched + 1
		}
	}
	return 0
}

// idleCursor returns how far a channel is heard after cursorEvery of silence. A machine that slept
// meanwhile has heard nothing, although its socket still looks alive, so the step is bounded.
func idleCursor(cursor, now nostr.Timestamp) nostr.Timestamp {
	return min(now, cursor+nostr.Timestamp(2*cursorEvery/time.Second))
}

// readStored returns what the relay has for the filter, oldest first, paging past the first page.
func (f *follower) readStored(ctx context.Context, sub *relay.Subscription, filter nostr.Filter) ([]nostr.Event, error) {
	events, err := sub.ReadStored(ctx)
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
	id := f.channel.ID
	return f.opts.Store.Write(func(tx *store.Tx) {
		if _, member := store.CursorsIn(tx).Get(id); member {
			store.CursorsIn(tx).Put(store.Cursor{Channel: id, Heard: to})
		}
		store.HeardEventsIn(tx).Forget(id, to-overlap)
	})
}

// hear deals with an event once. It is marked as heard only after it has been recorded or ignored.
func (f *follower) hear(ctx context.Context, e *nostr.Event) error {
	if e.PubKey == f.opts.Directory.Self() {
		return nil
	}
	var heard bool
	if err := f.opts.Store.Read(func(tx *store.Tx) { heard = store.HeardEventsIn(tx).Has(f.channel.ID, e.ID) }); err != nil || heard {
		return err
	}
	err := retry.Run(ctx, relay.RetryPolicy(considerTimeout), func() error {
		if err := f.describe(ctx); err != nil {
			return err
		}
		return f.filter.consider(ctx, e, f.channel)
	})
	if relay.IsFinal(err) { // waiting would only hold up the messages behind it
		f.filter.ignored.Add(1)
		f.opts.Log.Warn("ignored a message", "reason", err, "channel", f.channel.ID, "author", e.PubKey, "event", e.ID)
	} else if err != nil {
		return err
	}
	return f.opts.Store.Write(func(tx *store.Tx) { store.HeardEventsIn(tx).Add(f.channel.ID, e.ID, e.CreatedAt) })
}

// describe fetches the description of a channel that was known only by its id.
func (f *follower) describe(ctx context.Context) error {
	if f.channel.Described {
		return nil
	}
	// The description of a new channel may come a moment after its first message.
	for ; ; f.undescribed++ {
		c, err := f.opts.Directory.FetchChannel(ctx, f.channel.ID)
		if f.channel.ID == f.opts.Group && (err == nil || relay.IsFinal(err)) {
			c.Described, err = true, nil // a plain relay need not describe its groups
		}
		if err != nil {
			return err
		}
		f.channel = c
		if c.Described || f.undescribed >= 3 || !wait.For(ctx, settleTime/2) {
			return nil
		}
	}
}
