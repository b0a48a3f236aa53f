package testenv

import (
	"context"
	"fmt"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/textutil"
)

// Posts reads what the agent has published on the fake relay, in order of arrival. Deleted and
// replaced events are left out. So are status messages and their edits, which any turn has on a busy
// machine; [Posts.Statuses] reads those.
type Posts struct {
	// Author is the agent's key. A test sets it if the binary has made a key of its own.
	Author nostr.PubKey
	env    *Env
}

// Filter matches the agent's events of some kinds, or its messages if no kind is given.
func (p *Posts) Filter(kinds ...nostr.Kind) nostr.Filter {
	if kinds == nil {
		kinds = nostr.MessageKinds()
	}
	return nostr.Filter{Kinds: kinds, Authors: []nostr.PubKey{p.Author}}
}

// Messages returns the agent's messages in every channel.
func (p *Posts) Messages() []nostr.Event { return p.events(p.Filter()) }

func (p *Posts) events(f nostr.Filter) []nostr.Event { return withoutStatus(p.env.Relay.Events(f)) }

func withoutStatus(events []nostr.Event) []nostr.Event {
	return slices.DeleteFunc(events, message.IsProgress)
}

// AwaitMessages returns [Posts.Messages] as soon as there are at least n. If ctx ends first, it returns
// those there are and an error.
func (p *Posts) AwaitMessages(ctx context.Context, n int) ([]nostr.Event, error) {
	for ctx.Err() == nil {
		if messages := p.Messages(); len(messages) >= n {
			return messages, nil
		}
		// A status message may fill the count, and then go. So this wait is short, and its end proves nothing.
		waiting, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		_, _ = p.env.Relay.Await(waiting, p.Filter(), n+len(p.Statuses()))
		cancel()
	}
	messages := p.Messages()
	return messages, fmt.Errorf("%d of %d messages: %w", len(messages), n, ctx.Err())
}

// Statuses returns the status messages that are there now, as they were first posted.
func (p *Posts) Statuses() []nostr.Event {
	return withTag(p.env.Relay.Events(p.Filter()), "notice", "progress")
}

// OfKind returns the agent's events of one kind.
func (p *Posts) OfKind(kind nostr.Kind) []nostr.Event { return p.events(p.Filter(kind)) }

// Texts returns the contents of the agent's messages.
func (p *Posts) Texts() []string { return Contents(p.Messages()) }

// TextsIn returns the contents of the agent's events of one kind in one channel.
func (p *Posts) TextsIn(channel nostr.ChannelID, kind nostr.Kind) []string {
	filter := p.Filter(kind)
	filter.Channels = []nostr.ChannelID{channel}
	return Contents(p.events(filter))
}

// Contents returns the text of each event.
func Contents(events []nostr.Event) (texts []string) {
	for _, e := range events {
		texts = append(texts, e.Content)
	}
	return texts
}

func withTag(events []nostr.Event, tag, value string) []nostr.Event {
	return slices.DeleteFunc(events, func(e nostr.Event) bool { return !e.Tags.Has(tag, value) })
}

// Answers returns the messages that answer a message.
func (p *Posts) Answers(to nostr.Event) []nostr.Event {
	return withTag(p.Messages(), "trigger", string(to.ID))
}

// Answer returns the answer to a message, and ends the test unless there is exactly one.
func (p *Posts) Answer(to nostr.Event) nostr.Event {
	p.env.T.Helper()
	answers := p.Answers(to)
	if len(answers) != 1 {
		p.env.T.Fatalf("%.80q has %d answers; the agent said %.300q", to.Content, len(answers), p.Texts())
	}
	return answers[0]
}

// AwaitAnswer is [Posts.Answer], once there is one.
func (p *Posts) AwaitAnswer(to nostr.Event) nostr.Event {
	p.env.T.Helper()
	check.Eventually(p.env.T, "the answer to "+textutil.OneLine(to.Content, 80), func() bool { return len(p.Answers(to)) > 0 })
	return p.Answer(to)
}

// Notices returns the messages that are tagged as notices with a purpose, such as "failure".
func (p *Posts) Notices(purpose string) []nostr.Event {
	return withTag(p.Messages(), "notice", purpose)
}

// AwaitNotice waits for the nth notice with a purpose, counting from one.
func (p *Posts) AwaitNotice(purpose string, n int) nostr.Event {
	p.env.T.Helper()
	var notices []nostr.Event
	check.Eventually(p.env.T, "a notice of "+purpose, func() bool {
		notices = p.Notices(purpose)
		return len(notices) >= n
	})
	return notices[n-1]
}

// AwaitEdit waits for the nth edit of a message, counting from one, and returns its text.
func (p *Posts) AwaitEdit(of nostr.Event, n int) string {
	p.env.T.Helper()
	edits, err := p.env.Relay.Await(p.env.Context(), nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}, Refs: []nostr.ID{of.ID}}, n)
	check.NoError(p.env.T, err)
	return edits[n-1].Content
}

// Attachments returns the contents of a message's files by their names.
func (p *Posts) Attachments(e nostr.Event) map[string]string {
	client := p.env.Relay.Client(p.env.Owner)
	defer client.Close()
	files := map[string]string{}
	for _, blob := range client.Media.Attachments(&e) {
		files[blob.Name] = string(p.env.Relay.Blob(blob.SHA256))
	}
	return files
}

// Current returns the content of the agent's replaceable event of a kind, or "{}" if it has none.
func (p *Posts) Current(kind nostr.Kind) string {
	if events := p.OfKind(kind); len(events) > 0 {
		return events[0].Content
	}
	return "{}"
}

// DirectoryRecord is what the agent publishes so that clients offer it in completion.
type DirectoryRecord struct {
	Name      string            `json:"name"`
	Channels  []nostr.ChannelID `json:"channel_ids"`
	RespondTo string            `json:"respond_to"`
	Allowlist []nostr.PubKey    `json:"respond_to_allowlist"`
}

// DirectoryRecord returns the agent's record, which is empty if it has published none.
func (p *Posts) DirectoryRecord() DirectoryRecord {
	p.env.T.Helper()
	return Decode[DirectoryRecord](p.env.T, p.Current(nostr.KindAgentRecord))
}
