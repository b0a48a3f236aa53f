package listen

import (
	"context"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
)

const (
	// rediscoverEvery catches a change whose notice was missed, and a relay that sends none.
	rediscoverEvery = 5 * time.Minute
	// settleTime lets a burst of notices, and the member lists that follow them, end first.
	settleTime = time.Second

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
}

func (r *roster) keep(ctx context.Context) error {
	defer r.channels.Store(0)
	var notices <-chan nostr.Event
	var sub *relay.Subscription
	if r.opts.Group == "" {
		// Subscribing first leaves no gap in which a change is neither listed nor announced.
		var err error
		sub, err = r.socket.Subscribe(ctx, nostr.Filter{
			Kinds: []nostr.Kind{nostr.KindMemberAdded, nostr.KindMemberRemoved}, Mentions: []nostr.PubKey{r.team.Self()}, Since: nostr.Now() - clockSkew,
		})
		if err != nil {
			return err
		}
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
	channels := []buzz.Channel{{ID: r.opts.Group}}
	if r.opts.Group == "" {
		var err error
		if channels, err = r.team.Channels(ctx); err != nil {
			return err
		}
	}
	member := map[nostr.ChannelID]bool{}
	var open []buzz.Channel
	for _, c := range channels {
		if !c.Archived {
			member[c.ID], open = true, append(open, c)
		}
	}
	for id, stop := range r.following {
		if !member[id] {
			r.opts.Log.Info("left a channel", "channel", id)
			stop()
			delete(r.following, id)
			// Should the agent be added again, what was said meanwhile is not for it.
			if err := r.opts.Store.Write(func(tx *store.Tx) { tx.SetMark(cursorMark+string(id), 0) }); err != nil {
				return err
			}
		}
	}
	if err := r.follow(ctx, 0, open...); err != nil {
		return err
	}
	if err := r.opts.Store.Write(func(tx *store.Tx) { tx.SetMark(discoveredMark, int64(at)) }); err != nil {
		return err
	}
	if !r.connected.Swap(true) {
		r.opts.Log.Info("connected", "relay", r.opts.Relay.URL(), "as", r.team.Self().Npub(), "channels", len(open))
		if len(open) == 0 {
			r.opts.Log.Warn("the agent is in no channel: a member must add it, or open a direct message with it")
		}
	}
	if r.opts.OnChannels != nil {
		r.group.Go(func() { r.opts.OnChannels(ctx, open) })
	}
	return nil
}

// follow starts following channels. One that is new to the store is heard from when it can have
// been joined, which is since the last listing if joined is zero; on the very first start, from now.
func (r *roster) follow(ctx context.Context, joined nostr.Timestamp, channels ...buzz.Channel) error {
	if err := r.opts.Store.Write(func(tx *store.Tx) {
		first := tx.Mark(firstStartMark)
		if joined == 0 {
			joined = nostr.Timestamp(tx.Mark(discoveredMark))
		}
		floor := max(first, int64(joined-clockSkew))
		if first == 0 {
			tx.SetMark(firstStartMark, int64(r.started))
			floor = int64(r.started) + 1
		}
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
