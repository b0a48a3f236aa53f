package listen

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// Channels returns where a listener listens: in the group if one is given, which is taken on
// trust, or else in the agent's channels that are heard and not archived.
func Channels(ctx context.Context, dir *directory.Directory, group nostr.ChannelID, heard directory.Selection) ([]directory.Channel, error) {
	if group != "" {
		return []directory.Channel{{ID: group, Name: string(group)}}, nil
	}
	channels, err := dir.FetchJoined(ctx)
	return slices.DeleteFunc(channels, func(c directory.Channel) bool { return c.Archived || !heard.Has(c) }), err
}

func (o Options) channels(ctx context.Context) ([]directory.Channel, error) {
	return Channels(ctx, o.Directory, o.Group, o.Admission.Heard)
}

// CanHear asks the relay whether the agent may subscribe to a channel.
func CanHear(ctx context.Context, client *relay.Client, id nostr.ChannelID) (bool, error) {
	socket, err := client.Connect(ctx)
	if err != nil {
		return false, err
	}
	defer socket.Close()
	sub, err := socket.Subscribe(ctx, nostr.Filter{Kinds: heardKinds(), Channels: []nostr.ChannelID{id}, Limit: 1})
	if err == nil {
		_, err = sub.ReadStored(ctx)
	}
	if relay.IsFinal(err) {
		return false, nil
	}
	return err == nil, err
}
