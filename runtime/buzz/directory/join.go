package directory

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
)

// FetchOpen returns the channels that anybody on the relay may join and post in, without their members.
func (d *Directory) FetchOpen(ctx context.Context) ([]Channel, error) {
	events, err := d.QueryAll(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindChannel}})
	var open []Channel
	for i := range events {
		c := Channel{ID: nostr.ChannelID(events[i].Tags.Value("d"))}
		c.read(&events[i])
		listed := slices.ContainsFunc(open, func(other Channel) bool { return other.ID == c.ID })
		if !c.Private && !c.ViewOnly && !c.DM && !c.Archived && !listed {
			open = append(open, c)
		}
	}
	return open, err
}

// Join asks the relay to make the agent a member of an open channel.
func (d *Directory) Join(ctx context.Context, signer *message.Signer, id nostr.ChannelID) error {
	request := nostr.Event{Kind: nostr.KindJoin, Tags: nostr.Tags{{"h", string(id)}, message.NonceTag()}}
	return d.opts.Relay.Publish(ctx, signer.Sign(request))
}
