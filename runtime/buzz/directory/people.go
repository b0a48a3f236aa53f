package directory

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
)

// Person is what the relay says about a key.
type Person struct {
	Key     nostr.PubKey
	Name    string // the display name, on one line; "" if there is no profile
	Handle  string
	Agent   bool
	Owner   nostr.PubKey   // who vouches for the agent, verified
	fetched time.Time      // zero if it must be fetched again
	asked   sequenceNumber // when the query that brought it started
	changed sequenceNumber // when it was last known, or feared, to have changed
}

func (p *Person) read(e *nostr.Event) {
	switch e.Kind {
	case nostr.KindAgentRecord:
		// A person has one too, once they choose who may add them to channels.
		var record struct {
			Type      string `json:"agent_type"`
			RespondTo string `json:"respond_to"`
		}
		_ = json.Unmarshal([]byte(e.Content), &record)
		p.Agent = p.Agent || record.Type != "" || record.RespondTo != ""
	case nostr.KindProfile:
		var profile struct {
			Name        string `json:"name"`
			DisplayName string `json:"display_name"`
			Bot         bool   `json:"bot"`
			IsAgent     bool   `json:"is_agent"`
		}
		_ = json.Unmarshal([]byte(e.Content), &profile) // a field of the wrong type costs only itself
		p.Name, p.Handle, p.Owner = message.Name(cmp.Or(profile.DisplayName, profile.Name)), message.Name(profile.Name), e.Owner()
		p.Agent = p.Agent || profile.Bot || profile.IsAgent || p.Owner != ""
	}
}

// personCache holds the profiles that have been fetched. It asks the relay nothing, and is safe for concurrent use.
type personCache struct {
	people   *lru.Cache[nostr.PubKey, Person]
	sequence *sequence
}

// Person returns what is cached about a key.
func (c personCache) Person(key nostr.PubKey) Person {
	p, _ := c.people.Get(key)
	p.Key = key
	return p
}

// Forget makes the next look-up fetch a profile that is known to have changed. Until then the old one serves.
func (c personCache) Forget(key nostr.PubKey) {
	c.people.ContainsOrAdd(key, Person{}) // its first look-up may be on its way
	c.ForgetOlder(time.Now().Add(time.Second), key)
}

// ForgetOlder is Forget for those of the profiles that were fetched before a time.
func (c personCache) ForgetOlder(than time.Time, keys ...nostr.PubKey) {
	c.sequence.Lock()
	defer c.sequence.Unlock()
	for _, key := range keys {
		if p, ok := c.people.Peek(key); ok && p.fetched.Before(than) {
			p.fetched, p.changed = time.Time{}, c.sequence.next()
			c.people.Add(key, p)
		}
	}
}

// MissingPeople returns the filters that fetch those of the keys that are not cached.
func (c personCache) MissingPeople(keys ...nostr.PubKey) []nostr.Filter {
	missing := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(keys))), func(k nostr.PubKey) bool {
		return !k.Valid() || time.Since(c.Person(k).fetched) < cacheLife
	})
	var filters []nostr.Filter
	for chunk := range slices.Chunk(missing, keysPerFilter) {
		filters = append(filters, nostr.Filter{Kinds: []nostr.Kind{nostr.KindProfile, nostr.KindAgentRecord}, Authors: chunk})
	}
	return filters
}

// learn caches what the relay answered to those of the filters that ask for profiles. That a key has no profile is cached too.
func (c personCache) learn(started sequenceNumber, filters []nostr.Filter, events []nostr.Event) {
	asked := map[nostr.PubKey]*Person{}
	for _, f := range filters {
		if slices.Contains(f.Kinds, nostr.KindProfile) {
			for _, key := range f.Authors {
				asked[key] = &Person{fetched: time.Now(), asked: started}
			}
		}
	}
	for i := range events {
		if p := asked[events[i].PubKey]; p != nil {
			p.read(&events[i])
		}
	}
	c.sequence.Lock()
	defer c.sequence.Unlock()
	for key, p := range asked {
		cached, _ := c.people.Peek(key)
		if p.changed = cached.changed; p.changed > started {
			p.fetched = time.Time{}
		}
		if cached.asked < started {
			c.people.Add(key, *p)
		}
	}
}
