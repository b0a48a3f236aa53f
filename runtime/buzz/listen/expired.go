package listen

import (
	"context"
	"errors"
	"slices"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const (
	// maxCatchUp is the age at which a request expires. It is then not run, since it may no longer be
	// wanted, and its author is told.
	maxCatchUp nostr.Timestamp = 24 * 60 * 60
	// maxExpired bounds the expired events that are read in one channel after a downtime.
	maxExpired = 10_000
)

func isExpired(e *nostr.Event) bool { return e.CreatedAt < nostr.Now()-maxCatchUp }

// readExpired returns the newest of the events from since to until, oldest first. A relay that will
// never give them does not keep the channel from being heard.
func (f *follower) readExpired(ctx context.Context, since, until nostr.Timestamp) ([]nostr.Event, error) {
	filter := nostr.Filter{Kinds: heardKinds(), Channels: []nostr.ChannelID{f.channel.ID}, Since: since, Until: until, Limit: maxExpired}
	f.opts.Log.Warn("messages older than 24 hours are not answered; those who asked are told", "channel", f.channel.ID, "from", since.Time(), "until", until.Time())
	events, err := f.opts.Relay.QueryAll(ctx, filter)
	if relay.IsFinal(err) || errors.Is(err, relay.ErrTooLarge) {
		f.opts.Log.Warn("cannot read the messages older than 24 hours", "channel", f.channel.ID, "err", err)
		return nil, nil
	}
	slices.SortStableFunc(events, inOrder)
	return events, err
}
