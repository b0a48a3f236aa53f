package listen

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// Channels returns where a listener listens: in the group if one is given, which is taken on
// trust, or else in the agent's channels that are not archived.
func Channels(ctx context.Context, team *buzz.Teammate, group nostr.ChannelID) ([]buzz.Channel, error) {
	if group != "" {
		return []buzz.Channel{{ID: group, Name: string(group)}}, nil
	}
	channels, err := team.Channels(ctx)
	return slices.DeleteFunc(channels, func(c buzz.Channel) bool { return c.Archived }), err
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
		_, err = storedEvents(ctx, sub)
	}
	if refusedForGood(err) {
		return false, nil
	}
	return err == nil, err
}

// storedEvents returns what a new subscription gets before its live events, in the relay's order.
func storedEvents(ctx context.Context, sub *relay.Subscription) ([]nostr.Event, error) {
	var events []nostr.Event
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-sub.Stored():
			return events, nil
		case e, open := <-sub.Events():
			if !open {
				return nil, sub.Err()
			}
			events = append(events, e)
		}
	}
}
