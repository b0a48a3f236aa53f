package activity

import (
	"context"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// refreshTimeout keeps a slow look-up from holding up the frames of other channels.
const refreshTimeout = 2 * time.Second

// visibility says whether the owner may see a channel's turns.
type visibility int

const (
	unknown visibility = iota
	visible
	hidden
)

// audience keeps from the owner what they could not read in Buzz: DMs and private channels that they are not in.
type audience struct{ opts Options }

// of asks the relay nothing. A channel whose record in the directory has expired is unknown.
func (a audience) of(id nostr.ChannelID) visibility {
	dir := a.opts.Directory
	switch c := dir.Channel(id); {
	case dir.MissingChannel(id) != nil:
		return unknown
	case (c.DM || c.Private) && !slices.Contains(c.Members, a.opts.Owner):
		return hidden
	default:
		return visible
	}
}

// refresh looks up the first of the channels whose record has expired during a long turn, if the quota has room to spare.
func (a audience) refresh(ctx context.Context, channels []nostr.ChannelID) {
	dir := a.opts.Directory
	i := slices.IndexFunc(channels, func(id nostr.ChannelID) bool { return dir.Channel(id).Described && a.of(id) == unknown })
	if i >= 0 && a.opts.Relay.Headroom() >= relay.IdleHeadroom {
		_, _ = a.fetch(ctx, channels[i]) // its entries go on waiting
	}
}

func (a audience) fetch(ctx context.Context, id nostr.ChannelID) (visibility, error) {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	_, err := a.opts.Directory.FetchChannel(ctx, id)
	return a.of(id), err
}
