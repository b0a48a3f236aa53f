package directory

import (
	"context"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

const (
	// maxSoloMembers is the owner and as many agents as Buzz's app looks at. It takes a larger channel for one with people.
	maxSoloMembers = 33
	// placingTimeout is how long a request waits for a look-up that decides where it is answered.
	placingTimeout = 3 * time.Second
)

// FetchIsSolo reports whether a channel is a Solo chat: one that not everybody can post in, and whose only
// person is the owner. A member without a profile is a person. Authors count as members, since the cached
// list may not have them yet. It asks the relay only about what it has never been told, and reports false
// if the relay does not say.
func (d *Directory) FetchIsSolo(ctx context.Context, id nostr.ChannelID, owner nostr.PubKey, authors ...nostr.PubKey) bool {
	if owner == "" || d.Offline() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, placingTimeout)
	defer cancel()
	c := d.Channel(id)
	if !c.Described {
		c, _ = d.FetchChannel(ctx, id)
	}
	if c.DM || c.Forum || !c.Private && !c.ViewOnly || !slices.Contains(c.Members, owner) || len(c.Members) > maxSoloMembers {
		return false
	}
	others := slices.DeleteFunc(slices.Concat(c.Members, authors), func(key nostr.PubKey) bool { return key == owner || key == d.opts.Self })
	isPerson := func(key nostr.PubKey) bool { return !d.Person(key).Agent }
	if slices.ContainsFunc(others, func(key nostr.PubKey) bool { return isPerson(key) && d.Person(key).Name != "" }) {
		return false
	}
	d.LoadProfiles(ctx, slices.DeleteFunc(slices.Clone(others), func(key nostr.PubKey) bool { return !isPerson(key) })...)
	return !slices.ContainsFunc(others, isPerson)
}
