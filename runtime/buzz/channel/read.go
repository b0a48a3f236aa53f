package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
)

// Message is a message as the tools show it.
type Message struct {
	ID     nostr.ID     `json:"id"`
	Thread nostr.ID     `json:"thread,omitempty"` // its root, if it is a reply
	Author string       `json:"author"`
	Key    nostr.PubKey `json:"author_key"`
	Agent  bool         `json:"agent,omitempty"`
	// Untrusted marks what a guest wrote, what the guests' model answered in the agent's name, and what quotes a hirer.
	Untrusted bool      `json:"untrusted,omitempty"`
	Time      time.Time `json:"time"`
	Text      string    `json:"text"`
}

// Thread returns the root and the newest replies, up to limit, of the thread that holds a message.
// An empty id means the turn's own thread. A time that is not zero leaves out what is later.
func (c *Client) Thread(ctx context.Context, id nostr.ID, limit int, until nostr.Timestamp) ([]Message, error) {
	root := c.place.Thread.Root
	if id != "" {
		e, err := c.find(ctx, id)
		if err != nil {
			return nil, err
		}
		root = message.FlatThread(e).Root
	} else if root == "" {
		return c.Recent(ctx, limit, until)
	}
	replies := c.messages(limit, until)
	replies.Refs = []nostr.ID{root}
	return c.read(ctx, replies, nostr.Filter{IDs: []nostr.ID{root}, Channels: replies.Channels})
}

// Recent returns the channel's newest messages, oldest first.
func (c *Client) Recent(ctx context.Context, limit int, until nostr.Timestamp) ([]Message, error) {
	return c.read(ctx, c.messages(limit, until))
}

// Search returns the channel's messages that match some words, oldest first.
func (c *Client) Search(ctx context.Context, words string, limit int) ([]Message, error) {
	f := c.messages(limit, 0)
	f.Search = words
	return c.read(ctx, f)
}

func (c *Client) messages(limit int, until nostr.Timestamp) nostr.Filter {
	return nostr.Filter{Kinds: nostr.MessageKinds(), Channels: []nostr.ChannelID{c.place.Channel}, Limit: limit, Until: until}
}

func (c *Client) read(ctx context.Context, filters ...nostr.Filter) ([]Message, error) {
	events, err := c.opener.Directory.Query(ctx, filters...)
	events = slices.DeleteFunc(events, message.IsProgress)
	if err != nil || len(events) == 0 {
		return []Message{}, err
	}
	edits := nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}, Channels: []nostr.ChannelID{c.place.Channel}}
	for _, e := range events {
		edits.Refs = append(edits.Refs, e.ID)
	}
	more, err := c.opener.Directory.Query(ctx, append(c.opener.Directory.MissingPeople(message.Authors(events)...), edits)...)
	if err != nil {
		return nil, err
	}
	c.opener.Rights.Load(ctx, message.Authors(events))
	var messages []Message
	for _, e := range message.ApplyEdits(append(events, slices.DeleteFunc(more, func(e nostr.Event) bool { return !edits.Matches(&e) })...)) {
		messages = append(messages, Message{
			ID: e.ID, Thread: e.Thread().Root, Author: c.opener.Directory.Person(e.PubKey).Name, Key: e.PubKey,
			Agent: c.opener.Directory.ByAgent(&e), Untrusted: c.opener.Rights.IsUntrusted(&e), Time: e.CreatedAt.Time(), Text: c.opener.Signer.Mask(message.Text(&e)),
		})
	}
	return messages, nil
}

// Members returns the channel's members.
func (c *Client) Members(ctx context.Context) ([]directory.Person, error) {
	return c.opener.Directory.FetchMembers(ctx, c.place.Channel)
}

// Canvas returns the channel's shared document, or "" if it has none.
func (c *Client) Canvas(ctx context.Context) (string, error) {
	latest, err := c.latest(ctx, nostr.KindCanvas)
	return c.opener.Signer.Mask(latest.Content), err
}

// latest returns the channel's newest event of a kind that refers to refs, or the zero event.
func (c *Client) latest(ctx context.Context, kind nostr.Kind, refs ...nostr.ID) (nostr.Event, error) {
	events, err := c.opener.Directory.Query(ctx, nostr.Filter{Kinds: []nostr.Kind{kind}, Channels: []nostr.ChannelID{c.place.Channel}, Refs: refs, Limit: 1})
	if len(events) == 0 {
		return nostr.Event{}, err
	}
	return events[len(events)-1], err
}

// ErrNoMessage means that an id is not that of a message in the client's channel.
var ErrNoMessage = errors.New("no such message in this channel")

// find gives the same error for another channel's message as for one that does not exist.
func (c *Client) find(ctx context.Context, id nostr.ID) (*nostr.Event, error) {
	id = nostr.ID(strings.ToLower(strings.TrimSpace(string(id))))
	if !id.Valid() {
		return nil, fmt.Errorf("%w: an id is 64 hex digits", ErrNoMessage)
	}
	e, err := c.opener.Directory.FetchEvent(ctx, c.place.Channel, id)
	if err == nil && (e == nil || !slices.Contains(nostr.MessageKinds(), e.Kind)) {
		err = fmt.Errorf("%w: %s", ErrNoMessage, id)
	}
	return e, err
}
