package listen

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
)

const (
	// rediscoverEvery catches a change whose notice was missed, and a relay that sends none.
	rediscoverEvery = 5 * time.Minute
	// settleTime lets a burst of notices, and the member lists that follow them, end first.
	settleTime   = time.Second
	listingTries = 4

	// The marks in the store, in Unix seconds.
	firstStartMark = "listen/first-start"
	discoveredMark = "listen/discovered"
	cursorMark     = "listen/cursor/" // all of the channel up to here has been heard
	floorMark      = "listen/floor/"  // until the first catch-up, what is older is not for us
)

// roster keeps one follower for each of the agent's channels, for the life of a socket.
type roster struct {
	*Listener
	socket    *relay.Socket
	group     *sync.WaitGroup
	started   nostr.Timestamp
	following map[nostr.ChannelID]func()
	listed    chan []buzz.Channel // the latest listing, until it is reported
}

func (r *roster) keep(ctx context.Context) error {
	defer r.channels.Store(0)
	var notices <-chan nostr.Event
	// Subscribing first leaves no gap in which a change is neither listed nor announced.
	sub, err := r.subscribe(ctx)
	if err != nil {
		return err
	} else if sub != nil {
		defer sub.Close()
		notices = sub.Events()
	}
	for due := time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-due.C:
			if err := r.discover(ctx); err != nil && !r.connected.Load() {
				return err
			} else if err != nil {
				r.opts.Log.Warn("cannot list the agent's channels", "err", err)
				due.Reset(slowestReconnect)
				continue
			}
			due.Reset(rediscoverEvery)
		case notice, open := <-notices:
			if !open {
				return sub.Err()
			}
			if r.connected.Load() {
				due.Reset(settleTime)
				if err := r.heed(ctx, &notice); err != nil {
					return err
				}
			}
		}
	}
}

// subscribe returns the changes of membership from now on, or nil if there will be none to hear.
// Stored notices are skipped: a later one may have undone them, and the listing has their outcome.
func (r *roster) subscribe(ctx context.Context) (*relay.Subscription, error) {
	if r.opts.Group != "" {
		return nil, nil
	}
	sub, err := r.socket.Subscribe(ctx, nostr.Filter{
		Kinds: []nostr.Kind{nostr.KindMemberAdded, nostr.KindMemberRemoved}, Mentions: []nostr.PubKey{r.team.Self()}, Since: nostr.Now() - clockSkew,
	})
	if err != nil {
		return nil, err
	}
	if _, err = storedEvents(ctx, sub); err == nil {
		return sub, nil
	}
	if sub.Close(); !refusedForGood(err) {
		return nil, err
	}
	r.opts.Log.Warn("the relay does not announce new channels, so they are found late", "err", err)
	return nil, nil
}

// heed acts on a notice at once, so that a new direct message does not wait for the next listing.
func (r *roster) heed(ctx context.Context, notice *nostr.Event) error {
	id := notice.Channel()
	if notice.Kind == nostr.KindMemberAdded && id != "" {
		return r.follow(ctx, nostr.Now(), buzz.Channel{ID: id})
	}
	return nil
}

func (r *roster) discover(ctx context.Context) error {
	at := nostr.Now()
	// A listing takes several calls. One that fails is no reason to give up a socket that works.
	open, err := backoff.Retry(ctx, func() ([]buzz.Channel, error) { return Channels(ctx, r.team, r.opts.Group) },
		backoff.WithBackOff(newPauses()), backoff.WithMaxTries(listingTries))
	if err != nil {
		return err
	}
	member := map[nostr.ChannelID]bool{}
	for _, c := range open {
		member[c.ID] = true
	}
	for id, stop := range r.following {
		if !member[id] {
			r.opts.Log.Info("left a channel", "channel", id)
			stop()
			delete(r.following, id)
		}
	}
	if err := r.follow(ctx, 0, open...); err != nil {
		return err
	}
	if err := r.opts.Store.Write(func(tx *store.Tx) {
		tx.SetMark(discoveredMark, int64(at))
		// Should the agent be added again to a channel that it has left, what was said meanwhile is not for it.
		for _, cursor := range tx.Marks(cursorMark) {
			if id := strings.TrimPrefix(cursor.Name, cursorMark); !member[nostr.ChannelID(id)] {
				tx.SetMark(cursorMark+id, 0)
				tx.SetMark(floorMark+id, 0)
			}
		}
	}); err != nil {
		return err
	}
	if !r.connected.Swap(true) {
		r.opts.Log.Info("connected", "relay", r.opts.Relay.URL(), "as", r.team.Self().Npub(), "channels", len(open))
		if len(open) == 0 {
			r.opts.Log.Warn("the agent is in no channel: a member must add it, or open a direct message with it")
		}
	}
	select {
	case <-r.listed:
	default:
	}
	r.listed <- open
	return nil
}

func (r *roster) report(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case channels := <-r.listed:
			r.opts.OnChannels(ctx, channels)
		}
	}
}

// follow starts following channels. One that is new to the store is heard from when it can have
// been joined, which is since the last listing if joined is zero; on the very first start, from now.
func (r *roster) follow(ctx context.Context, joined nostr.Timestamp, channels ...buzz.Channel) error {
	if err := r.opts.Store.Write(func(tx *store.Tx) {
		first := cmp.Or(tx.Mark(firstStartMark), int64(r.started))
		tx.SetMark(firstStartMark, first)
		if joined == 0 {
			joined = nostr.Timestamp(tx.Mark(discoveredMark))
		}
		floor := max(first, int64(joined-clockSkew))
		for _, c := range channels {
			if tx.Mark(cursorMark+string(c.ID)) == 0 {
				tx.SetMark(cursorMark+string(c.ID), floor)
				tx.SetMark(floorMark+string(c.ID), floor)
			}
		}
	}); err != nil {
		return err
	}
	for _, c := range channels {
		if r.following[c.ID] == nil {
			ctx, stop := context.WithCancel(ctx)
			r.following[c.ID] = stop
			f := &follower{Listener: r.Listener, socket: r.socket, channel: c}
			r.group.Go(func() { f.run(ctx) })
		}
	}
	r.channels.Store(int64(len(r.following)))
	return nil
}
