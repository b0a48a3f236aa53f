package directory

import (
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/textutil"
)

// maxAbout is how many characters are kept of a channel's description, of its topic and of its purpose.
const maxAbout = 1000

// Channel is what the relay says about a channel.
type Channel struct {
	ID                    nostr.ChannelID
	Name                  string
	About, Topic, Purpose string // each on one line
	Described             bool   // the relay has a description, without which the rest is unknown
	DM, Forum, Archived   bool
	Private               bool // only its members can read it
	ViewOnly              bool // whoever joins it is a guest, who may not post
	Members, Bots         []nostr.PubKey
	guests                []nostr.PubKey
	guestRule             guestRule
	fetched               time.Time
	// The queries that brought the members and the description.
	membersQuery, descriptionQuery sequenceNumber
}

func (c *Channel) read(e *nostr.Event) {
	switch e.Kind {
	case nostr.KindChannel:
		c.Name, c.Archived = message.Name(e.Tags.Value("name")), e.Tags.Has("archived", "true")
		line := func(tag string) string { return textutil.OneLine(e.Tags.Value(tag), maxAbout) }
		c.About, c.Topic, c.Purpose = line("about"), line("topic"), line("purpose")
		c.Private = e.Tags.Named("private") != nil
		c.ViewOnly, c.guestRule = e.Tags.Has("join_role", "guest"), guestRuleOf(e)
		kind := e.Tags.Value("t") // any later t tag is a label
		c.Described, c.DM, c.Forum = true, kind == "dm", kind == "forum"
	case nostr.KindMembers:
		c.Members, c.Bots, c.guests = nil, nil, nil
		for _, tag := range e.Tags.Named("p") {
			if key := nostr.PubKey(tag.At(1)); key.Valid() {
				c.Members = append(c.Members, key)
				switch tag.At(3) {
				case "bot":
					c.Bots = append(c.Bots, key)
				case "guest":
					c.guests = append(c.guests, key)
				}
			}
		}
	}
}

// channelCache holds the channels that have been fetched. It asks the relay nothing, and is safe for concurrent use.
type channelCache struct {
	self     nostr.PubKey
	channels *lru.Cache[nostr.ChannelID, Channel]
	dms      *lru.Cache[nostr.ChannelID, bool] // never expires, since a channel keeps its type
	sequence *sequence
}

// Channel returns what is cached about a channel.
func (cc channelCache) Channel(id nostr.ChannelID) Channel {
	c, _ := cc.channels.Get(id)
	c.ID = id
	return c
}

// MissingChannel returns the filter that fetches a channel, unless it is cached.
func (cc channelCache) MissingChannel(id nostr.ChannelID) []nostr.Filter {
	if time.Since(cc.Channel(id).fetched) < cacheLife {
		return nil
	}
	return []nostr.Filter{channelFilter(id)}
}

// CurrentChannel is MissingChannel, but asks for the description of a cached channel too. It
// asks for its members as well if they are few enough for a Solo chat, or if the agent is a guest there.
func (cc channelCache) CurrentChannel(id nostr.ChannelID) []nostr.Filter {
	if c := cc.Channel(id); cc.MissingChannel(id) != nil || len(c.Members) <= maxSoloMembers || slices.Contains(c.guests, cc.self) {
		return []nostr.Filter{channelFilter(id)}
	}
	return []nostr.Filter{{Kinds: []nostr.Kind{nostr.KindChannel}, Subjects: []nostr.ChannelID{id}}}
}

// FreshChannel returns the filter that fetches a channel and its members, even if they are cached.
func (channelCache) FreshChannel(id nostr.ChannelID) nostr.Filter { return channelFilter(id) }

func channelFilter(ids ...nostr.ChannelID) nostr.Filter {
	return nostr.Filter{Kinds: []nostr.Kind{nostr.KindChannel, nostr.KindMembers}, Subjects: ids}
}

// SetDM records whether a channel is a direct message, for a caller that knows.
func (cc channelCache) SetDM(id nostr.ChannelID, dm bool) { cc.dms.Add(id, dm) }

// learn caches what the relay answered to those of the filters that ask for channels.
func (cc channelCache) learn(started sequenceNumber, filters []nostr.Filter, events []nostr.Event) {
	cc.sequence.Lock()
	defer cc.sequence.Unlock()
	asked := map[nostr.ChannelID]*Channel{}
	for _, f := range filters {
		for _, id := range f.Subjects {
			c := cc.Channel(id)
			hasMembers := slices.Contains(f.Kinds, nostr.KindMembers)
			switch {
			case c.membersQuery > started, c.descriptionQuery > started && !hasMembers:
				continue
			case c.descriptionQuery > started:
				c.Members, c.Bots, c.guests, c.fetched, c.membersQuery = nil, nil, nil, time.Now(), started
			case hasMembers:
				c = Channel{fetched: time.Now(), membersQuery: started, descriptionQuery: started}
			default:
				c.descriptionQuery = started
			}
			asked[id] = &c
		}
	}
	for i := range events {
		if c := asked[nostr.ChannelID(events[i].Tags.Value("d"))]; c != nil && (events[i].Kind != nostr.KindChannel || c.descriptionQuery == started) {
			c.read(&events[i])
		}
	}
	for id, c := range asked {
		if c.Described {
			cc.SetDM(id, c.DM)
		} else {
			c.fetched = time.Time{} // a new channel's description follows its first events
		}
		cc.channels.Add(id, *c)
	}
}
