package listen

import (
	"cmp"
	"context"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/store"
)

const (
	// relistEvery catches a change of membership whose event was missed, and a relay that sends none.
	relistEvery = 5 * time.Minute
	// settleTime lets a burst of such events, and the member lists that follow them, end first.
	settleTime      = time.Second
	listingAttempts = 4
)

// membership keeps one follower for each of the agent's channels, for the life of a socket.
type membership struct {
	listener  *Listener
	socket    *relay.Socket
	group     *sync.WaitGroup
	started   nostr.Timestamp
	following map[nostr.ChannelID]func() // each stops its follower
	listed    chan []directory.Channel   // the latest listing, until it is reported
}

func (m *membership) run(ctx context.Context) error {
	l := m.listener
	defer l.channels.Store(0)
	var changes <-chan nostr.Event
	// Subscribing first leaves no gap in which a change is neither listed nor announced.
	sub, err := m.subscribe(ctx)
	if err != nil {
		return err
	} else if sub != nil {
		defer sub.Close()
		changes = sub.Events()
	}
	for due := time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-due.C:
			if err := m.list(ctx); err != nil && !l.connected.Load() {
				return err
			} else if err != nil {
				l.opts.Log.Warn("cannot list the agent's channels", "err", err)
				due.Reset(slowestReconnect)
				continue
			}
			due.Reset(relistEvery)
		case change, open := <-changes:
			if !open {
				return sub.Err()
			}
			if l.connected.Load() {
				due.Reset(settleTime)
				if err := m.handleChange(ctx, &change); err != nil {
					return err
				}
			}
		}
	}
}

// subscribe returns the changes of membership from now on, or nil if there will be none to hear.
// Stored ones are skipped: a later one may have undone them, and the listing has their outcome.
func (m *membership) subscribe(ctx context.Context) (*relay.Subscription, error) {
	opts := m.listener.opts
	if opts.Group != "" {
		return nil, nil
	}
	return subscribeLive(ctx, opts, m.socket, "the relay does not announce new channels, so they are found late", nostr.Filter{
		Kinds: []nostr.Kind{nostr.KindMemberAdded, nostr.KindMemberRemoved}, Mentions: []nostr.PubKey{opts.Directory.Self()}, Since: nostr.Now() - clockSkew,
	})
}

// handleChange follows a new channel at once, so that a new direct message does not wait for the next listing.
func (m *membership) handleChange(ctx context.Context, change *nostr.Event) error {
	id := change.Channel()
	if change.Kind == nostr.KindMemberAdded && id != "" {
		return m.follow(ctx, nostr.Now(), directory.Channel{ID: id})
	}
	return nil
}

// list asks the relay for the agent's channels, and starts and stops followers to match.
func (m *membership) list(ctx context.Context) error {
	l, at := m.listener, nostr.Now()
	// A listing takes several calls. One that fails is no reason to give up a socket that works.
	joined, err := retry.Do(ctx, retries(listingAttempts), func() ([]directory.Channel, error) { return l.opts.channels(ctx) })
	if err != nil {
		return err
	}
	member := map[nostr.ChannelID]bool{}
	for _, c := range joined {
		member[c.ID] = true
	}
	for id, stop := range m.following {
		if !member[id] {
			l.opts.Log.Info("left a channel", "channel", id)
			stop()
			delete(m.following, id)
		}
	}
	if err := m.follow(ctx, 0, joined...); err != nil {
		return err
	}
	if err := l.opts.Store.Write(func(tx *store.Tx) {
		store.CursorsIn(tx).PutListener(store.Listener{FirstStart: store.CursorsIn(tx).Listener().FirstStart, Listed: at})
		// Should the agent be added again to a channel that it has left, what was said meanwhile is not for it.
		for _, cursor := range store.CursorsIn(tx).All() {
			if !member[cursor.Channel] {
				store.CursorsIn(tx).Delete(cursor.Channel)
			}
		}
	}); err != nil {
		return err
	}
	if !l.connected.Swap(true) {
		l.opts.Log.Info("connected", "relay", l.opts.Relay.URL(), "as", l.opts.Directory.Self().Npub(), "channels", len(joined))
		if missing := l.opts.Admission.Heard.Missing(joined); len(missing) > 0 {
			l.opts.Log.Warn("BUZZ_HERMES_CHANNELS names channels that the agent is not in", "names", missing)
		} else if len(directory.WithoutDMs(joined)) == 0 {
			l.opts.Log.Warn("the agent is in no channel, and hears only direct messages until a member adds it to one")
		}
	}
	select {
	case <-m.listed:
	default:
	}
	m.listed <- joined
	return nil
}

func (m *membership) reportListings(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case channels := <-m.listed:
			m.listener.opts.OnChannels(ctx, channels)
		}
	}
}

// follow starts following channels. One that has no cursor yet is heard from the earliest time at
// which it can have been joined: joinedAt or, if that is zero, the last listing. Nothing from before
// the very first start is heard.
func (m *membership) follow(ctx context.Context, joinedAt nostr.Timestamp, channels ...directory.Channel) error {
	l := m.listener
	if err := l.opts.Store.Write(func(tx *store.Tx) {
		state := store.CursorsIn(tx).Listener()
		state.FirstStart = cmp.Or(state.FirstStart, m.started)
		store.CursorsIn(tx).PutListener(state)
		floor := max(state.FirstStart, cmp.Or(joinedAt, state.Listed)-clockSkew)
		for _, c := range channels {
			if _, known := store.CursorsIn(tx).Get(c.ID); !known {
				store.CursorsIn(tx).Put(store.Cursor{Channel: c.ID, Heard: floor, Floor: floor})
			}
		}
	}); err != nil {
		return err
	}
	for _, c := range channels {
		if m.following[c.ID] == nil {
			ctx, stop := context.WithCancel(ctx)
			m.following[c.ID] = stop
			f := &follower{opts: l.opts, filter: l.filter, socket: m.socket, channel: c}
			m.group.Go(panics.Contained(ctx, func() { f.run(ctx) }))
		}
	}
	l.channels.Store(int64(len(m.following)))
	return nil
}
