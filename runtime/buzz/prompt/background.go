package prompt

import (
	"context"
	"fmt"
	"slices"

	"buzz-hermes-acp/runtime/buzz/files"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
)

const (
	// backgroundBytes is the one budget for all that a turn is shown beside its requests: messages, files
	// and images. It keeps them from crowding out the request.
	backgroundBytes = 32 << 10
	// backgroundMessageBytes is the most of it that one message gets.
	backgroundMessageBytes = 12 << 10
	// reminderBytes is enough to recognise a message that the backend has already.
	reminderBytes = 500
)

// background is what is shown beside a turn's requests, as paragraphs.
type background struct {
	earlier   []string // notes on what is left out, and then the unseen messages, oldest first
	repliedTo []string
	files     files.Contents // the requests' own too
}

// background spends the budget. The thread's root and the messages that the requests reply to come
// first. Files get half of the rest, or more if the messages leave it, and the newest messages get the remainder.
func (b *Builder) background(ctx context.Context, t Turn, c *Context) (bg background) {
	root, room := t.Place().Thread.Root, backgroundBytes
	take := func(paragraph string) bool {
		fits := len(paragraph) <= room
		if fits {
			room -= len(paragraph)
		}
		return fits
	}
	quoted, kept, wanted := make([]string, len(c.unseen)), make([]bool, len(c.unseen)), 0
	for i, e := range c.unseen {
		quoted[i] = heading("Earlier message", b.backgroundAuthor(&e), b.position(&e, t.Place()), e.ID) + b.quoteText(&e, backgroundMessageBytes)
		kept[i] = (e.ID == root || slices.Contains(t.parents(), e.ID)) && take(quoted[i])
		if !kept[i] {
			wanted += len(quoted[i])
		}
	}
	for _, p := range c.parents {
		paragraph := b.describeParent(p)
		if !take(paragraph) {
			paragraph = fmt.Sprintf("Message %s, which a request replies to, is left out for lack of room.", p.ID)
		}
		bg.repliedTo = append(bg.repliedTo, paragraph)
	}
	attached := c.files(t.Place(), max(room/2, room-wanted))
	for i := range attached.Messages {
		attached.Messages[i].Untrusted = b.isUntrusted(&attached.Messages[i].Event)
	}
	bg.files = b.Files.Read(ctx, t.Conversation, t.events(), attached)
	room -= bg.files.BackgroundBytes

	omitted := false
	for i := range slices.Backward(quoted) {
		kept[i] = kept[i] || !omitted && take(quoted[i])
		omitted = omitted || !kept[i]
		if kept[i] {
			bg.earlier = append(bg.earlier, quoted[i])
		}
	}
	slices.Reverse(bg.earlier)
	bg.earlier = append(b.gaps(t.Place(), c, omitted), bg.earlier...)
	return bg
}

// gaps tells the model what a person in its place could read and it cannot.
func (b *Builder) gaps(p message.Place, c *Context, omitted bool) (notes []string) {
	if c.unavailable {
		return []string{"The earlier messages could not be fetched, so you may be missing some background."}
	}
	if omitted || c.truncated {
		notes = append(notes, "Some older messages are left out.")
	}
	if !c.readChannel && !b.Scope.WholeChannel(p) {
		notes = append(notes, "You are shown only this thread, and not what was said meanwhile elsewhere in the channel.")
	}
	if c.otherRequests > 0 {
		notes = append(notes, fmt.Sprintf("Messages to you that are answered separately, and are not shown here: %d.", c.otherRequests))
	}
	return notes
}

// position says which message e replies to, unless it is simply the next in a thread that is a conversation.
func (b *Builder) position(e *nostr.Event, p message.Place) string {
	switch thread, edited := e.Thread(), nostr.ID(e.Tags.Value("e")); {
	case e.Kind == nostr.KindEdit && edited.Valid() && edited != e.ID:
		return ", as the new text of message " + string(edited)
	case thread.Root != "" && thread.Root != p.Thread.Root:
		return ", in another thread, replying to message " + string(thread.Parent)
	case thread.Parent != thread.Root || thread.Parent != "" && b.Scope.WholeChannel(p):
		return ", replying to message " + string(thread.Parent)
	default:
		return ""
	}
}

func (b *Builder) describeParent(p parent) string {
	if p.PubKey == "" {
		return fmt.Sprintf("Message %s, which a request replies to, is not on the relay. It may have been deleted.", p.ID)
	}
	limit := backgroundMessageBytes
	if p.seen {
		limit = reminderBytes
	}
	return fmt.Sprintf("Message %s, which a request replies to, is from %s:\n%s", p.ID, b.backgroundAuthor(&p.Event), b.quoteText(&p.Event, limit))
}

// quoteText quotes a message within limit bytes. Secrets are masked first, or half of one could be left.
func (b *Builder) quoteText(e *nostr.Event, limit int) string {
	quote, whole := markdown.QuoteWithin(b.Runtime.Mask(message.Text(e)), limit)
	if !whole {
		quote += messageCut
	}
	return quote
}

// files orders the background by how likely its files are to matter. Those from outside the thread
// are not worth their tokens.
func (c *Context) files(p message.Place, room int) files.Background {
	bg := files.Background{Room: room}
	for _, parent := range c.parents {
		bg.Messages = append(bg.Messages, files.Source{Event: parent.Event, Again: parent.seen})
	}
	// The latest image keeps its place however many have been posted since.
	latest := min(1, len(c.recentImages))
	again := func(events []nostr.Event) {
		for _, e := range events {
			bg.Messages = append(bg.Messages, files.Source{Event: e, Again: true})
		}
	}
	again(c.recentImages[:latest])
	for _, e := range slices.Backward(c.unseen) {
		if p.DM || inThread(&e, p) {
			bg.Messages = append(bg.Messages, files.Source{Event: e})
		} else {
			bg.Unread = append(bg.Unread, e)
		}
	}
	again(c.recentImages[latest:])
	return bg
}

func inThread(e *nostr.Event, p message.Place) bool {
	return p.Thread.Root != "" && (e.ID == p.Thread.Root || e.Thread().Root == p.Thread.Root)
}
