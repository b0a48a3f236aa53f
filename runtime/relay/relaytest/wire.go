package relaytest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// RealURLVariable names the environment variable that points tests at a real, open Buzz relay.
// The functions of this file use only the wire, so they work on that relay and on the fake.
const RealURLVariable = "BUZZ_TEST_RELAY_URL"

// CreateChannel creates a stream or a forum that belongs to ownerKey, for which owner acts, and
// adds its members and bots.
func CreateChannel(ctx context.Context, owner *relay.Client, ownerKey *nostr.SecretKey, spec Channel) (nostr.ChannelID, error) {
	id, visibility := cmp.Or(spec.ID, newChannelID()), "private"
	if spec.Open {
		visibility = "open"
	}
	err := command(ctx, owner, ownerKey, kindCreateChannel, nostr.Tags{{"h", string(id)}, {"name", cmp.Or(spec.Name, "test")},
		{"visibility", visibility}, {"channel_type", cmp.Or(spec.Type, typeStream)}})
	if err != nil {
		return "", err
	}
	for role, keys := range map[string][]nostr.PubKey{roleMember: spec.Members, roleBot: spec.Bots} {
		for _, key := range keys {
			if key == ownerKey.Public() {
				continue
			}
			if err := AddToChannel(ctx, owner, ownerKey, id, key, role); err != nil {
				return "", err
			}
		}
	}
	return id, nil
}

// AddToChannel adds a key with a role, such as "member", "bot" or "guest".
func AddToChannel(ctx context.Context, owner *relay.Client, ownerKey *nostr.SecretKey, id nostr.ChannelID, key nostr.PubKey, role string) error {
	return command(ctx, owner, ownerKey, nostr.KindAddMember, nostr.Tags{{"h", string(id)}, {"p", string(key)}, {"role", role}})
}

// RemoveFromChannel removes a key.
func RemoveFromChannel(ctx context.Context, owner *relay.Client, ownerKey *nostr.SecretKey, id nostr.ChannelID, key nostr.PubKey) error {
	return command(ctx, owner, ownerKey, kindRemoveMember, nostr.Tags{{"h", string(id)}, {"p", string(key)}})
}

// OpenDM returns the DM between key, for which client acts, and the others, creating it if need be.
func OpenDM(ctx context.Context, client *relay.Client, key *nostr.SecretKey, others ...nostr.PubKey) (nostr.ChannelID, error) {
	var tags nostr.Tags
	for _, other := range others {
		tags = append(tags, nostr.Tag{"p", string(other)})
	}
	if err := command(ctx, client, key, nostr.KindOpenDM, tags); err != nil {
		return "", err
	}
	// Only a DM's metadata names its members.
	dms, err := client.Query(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindChannel}, Mentions: []nostr.PubKey{key.Public()}})
	if err != nil {
		return "", err
	}
	for _, dm := range dms {
		if sameKeys(taggedKeys(&dm), append([]nostr.PubKey{key.Public()}, others...)) {
			return nostr.ChannelID(dm.Tags.Value("d")), nil
		}
	}
	return "", errors.New("the relay accepted the DM but does not list it")
}

// command publishes an event that manages a channel. It adds a nonce, so that the same command twice in one second is not a duplicate.
func command(ctx context.Context, client *relay.Client, key *nostr.SecretKey, kind nostr.Kind, tags nostr.Tags) error {
	if err := client.Publish(ctx, key.Sign(nostr.Event{Kind: kind, Tags: append(tags, nostr.Tag{"nonce", rand.Text()})})); err != nil {
		return fmt.Errorf("kind %d: %w", kind, err)
	}
	return nil
}
