package buzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"buzz-hermes-acp/runtime/nostr"
)

// Desk reads and writes one channel as the agent, and can reach no other.
type Desk struct {
	t     *Teammate
	place Place // where the turn's answer will go; for a desk without a turn, the top level
	// guarded counts a post that wakes an agent as a hop.
	guarded bool
}

func (t *Teammate) turnDesk(p Place) *Desk { return &Desk{t: t, place: p, guarded: true} }

// ErrNoChannel means that a name or id is not that of exactly one channel.
var ErrNoChannel = errors.New("no such channel")

// Desk returns the desk of a channel, given its id or the name of one that the agent is in.
// A model's posts must be guarded, so that they cannot keep a loop of agents going.
func (t *Teammate) Desk(ctx context.Context, channel string, guarded bool) (*Desk, error) {
	channel = strings.TrimPrefix(strings.TrimSpace(channel), "#")
	c, err := t.findChannel(ctx, channel)
	if err != nil {
		return nil, err
	}
	return &Desk{t: t, place: Place{Channel: c.ID, DM: c.DM, Forum: c.Forum}, guarded: guarded}, nil
}

func (t *Teammate) findChannel(ctx context.Context, wanted string) (Channel, error) {
	if wanted != "" && wanted == string(t.opts.Group) {
		c, _ := t.Channel(ctx, t.opts.Group) // a plain relay need not describe its groups
		return c, nil
	}
	if id, err := uuid.Parse(wanted); err == nil {
		return t.Channel(ctx, nostr.ChannelID(id.String()))
	}
	channels, err := t.Channels(ctx)
	if err != nil {
		return Channel{}, err
	}
	var names, ids []string
	var match Channel
	for _, c := range channels {
		if string(c.ID) == wanted {
			return c, nil
		} else if c.DM || c.Archived {
			continue
		}
		if names = append(names, c.Name); strings.EqualFold(c.Name, wanted) {
			match, ids = c, append(ids, string(c.ID))
		}
	}
	switch len(ids) {
	case 1:
		return match, nil
	case 0:
		return Channel{}, fmt.Errorf("%w: the agent is in none called %q, only in %q", ErrNoChannel, wanted, names)
	default:
		return Channel{}, fmt.Errorf("%w: several are called %q, so give one of their ids: %s", ErrNoChannel, wanted, strings.Join(ids, ", "))
	}
}

// Message is a message as the tools show it.
type Message struct {
	ID     nostr.ID     `json:"id"`
	Thread nostr.ID     `json:"thread,omitempty"` // its root, if it is a reply
	Author string       `json:"author"`
	Key    nostr.PubKey `json:"author_key"`
	Agent  bool         `json:"agent,omitempty"`
	Time   time.Time    `json:"time"`
	Text   string       `json:"text"`
}

// Thread returns the root and the newest replies, up to limit, of the thread that holds a message.
// An empty id means the turn's own thread. A time that is not zero leaves out what is later.
func (d *Desk) Thread(ctx context.Context, id nostr.ID, limit int, until nostr.Timestamp) ([]Message, error) {
	root := d.place.Thread.Root
	if id != "" {
		e, err := d.find(ctx, id)
		if err != nil {
			return nil, err
		}
		root = replyPlace(e, false).Thread.Root
	} else if root == "" {
		return d.Recent(ctx, limit, until)
	}
	replies := d.messages(limit, until)
	replies.Refs = []nostr.ID{root}
	return d.read(ctx, replies, byID(d.place.Channel, root))
}

// Recent returns the channel's newest messages, oldest first.
func (d *Desk) Recent(ctx context.Context, limit int, until nostr.Timestamp) ([]Message, error) {
	return d.read(ctx, d.messages(limit, until))
}

// Search returns the channel's messages that match some words, oldest first.
func (d *Desk) Search(ctx context.Context, words string, limit int) ([]Message, error) {
	f := d.messages(limit, 0)
	f.Search = words
	return d.read(ctx, f)
}

func (d *Desk) messages(limit int, until nostr.Timestamp) nostr.Filter {
	return nostr.Filter{Kinds: nostr.MessageKinds(), Channels: []nostr.ChannelID{d.place.Channel}, Limit: limit, Until: until}
}

func (d *Desk) read(ctx context.Context, filters ...nostr.Filter) ([]Message, error) {
	events, err := d.t.query(ctx, filters...)
	if err != nil || len(events) == 0 {
		return []Message{}, err
	}
	edits := nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}, Channels: []nostr.ChannelID{d.place.Channel}}
	for _, e := range events {
		edits.Refs = append(edits.Refs, e.ID)
	}
	more, err := d.t.lookUp(ctx, append(d.t.known.missingPeople(authors(events)), edits)...)
	if err != nil {
		return nil, err
	}
	var messages []Message
	for _, e := range applyEdits(append(events, slices.DeleteFunc(more, func(e nostr.Event) bool { return !edits.Matches(&e) })...)) {
		messages = append(messages, Message{
			ID: e.ID, Thread: e.Thread().Root, Author: d.t.known.person(e.PubKey).Name, Key: e.PubKey,
			Agent: d.t.ByAgent(&e), Time: e.CreatedAt.Time(), Text: d.t.mask(Text(&e)),
		})
	}
	return messages, nil
}

// Members returns the channel's members.
func (d *Desk) Members(ctx context.Context) ([]Person, error) {
	return d.t.members(ctx, d.place.Channel)
}

// Canvas returns the channel's shared document, or "" if it has none.
func (d *Desk) Canvas(ctx context.Context) (string, error) {
	latest, err := d.latest(ctx, nostr.KindCanvas)
	return d.t.mask(latest.Content), err
}

// latest returns the channel's newest event of a kind that refers to refs, or the zero event.
func (d *Desk) latest(ctx context.Context, kind nostr.Kind, refs ...nostr.ID) (nostr.Event, error) {
	events, err := d.t.query(ctx, nostr.Filter{Kinds: []nostr.Kind{kind}, Channels: []nostr.ChannelID{d.place.Channel}, Refs: refs, Limit: 1})
	if len(events) == 0 {
		return nostr.Event{}, err
	}
	return events[len(events)-1], err
}

// ErrNoMessage means that an id is not that of a message in the desk's channel.
var ErrNoMessage = errors.New("no such message in this channel")

// find gives the same error for another channel's message as for one that does not exist.
func (d *Desk) find(ctx context.Context, id nostr.ID) (*nostr.Event, error) {
	if id = nostr.ID(strings.ToLower(strings.TrimSpace(string(id)))); !id.Valid() {
		return nil, fmt.Errorf("%w: an id is 64 hex digits", ErrNoMessage)
	}
	e, err := d.t.fetch(ctx, d.place.Channel, id)
	if err == nil && (e == nil || !slices.Contains(nostr.MessageKinds(), e.Kind)) {
		err = fmt.Errorf("%w: %s", ErrNoMessage, id)
	}
	return e, err
}
