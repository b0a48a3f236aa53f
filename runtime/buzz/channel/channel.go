// Package channel reads and writes one channel as the agent, for the model's tools and for the
// command line.
package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/files"
	"buzz-hermes-acp/runtime/buzz/hops"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// ErrNoChannel means that a name or id is not that of exactly one channel.
var ErrNoChannel = errors.New("no such channel")

// Opener makes clients for one agent. It is safe for concurrent use.
type Opener struct {
	Store     *store.Store
	Directory *directory.Directory
	Signer    *message.Signer
	Outbox    *outbox.Outbox
	Files     *files.Carrier
	Hops      *hops.Limiter
	Rights    *rights.Checker
	Scope     message.Scope
	// Group is a channel that is known by its id even if the relay lists no members.
	Group nostr.ChannelID
}

// Client reads and writes one channel, and can reach no other.
type Client struct {
	opener *Opener
	place  message.Place  // where the turn's answer will go; for a client without a turn, the top level
	askers []nostr.PubKey // of the turn
	// byModel counts a post that wakes an agent as a hop, so that a model cannot keep a loop going.
	byModel bool
}

// ForTurn returns the client that the model gets during the turn that answers some requests.
func (o *Opener) ForTurn(requests []message.Request) *Client {
	return &Client{opener: o, place: requests[len(requests)-1].Place, askers: message.Contributors(requests), byModel: true}
}

// Open returns a person's client for a channel, given its id or the name of one that the agent is in.
func (o *Opener) Open(ctx context.Context, channel string) (*Client, error) {
	c, err := o.Find(ctx, channel)
	if err != nil {
		return nil, err
	}
	return &Client{opener: o, place: message.Place{Channel: c.ID, DM: c.DM, Forum: c.Forum}}, nil
}

// OpenForModel is [Opener.Open] for a model that works outside any turn, as a scheduled job does.
func (o *Opener) OpenForModel(ctx context.Context, channel string) (*Client, error) {
	c, err := o.Open(ctx, channel)
	if err != nil {
		return nil, err
	}
	c.byModel = true
	return c, nil
}

// Find returns the channel that [Opener.Open] would open.
func (o *Opener) Find(ctx context.Context, wanted string) (directory.Channel, error) {
	wanted = directory.ChannelName(wanted)
	if wanted != "" && wanted == string(o.Group) {
		c, _ := o.Directory.FetchChannel(ctx, o.Group) // a plain relay need not describe its groups
		return c, nil
	}
	if id, err := uuid.Parse(wanted); err == nil {
		return o.Directory.FetchChannel(ctx, nostr.ChannelID(id.String()))
	}
	channels, err := o.Directory.FetchJoined(ctx)
	if err != nil {
		return directory.Channel{}, err
	}
	channels = slices.DeleteFunc(channels, func(c directory.Channel) bool { return c.Archived && string(c.ID) != wanted })
	found, err := directory.Find(channels, wanted)
	if errors.Is(err, directory.ErrUnknownChannel) {
		var names []string
		for _, c := range directory.WithoutDMs(channels) {
			names = append(names, c.Name)
		}
		err = fmt.Errorf("the agent is in none called %q, only in %q", wanted, names)
		if names == nil {
			err = fmt.Errorf("the agent is in no channel yet; add it to %q in Buzz", wanted)
		}
	}
	if err != nil {
		return found, fmt.Errorf("%w: %w", ErrNoChannel, err)
	}
	return found, nil
}
