// Package prompt writes what the model is asked in Buzz: the requests, the messages around them that
// it has not seen, and their files. All that other people wrote is quoted under its verified author.
package prompt

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/files"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// backgroundBytes and backgroundMessageBytes keep one long paste from crowding out the request,
// even on a Hermes without runs, which takes 65,536 characters.
const (
	backgroundBytes        = 32 << 10
	backgroundMessageBytes = 12 << 10
)

// Runtime is what a [Builder] needs of a [runtime.Runtime].
type Runtime interface {
	Mask(text string) string
	SkillText(message string) string
	Transcript(context.Context, runtime.ConversationID) ([]runtime.Event, error)
}

// Builder writes prompts. It is safe for concurrent use.
type Builder struct {
	Store     *store.Store
	Runtime   Runtime
	Directory *directory.Directory
	Files     *files.Exchange
	Scope     message.Scope
	Owner     nostr.PubKey // "" if unknown
	// IsControl reports whether a message is meant for this program, and so is kept from the model.
	IsControl func(*nostr.Event) bool
	Log       *slog.Logger
}

// Input returns what the model is asked, and notes for the askers about files that could not be read.
func (b *Builder) Input(ctx context.Context, t Turn, c Context) (input runtime.Input, notes []string) {
	place := t.Place()
	parts := []string{b.describePlace(place)}
	if c.unavailable {
		parts = append(parts, "The earlier messages could not be fetched, so you may be missing some background.")
	}
	parts = append(parts, b.background(c, place.Thread.Root)...)
	shown := map[nostr.ID]bool{}
	for _, r := range t.Requests {
		shown[r.ID] = true
	}
	quoteOnce := func(label string, events []nostr.Event) {
		for _, e := range events {
			if !shown[e.ID] {
				shown[e.ID], parts = true, append(parts, b.quote(label, &e, ""))
			}
		}
	}
	for _, r := range t.Requests {
		quoteOnce("Withdrawn request, which the new one replaces (do not carry it out)", r.Superseded)
		quoteOnce("Withdrawn request, which was stopped (do not carry it out, or go on with it)", r.Stopped)
	}
	for _, r := range t.Requests {
		parts = append(parts, b.Request(r))
	}
	for _, r := range t.Requests {
		quoteOnce("Newer message, which is answered separately (heed it only if it bears on your work)", r.Newer)
	}
	attached := b.Files.Read(ctx, message.Events(t.Requests), inThreadNewestFirst(c.unseen, place))
	return runtime.Input{Text: strings.Join(append(parts, attached.Paragraphs...), "\n\n"), Images: attached.Images}, attached.Notes
}

// inThreadNewestFirst picks the background whose files are worth their tokens: what was posted in
// the thread, rather than around it.
func inThreadNewestFirst(background []nostr.Event, p message.Place) (events []nostr.Event) {
	for _, e := range slices.Backward(background) {
		if p.DM || e.ID == p.Thread.Root || e.Thread().Root == p.Thread.Root {
			events = append(events, e)
		}
	}
	return events
}

func (b *Builder) describePlace(p message.Place) string {
	if p.DM {
		return "This is a direct message."
	}
	return fmt.Sprintf("This is the channel %q.", cmp.Or(b.Directory.Channel(p.Channel).Name, message.Name(string(p.Channel))))
}

// background quotes the newest unseen messages that fit, and the thread's root in any case.
func (b *Builder) background(c Context, root nostr.ID) []string {
	var parts []string
	room, omitted := backgroundBytes, c.truncated
	for _, e := range slices.Backward(c.unseen) {
		if room <= 0 && e.ID != root {
			omitted = true
			continue
		}
		e.Content = excerpt(b.Runtime.Mask(message.Text(&e)))
		part := b.quote("Earlier message", &e, "")
		parts, room = append(parts, part), room-len(part)
	}
	if omitted {
		parts = append(parts, "Some older messages are left out.")
	}
	slices.Reverse(parts)
	return parts
}

// excerpt cuts a background message. Secrets must be masked first, or half of one could be left.
func excerpt(text string) string {
	head, rest := textutil.Cut(text, backgroundMessageBytes)
	if rest == "" {
		return text
	}
	return head + "\n[the rest of this long message is left out]"
}

// Excerpts returns as much of the newest of some requests as may be quoted beside another request.
func Excerpts(requests []message.Request) []nostr.Event {
	var events []nostr.Event
	room := backgroundBytes
	for _, r := range slices.Backward(requests) {
		if e := r.Event; room > 0 {
			e.ID, e.Content = r.ID, excerpt(e.Content)
			events, room = append(events, e), room-len(e.Content)
		}
	}
	slices.Reverse(events)
	return events
}

// Request quotes one request, with the text of the local skill that it invokes, if any.
func (b *Builder) Request(r message.Request) string {
	label, e := "Request", r.Event
	if r.Resumed {
		label = "Interrupted request, to be continued (check what was already done before you repeat anything)"
	}
	e.ID = r.ID
	return b.quote(label, &e, r.Name) + b.Runtime.SkillText(b.Directory.StripMentions(&e))
}

// quote heads a message with its verified author. Anyone can choose any name, so that is a quoted
// string; the role and the key beside it are ours.
func (b *Builder) quote(label string, e *nostr.Event, name string) string {
	role := "person"
	switch {
	case e.PubKey == b.Directory.Self():
		role = "you"
	case e.PubKey == b.Owner:
		role = "your owner"
	case b.Directory.ByAgent(e):
		role = "agent or workflow"
	}
	name = cmp.Or(b.Directory.Person(e.PubKey).Name, message.Name(name), "unnamed")
	return fmt.Sprintf("%s from %q (%s, key %s), %s, id %s:\n%s",
		label, name, role, e.PubKey, e.CreatedAt.Time().Format(time.RFC3339), e.ID, markdown.Quote(e.Content))
}
