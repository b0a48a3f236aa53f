package relaytest

import (
	"slices"

	"buzz-hermes-acp/runtime/nostr"
)

// WorkflowMessage is what a workflow's step posts. The fake stores workflows but does not run them.
type WorkflowMessage struct {
	Owner   nostr.PubKey
	Channel nostr.ChannelID
	Text    string
	// Mentioned are the members whom the final text names. Named are those whom the owner's stored text names.
	Mentioned, Named []nostr.PubKey
}

// PostAsWorkflow publishes a message under the relay's key, with the tags that a workflow's has.
func (r *Relay) PostAsWorkflow(m WorkflowMessage) nostr.Event {
	tags := nostr.Tags{{"p", string(m.Owner)}, {"h", string(m.Channel)}, {"buzz:workflow", "true"}, {"buzz:workflow-owner", string(m.Owner)}}
	for _, key := range m.Mentioned {
		tags = append(tags, nostr.Tag{"p", string(key)})
		if r.state.opts.WorkflowMentions && slices.Contains(m.Named, key) {
			tags = append(tags, nostr.Tag{"buzz:workflow-mention", string(key)})
		}
	}
	e := r.state.key.Sign(nostr.Event{Kind: nostr.KindMessage, Content: m.Text, Tags: tags, CreatedAt: r.state.now()})
	r.Seed(e)
	return e
}

// WorkflowDeletion returns the unsigned event that deletes a workflow. The relay stops running the
// workflow, and goes on serving its definition.
func WorkflowDeletion(definition *nostr.Event) nostr.Event {
	return nostr.Event{Kind: nostr.KindDelete, Tags: nostr.Tags{{"a", definition.Address()}}}
}

// Workflow returns the unsigned definition of a new workflow in a channel.
func Workflow(channel nostr.ChannelID, yaml string) nostr.Event {
	return nostr.Event{Kind: nostr.KindWorkflow, Content: yaml, Tags: nostr.Tags{{"d", string(newChannelID())}, {"h", string(channel)}}}
}
