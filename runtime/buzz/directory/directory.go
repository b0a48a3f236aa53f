// Package directory knows the people and channels on the relay. It caches them, and lets callers add
// its filters to a query that they make anyway, since calls to the relay are scarce.
package directory

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const (
	cacheSize = 4096
	// cacheLife is how long a renamed person or a changed role may go unnoticed.
	cacheLife = 5 * time.Minute
	// keysPerFilter keeps a profile and an agent record for each key within the relay's page.
	keysPerFilter = 400
)

// Options configure a [Directory].
type Options struct {
	Relay *relay.Client // may be nil
	Self  nostr.PubKey
	// Name is what people type after @, where the agent's profile does not say.
	Name string
	// Siblings, which may be nil, returns keys that are agents whatever the relay says of them.
	Siblings func() []nostr.PubKey
	Log      *slog.Logger
}

// Directory is safe for concurrent use. Only its methods that take a context ask the relay.
type Directory struct {
	opts     Options
	people   *lru.Cache[nostr.PubKey, Person]
	channels *lru.Cache[nostr.ChannelID, Channel]
	dms      *lru.Cache[nostr.ChannelID, bool] // never expires, since a channel keeps its type
	// aliases are the harness's names for people, which the relay may not give.
	aliases *lru.Cache[nostr.PubKey, string]
}

// New returns an empty directory.
func New(opts Options) *Directory {
	return &Directory{
		opts: opts, people: newCache[nostr.PubKey, Person](), channels: newCache[nostr.ChannelID, Channel](),
		dms: newCache[nostr.ChannelID, bool](), aliases: newCache[nostr.PubKey, string](),
	}
}

func newCache[K comparable, V any]() *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](cacheSize) // fails only for a size below one
	return cache
}

// Self returns the agent's key, or "" if it has none.
func (d *Directory) Self() nostr.PubKey { return d.opts.Self }

// Offline reports whether the directory has no relay to ask.
func (d *Directory) Offline() bool { return d.opts.Relay == nil }

// Person returns what is cached about a key.
func (d *Directory) Person(key nostr.PubKey) Person {
	p, _ := d.people.Get(key)
	p.Key = key
	return p
}

// Channel returns what is cached about a channel.
func (d *Directory) Channel(id nostr.ChannelID) Channel {
	c, _ := d.channels.Get(id)
	c.ID = id
	return c
}

// Forget makes the next look-up fetch a profile that is known to have changed. Until then the old one serves.
func (d *Directory) Forget(key nostr.PubKey) { d.ForgetOlder(time.Now().Add(time.Second), key) }

// ForgetOlder is [Directory.Forget] for those of the profiles that were fetched before a time.
func (d *Directory) ForgetOlder(than time.Time, keys ...nostr.PubKey) {
	for _, key := range keys {
		if p, ok := d.people.Peek(key); ok && p.fetched.Before(than) {
			p.fetched = time.Time{}
			d.people.Add(key, p)
		}
	}
}

// MissingPeople returns the filters that fetch those of the keys that are not cached.
func (d *Directory) MissingPeople(keys ...nostr.PubKey) []nostr.Filter {
	missing := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(keys))), func(k nostr.PubKey) bool {
		return !k.Valid() || time.Since(d.Person(k).fetched) < cacheLife
	})
	var filters []nostr.Filter
	for chunk := range slices.Chunk(missing, keysPerFilter) {
		filters = append(filters, nostr.Filter{Kinds: []nostr.Kind{nostr.KindProfile, nostr.KindAgentRecord}, Authors: chunk})
	}
	return filters
}

// MissingChannel returns the filter that fetches a channel, unless it is cached.
func (d *Directory) MissingChannel(id nostr.ChannelID) []nostr.Filter {
	if time.Since(d.Channel(id).fetched) < cacheLife {
		return nil
	}
	return []nostr.Filter{channelFilter(id)}
}

// CurrentChannel is [Directory.MissingChannel], but asks for the description of a cached channel too. It
// asks for its members as well if they are few enough for a Solo chat, or if the agent is a guest there.
func (d *Directory) CurrentChannel(id nostr.ChannelID) []nostr.Filter {
	if c := d.Channel(id); d.MissingChannel(id) != nil || len(c.Members) <= maxSoloMembers || slices.Contains(c.guests, d.opts.Self) {
		return []nostr.Filter{channelFilter(id)}
	}
	return []nostr.Filter{{Kinds: []nostr.Kind{nostr.KindChannel}, Subjects: []nostr.ChannelID{id}}}
}

// FreshChannel returns the filter that fetches a channel and its members, even if they are cached.
func (*Directory) FreshChannel(id nostr.ChannelID) nostr.Filter { return channelFilter(id) }

func channelFilter(ids ...nostr.ChannelID) nostr.Filter {
	return nostr.Filter{Kinds: []nostr.Kind{nostr.KindChannel, nostr.KindMembers}, Subjects: ids}
}

// Query runs filters, if there are any, and caches the people and channels in the answer.
func (d *Directory) Query(ctx context.Context, filters ...nostr.Filter) ([]nostr.Event, error) {
	if len(filters) == 0 {
		return nil, nil
	}
	if d.Offline() {
		return nil, errors.New("no relay is configured")
	}
	events, err := d.opts.Relay.Query(ctx, filters...)
	if err == nil {
		d.learn(filters, events)
	}
	return events, err
}

// QueryAll returns all that matches each filter, however many pages that takes. It caches nothing.
func (d *Directory) QueryAll(ctx context.Context, filters ...nostr.Filter) (all []nostr.Event, _ error) {
	for _, filter := range filters {
		events, err := d.opts.Relay.QueryAll(ctx, filter)
		if err != nil {
			return nil, err
		}
		all = append(all, events...)
	}
	return all, nil
}

// learn caches what the relay answered to the directory's own filters, among those given. That a
// key has no profile is cached too.
func (d *Directory) learn(filters []nostr.Filter, events []nostr.Event) {
	people, channels := map[nostr.PubKey]*Person{}, map[nostr.ChannelID]*Channel{}
	for _, f := range filters {
		if slices.Contains(f.Kinds, nostr.KindProfile) {
			for _, key := range f.Authors {
				people[key] = &Person{fetched: time.Now()}
			}
		}
		for _, id := range f.Subjects {
			c := Channel{fetched: time.Now()}
			if !slices.Contains(f.Kinds, nostr.KindMembers) {
				c = d.Channel(id)
			}
			channels[id] = &c
		}
	}
	for i := range events {
		e := &events[i]
		if p := people[e.PubKey]; p != nil {
			p.read(e)
		}
		if c := channels[nostr.ChannelID(e.Tags.Value("d"))]; c != nil {
			c.read(e)
		}
	}
	for key, p := range people {
		d.people.Add(key, *p)
	}
	for id, c := range channels {
		if c.Described {
			d.dms.Add(id, c.DM)
		} else {
			c.fetched = time.Time{} // a new channel's description follows its first events
		}
		d.channels.Add(id, *c)
	}
}
