// Package workflow decides whether a message that a Buzz workflow posted speaks for the workflow's
// owner. A workflow can copy anybody's words into its message, so a mention there proves nothing:
// the agent must be named in the text that the owner stored.
package workflow

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/buzz/address"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
)

const (
	infoAttempts = 3
	// infoTimeout is how long a message waits for the relay's description. A proxy may hide that for
	// good, and the rest of the channel waits behind the message.
	infoTimeout nostr.Timestamp = 2 * 60

	notNamed = "the workflow's own text does not name the agent"
)

// Checker is safe for concurrent use. After an error nothing was decided, and the caller should ask again.
type Checker struct {
	Relay     *relay.Client
	Directory *directory.Directory
	Names     *address.Resolver

	relayKey atomic.Pointer[nostr.PubKey] // once it is known
}

// Owner returns the owner of the workflow that posted e, or "" if none did. Anyone can write a
// workflow's tags, so they count only under the relay's signature.
func (c *Checker) Owner(ctx context.Context, e *nostr.Event) (nostr.PubKey, error) {
	if !message.IsWorkflow(e) {
		return "", nil
	}
	key, err := c.fetchRelayKey(ctx, e.Channel())
	if key != e.PubKey {
		return "", err
	}
	return message.ClaimedWorkflowOwner(e), nil
}

// fetchRelayKey returns the key that the relay names as its own, or else the one that signs a
// channel's description. It is "" on a relay that has neither.
func (c *Checker) fetchRelayKey(ctx context.Context, channel nostr.ChannelID) (nostr.PubKey, error) {
	if key := c.relayKey.Load(); key != nil {
		return *key, nil
	}
	if info, _ := c.Relay.Info(ctx); info.Self != "" {
		c.relayKey.Store(&info.Self)
		return info.Self, nil
	}
	descriptions, err := c.Relay.Query(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindChannel}, Subjects: []nostr.ChannelID{channel}})
	if len(descriptions) != 1 {
		return "", err
	}
	return descriptions[0].PubKey, nil
}

// Refusal returns why the agent must not act on a message of the owner's workflow, or "". A command
// to this program must be the owner's to the last letter.
func (c *Checker) Refusal(ctx context.Context, e *nostr.Event, owner nostr.PubKey, isCommand bool) (string, error) {
	tagged := message.IsWorkflowMention(e, c.Directory.Self())
	if tagged && !isCommand {
		return "", nil
	}
	if !tagged {
		if refusal, err := c.missingTagRefusal(ctx, e); refusal != "" || err != nil {
			return refusal, err
		}
	}
	definitions, err := c.fetchDefinitions(ctx, e.Channel(), owner)
	if err != nil {
		return "", fmt.Errorf("cannot fetch the workflow's definition: %w", err)
	}
	c.Names.ExpireNames(e, c.Directory.Self())
	members, err := c.Names.LoadMembers(ctx, e.Channel())
	if err != nil {
		return "", err
	}
	return judge(e, definitions, func(t template) bool {
		return c.Names.NamesAgent(t.ownText(), members) && (!isCommand || string(t) == e.Content)
	}), nil
}

// Template returns the stored text from which one of an owner's workflows made a message. It returns "" if
// the relay does not say, or if different texts can give the same message.
func (c *Checker) Template(ctx context.Context, e *nostr.Event, owner nostr.PubKey) string {
	definitions, _ := c.fetchDefinitions(ctx, e.Channel(), owner)
	var found []template
	for _, d := range definitions {
		found = append(found, d.sourcesOf(e)...)
	}
	if len(slices.Compact(found)) != 1 {
		return ""
	}
	return string(found[0])
}

// missingTagRefusal refuses a message if the relay tags the agents that an owner named, and so has left ours out.
func (c *Checker) missingTagRefusal(ctx context.Context, e *nostr.Event) (string, error) {
	if message.HasWorkflowMentions(e) {
		return notNamed, nil
	}
	policy := retry.Policy{First: time.Second / 2, Longest: time.Second, Attempts: infoAttempts}
	info, err := retry.Do(ctx, policy, func() (relay.Info, error) { return c.Relay.Info(ctx) })
	switch {
	case info.TagsWorkflowMentions:
		return notNamed + ", or the relay does not let this run direct agents", nil
	case err == nil, relay.IsFinal(err):
		return "", nil
	case nostr.Now()-e.CreatedAt > infoTimeout && ctx.Err() == nil:
		return "the relay does not say which workflows may direct agents: " + err.Error(), nil
	}
	return "", fmt.Errorf("cannot ask the relay which workflows may direct agents: %w", err)
}

// fetchDefinitions returns an owner's workflows in a channel. The relay lets no others post there in the owner's name.
func (c *Checker) fetchDefinitions(ctx context.Context, channel nostr.ChannelID, owner nostr.PubKey) ([]definition, error) {
	authors := []nostr.PubKey{owner}
	events, err := c.Relay.QueryAll(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindWorkflow}, Authors: authors, Channels: []nostr.ChannelID{channel}})
	if len(events) == 0 {
		return nil, err
	}
	deletions, err := c.Relay.QueryAll(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindDelete}, Authors: authors, Since: events[0].CreatedAt})
	definitions := make([]definition, len(events))
	for i := range events {
		definitions[i] = readDefinition(&events[i], deletions)
	}
	return definitions, err
}

// judge returns why a message is not the owner's instruction, or "". The message does not say which
// step posted it, so every step that can have done so must be one that instructs.
func judge(e *nostr.Event, definitions []definition, instructs func(template) bool) string {
	var found bool
	var doubt string
	for _, d := range definitions {
		// A date that is still to come shows a fast clock, and not a later change.
		if d.savedAt > e.CreatedAt && d.savedAt <= nostr.Now() {
			doubt = fmt.Sprintf("the workflow %q was saved after the message, so the text that posted it is unknown", message.Name(d.name))
		}
		for _, t := range d.sourcesOf(e) {
			if instructs(t) {
				found = true
			} else {
				doubt = fmt.Sprintf("the workflow %q can post the same words without its owner having written them; begin its text with words of its own", message.Name(d.name))
			}
		}
	}
	if !found {
		return notNamed + ", or does not hold the whole command"
	}
	return doubt
}
