package directory

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/nostr"
)

// FetchEvent returns an event of a channel, or nil if the relay has none with that id.
func (d *Directory) FetchEvent(ctx context.Context, channel nostr.ChannelID, id nostr.ID) (*nostr.Event, error) {
	return d.opts.Relay.Event(ctx, channel, id)
}

// LoadProfiles fetches the profiles that are not cached. If it cannot, people go by their keys.
func (d *Directory) LoadProfiles(ctx context.Context, keys ...nostr.PubKey) {
	if _, err := d.Query(ctx, d.MissingPeople(keys...)...); err != nil {
		d.opts.Log.Debug("cannot fetch profiles", "err", err)
	}
}

// FetchPerson looks a key up, unless it is cached.
func (d *Directory) FetchPerson(ctx context.Context, key nostr.PubKey) (Person, error) {
	_, err := d.Query(ctx, d.MissingPeople(key)...)
	return d.Person(key), err
}

// FetchChannel looks a channel up, unless it is cached.
func (d *Directory) FetchChannel(ctx context.Context, id nostr.ChannelID) (Channel, error) {
	_, err := d.Query(ctx, d.MissingChannel(id)...)
	return d.Channel(id), err
}

// FetchMembers returns a channel's members, whose list it always fetches anew.
func (d *Directory) FetchMembers(ctx context.Context, channel nostr.ChannelID) ([]Person, error) {
	_, err := d.Query(ctx, channelFilter(channel))
	keys := d.Channel(channel).Members
	if err == nil {
		_, err = d.Query(ctx, d.MissingPeople(keys...)...)
	}
	members := make([]Person, len(keys))
	for i, key := range keys {
		members[i] = d.Person(key)
		members[i].Agent = d.IsAgent(key, channel)
	}
	return members, err
}

// FetchJoined returns the channels that the agent is a member of, which it always fetches anew.
func (d *Directory) FetchJoined(ctx context.Context) ([]Channel, error) {
	lists, err := d.opts.Relay.QueryAll(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindMembers}, Mentions: []nostr.PubKey{d.opts.Self}})
	if err != nil {
		return nil, err
	}
	var ids []nostr.ChannelID
	for _, list := range lists {
		ids = append(ids, nostr.ChannelID(list.Tags.Value("d")))
	}
	slices.Sort(ids)
	var channels []Channel
	for chunk := range slices.Chunk(slices.Compact(ids), keysPerFilter) {
		if _, err := d.Query(ctx, channelFilter(chunk...)); err != nil {
			return nil, err
		}
		for _, id := range chunk {
			channels = append(channels, d.Channel(id))
		}
	}
	return channels, nil
}
