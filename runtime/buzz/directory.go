package buzz

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/runtime/nostr"
)

const (
	directorySize = 4096
	// directoryLife is how long a renamed person or a changed role may go unnoticed.
	directoryLife = 5 * time.Minute
	maxName       = 64
	// peoplePerFilter keeps a profile and an agent record for each within the relay's page.
	peoplePerFilter = 400
)

// Person is what the relay says about a key.
type Person struct {
	Key     nostr.PubKey
	Name    string // the display name, on one line; "" if there is no profile
	Handle  string
	Agent   bool
	Owner   nostr.PubKey // who vouches for the agent, verified
	fetched time.Time
}

// Channel is what the relay says about a channel.
type Channel struct {
	ID                  nostr.ChannelID
	Name                string
	Described           bool // the relay has a description, without which the rest is unknown
	DM, Forum, Archived bool
	Members, Bots       []nostr.PubKey
	fetched             time.Time
}

// directory caches people and channels. Callers add its filters to a query that they make anyway.
type directory struct {
	people   *lru.Cache[nostr.PubKey, Person]
	channels *lru.Cache[nostr.ChannelID, Channel]
	dms      *lru.Cache[nostr.ChannelID, bool] // a channel never changes its type
	// printed are the harness's names for people, which a steer lacks and the relay may not give.
	printed *lru.Cache[nostr.PubKey, string]
}

func newDirectory() *directory {
	people, _ := lru.New[nostr.PubKey, Person](directorySize) // fails only for a size below one
	channels, _ := lru.New[nostr.ChannelID, Channel](directorySize)
	dms, _ := lru.New[nostr.ChannelID, bool](directorySize)
	printed, _ := lru.New[nostr.PubKey, string](directorySize)
	return &directory{people, channels, dms, printed}
}

func (d *directory) person(key nostr.PubKey) Person {
	p, _ := d.people.Get(key)
	p.Key = key
	return p
}

func (d *directory) channel(id nostr.ChannelID) Channel {
	c, _ := d.channels.Get(id)
	c.ID = id
	return c
}

func (d *directory) missingPeople(keys []nostr.PubKey) []nostr.Filter {
	missing := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(keys))), func(k nostr.PubKey) bool {
		return !k.Valid() || time.Since(d.person(k).fetched) < directoryLife
	})
	var filters []nostr.Filter
	for chunk := range slices.Chunk(missing, peoplePerFilter) {
		filters = append(filters, nostr.Filter{Kinds: []nostr.Kind{nostr.KindProfile, nostr.KindAgentRecord}, Authors: chunk})
	}
	return filters
}

func (d *directory) missingChannel(id nostr.ChannelID) []nostr.Filter {
	if time.Since(d.channel(id).fetched) < directoryLife {
		return nil
	}
	return []nostr.Filter{channelFilter(id)}
}

func channelFilter(ids ...nostr.ChannelID) nostr.Filter {
	return nostr.Filter{Kinds: []nostr.Kind{nostr.KindChannel, nostr.KindMembers}, Subjects: ids}
}

// learn records the answer to its own filters among those given, absences included.
func (d *directory) learn(filters []nostr.Filter, events []nostr.Event) {
	people, channels := map[nostr.PubKey]*Person{}, map[nostr.ChannelID]*Channel{}
	for _, f := range filters {
		if slices.Contains(f.Kinds, nostr.KindProfile) {
			for _, key := range f.Authors {
				people[key] = &Person{fetched: time.Now()}
			}
		}
		for _, id := range f.Subjects {
			channels[id] = &Channel{fetched: time.Now()}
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
		}
		_ = json.Unmarshal([]byte(e.Content), &profile) // a field of the wrong type costs only itself
		p.Name, p.Handle, p.Owner = oneLine(cmp.Or(profile.DisplayName, profile.Name)), oneLine(profile.Name), e.Owner()
		p.Agent = p.Agent || profile.Bot || p.Owner != ""
	}
}

func (c *Channel) read(e *nostr.Event) {
	switch e.Kind {
	case nostr.KindChannel:
		c.Name, c.Archived = oneLine(e.Tags.Value("name")), e.Tags.Has("archived", "true")
		c.Described, c.DM, c.Forum = true, e.Tags.Has("t", "dm"), e.Tags.Has("t", "forum")
	case nostr.KindMembers:
		c.Members, c.Bots = nil, nil
		for _, tag := range e.Tags.Named("p") {
			if key := nostr.PubKey(tag.At(1)); key.Valid() {
				c.Members = append(c.Members, key)
				if tag.At(3) == "bot" {
					c.Bots = append(c.Bots, key)
				}
			}
		}
	}
}

func oneLine(name string) string {
	return fmt.Sprintf("%.*s", maxName, strings.Join(strings.Fields(name), " "))
}

// lookUp runs filters, if there are any, and lets the directory learn from the answer.
func (t *Teammate) lookUp(ctx context.Context, filters ...nostr.Filter) ([]nostr.Event, error) {
	if len(filters) == 0 {
		return nil, nil
	}
	events, err := t.query(ctx, filters...)
	if err == nil {
		t.known.learn(filters, events)
	}
	return events, err
}

// meet fetches the profiles that are not cached. If it cannot, people go by their keys.
func (t *Teammate) meet(ctx context.Context, keys []nostr.PubKey) {
	if _, err := t.lookUp(ctx, t.known.missingPeople(keys)...); err != nil {
		t.log.Debug("cannot fetch profiles", "err", err)
	}
}

// Person looks a key up.
func (t *Teammate) Person(ctx context.Context, key nostr.PubKey) (Person, error) {
	_, err := t.lookUp(ctx, t.known.missingPeople([]nostr.PubKey{key})...)
	return t.known.person(key), err
}

// Channel looks a channel up.
func (t *Teammate) Channel(ctx context.Context, id nostr.ChannelID) (Channel, error) {
	_, err := t.lookUp(ctx, t.known.missingChannel(id)...)
	return t.known.channel(id), err
}

// Channels returns the channels that the agent is a member of, fetched anew.
func (t *Teammate) Channels(ctx context.Context) ([]Channel, error) {
	lists, err := t.opts.Relay.QueryAll(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindMembers}, Mentions: []nostr.PubKey{t.self}})
	if err != nil {
		return nil, err
	}
	var ids []nostr.ChannelID
	for _, list := range lists {
		ids = append(ids, nostr.ChannelID(list.Tags.Value("d")))
	}
	slices.Sort(ids)
	var channels []Channel
	for chunk := range slices.Chunk(slices.Compact(ids), peoplePerFilter) {
		if _, err := t.lookUp(ctx, channelFilter(chunk...)); err != nil {
			return nil, err
		}
		for _, id := range chunk {
			channels = append(channels, t.known.channel(id))
		}
	}
	return channels, nil
}

// isDM fails rather than guess, since a wrong guess would split a conversation's memory.
func (t *Teammate) isDM(ctx context.Context, id nostr.ChannelID, hint ChannelType) (bool, error) {
	if hint != UnknownChannel {
		t.known.dms.Add(id, hint == DirectChannel)
	}
	if dm, ok := t.known.dms.Get(id); ok || t.opts.Relay == nil {
		return dm, nil
	}
	c, err := t.Channel(ctx, id)
	if err != nil {
		return false, fmt.Errorf("cannot ask the relay what kind of channel this is: %w", err)
	}
	return c.DM, nil
}

// ByAgent reports whether a program wrote e, as far as its tags and the cached directory show.
func (t *Teammate) ByAgent(e *nostr.Event) bool {
	return t.isAgent(e.PubKey, e.Channel()) || isOursInKind(e) || isWorkflow(e) ||
		e.Tags.Value("auth") != "" || e.Tags.Has("client", clientName)
}

func (t *Teammate) isAgent(key nostr.PubKey, in nostr.ChannelID) bool {
	return key == t.self || t.known.person(key).Agent || slices.Contains(t.known.channel(in).Bots, key)
}

func isWorkflow(e *nostr.Event) bool { return e.Tags.Has("buzz:workflow", "true") }

func authors(events []nostr.Event) []nostr.PubKey {
	keys := make([]nostr.PubKey, len(events))
	for i := range events {
		keys[i] = events[i].PubKey
	}
	return keys
}
