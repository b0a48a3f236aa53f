// Package directory knows the people and channels on the relay. It caches them, and lets callers add
// its filters to a query that they make anyway, since calls to the relay are scarce.
package directory

import (
	"context"
	"errors"
	"log/slog"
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

// Directory fills its caches from the relay, and answers the questions that need more than one of them.
// It is safe for concurrent use. Only its methods that take a context ask the relay.
type Directory struct {
	personCache
	channelCache
	naming

	opts     Options
	sequence *sequence
}

// New returns an empty directory.
func New(opts Options) *Directory {
	order := &sequence{}
	people := personCache{newCache[nostr.PubKey, Person](), order}
	return &Directory{
		personCache:  people,
		channelCache: channelCache{self: opts.Self, channels: newCache[nostr.ChannelID, Channel](), dms: newCache[nostr.ChannelID, bool](), sequence: order},
		naming:       naming{self: opts.Self, defaultName: opts.Name, profiles: people, aliases: newCache[nostr.PubKey, string]()},
		opts:         opts,
		sequence:     order,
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

// Query runs filters, if there are any, and caches the people and channels in the answer.
func (d *Directory) Query(ctx context.Context, filters ...nostr.Filter) ([]nostr.Event, error) {
	if len(filters) == 0 {
		return nil, nil
	}
	if d.Offline() {
		return nil, errors.New("no relay is configured")
	}
	started := d.sequence.next()
	events, err := d.opts.Relay.Query(ctx, filters...)
	if err == nil {
		d.learn(started, filters, events)
	}
	return events, err
}

// learn caches the answer to a query, except where a later query has been answered first.
func (d *Directory) learn(started sequenceNumber, filters []nostr.Filter, events []nostr.Event) {
	d.personCache.learn(started, filters, events)
	d.channelCache.learn(started, filters, events)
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
