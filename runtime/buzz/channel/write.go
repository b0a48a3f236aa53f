package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/buzz/hops"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// maxDiffBytes is the relay's limit.
const maxDiffBytes = 61440

var (
	// ErrRefused means that the relay said no for good. A [Post] is then kept in the outbox.
	ErrRefused = errors.New("not posted")
	// ErrQueued means that the message is in the outbox and will go out later: do not send it again.
	ErrQueued = errors.New("the message is not on the relay yet; it waits in the outbox and will be sent, so do not send it again")
)

// Post is a message to send.
type Post struct {
	Text    string
	ReplyTo nostr.ID // any message of the thread to post in; "" for the top level
	Files   []*exchange.File
}

// Post sends a message, in several parts if it is long, and returns the first one's id.
func (c *Client) Post(ctx context.Context, p Post) (nostr.ID, error) {
	place, err := c.placeOf(ctx, p.ReplyTo)
	if err != nil {
		return "", err
	}
	if len(p.Files) > exchange.MaxFiles {
		return "", fmt.Errorf("at most %d files fit in one message", exchange.MaxFiles)
	}
	dir := c.opener.Directory
	draft := message.Draft{Place: place, Text: p.Text, Askers: c.askers, Tags: message.UnaskedTags(), Members: dir.FetchMentionable(ctx, place.Channel, p.Text)}
	for _, file := range p.Files {
		blob, err := c.opener.Files.Upload(ctx, file)
		if err != nil {
			return "", fmt.Errorf("cannot upload %q: %w", file.Name, err)
		}
		draft.Files = append(draft.Files, blob)
	}
	if place.DM {
		dir.LoadProfiles(ctx, dir.Channel(place.Channel).Members...)
	}
	draft.Notify = dir.PeopleToNotify(place, nil)
	signed := c.opener.Signer.SignDraft(draft)
	if len(signed.Parts) == 0 {
		return "", errors.New("the message is empty")
	}
	return c.send(ctx, signed, true)
}

func (c *Client) placeOf(ctx context.Context, replyTo nostr.ID) (message.Place, error) {
	place := c.place
	place.Thread = nostr.Thread{}
	if replyTo == "" {
		return place, nil
	}
	e, err := c.find(ctx, replyTo)
	if err != nil {
		return place, err
	}
	place.Thread = message.FlatThread(e)
	return place, nil
}

// Diff is a change to a repository, which Buzz shows as such.
type Diff struct {
	Text, Repo, Commit string
	File, Description  string // optional
	ReplyTo            nostr.ID
}

// PostDiff sends a diff.
func (c *Client) PostDiff(ctx context.Context, diff Diff) (nostr.ID, error) {
	if len(diff.Text) > maxDiffBytes {
		return "", fmt.Errorf("a diff may have %d bytes, and this has %d: post it file by file", maxDiffBytes, len(diff.Text))
	}
	place, err := c.placeOf(ctx, diff.ReplyTo)
	if err != nil {
		return "", err
	}
	e := place.Event(diff.Text, message.UnaskedTags()...)
	e.Kind = nostr.KindDiff
	for _, tag := range (nostr.Tags{{"repo", diff.Repo}, {"commit", diff.Commit}, {"file", diff.File}, {"description", diff.Description}}) {
		if tag[1] != "" {
			e.Tags = append(e.Tags, nostr.Tag{tag[0], c.opener.Signer.Mask(tag[1])})
		}
	}
	return c.sendEvent(ctx, e)
}

// React puts an emoji on a message.
func (c *Client) React(ctx context.Context, id nostr.ID, emoji string) (nostr.ID, error) {
	e, err := c.find(ctx, id)
	if err != nil {
		return "", err
	}
	return c.sendEvent(ctx, message.Reaction(c.place.Channel, e.ID, emoji))
}

// Edit replaces the text of a message that the model wrote.
func (c *Client) Edit(ctx context.Context, id nostr.ID, text string) (nostr.ID, error) {
	if len(text) > message.MaxBytes {
		return "", fmt.Errorf("a message may have %d bytes, and this has %d", message.MaxBytes, len(text))
	}
	e, err := c.findOwn(ctx, id)
	if err != nil {
		return "", err
	}
	edit := message.Edit(e, text)
	edit.CreatedAt, err = c.dateAfter(ctx, nostr.KindEdit, e.ID)
	if err != nil {
		return "", err
	}
	edit.CreatedAt = max(edit.CreatedAt, e.CreatedAt)
	return c.sendEvent(ctx, edit)
}

// Delete removes a message that the model wrote.
func (c *Client) Delete(ctx context.Context, id nostr.ID) (nostr.ID, error) {
	e, err := c.findOwn(ctx, id)
	if err != nil {
		return "", err
	}
	return c.sendEvent(ctx, message.Deletion(e))
}

// findOwn leaves our notices out of reach: an edited approval request would show one command while
// another was approved.
func (c *Client) findOwn(ctx context.Context, id nostr.ID) (*nostr.Event, error) {
	e, err := c.find(ctx, id)
	if err == nil && (e.PubKey != c.opener.Signer.Self() || message.WakesNobody(e)) {
		err = errors.New("only a message that you wrote can be changed")
	}
	return e, err
}

// SetCanvas replaces the channel's shared document.
func (c *Client) SetCanvas(ctx context.Context, text string) (nostr.ID, error) {
	if len(text) > message.MaxBytes {
		return "", fmt.Errorf("a canvas may have %d bytes, and this has %d", message.MaxBytes, len(text))
	}
	date, err := c.dateAfter(ctx, nostr.KindCanvas)
	if err != nil {
		return "", err
	}
	return c.sendEvent(ctx, nostr.Event{Kind: nostr.KindCanvas, Content: text, Tags: nostr.Tags{{"h", string(c.place.Channel)}}, CreatedAt: date})
}

// dateAfter dates an event that replaces the latest of its kind. Readers take the newest, and
// cannot tell which that is within one second.
func (c *Client) dateAfter(ctx context.Context, kind nostr.Kind, refs ...nostr.ID) (nostr.Timestamp, error) {
	latest, err := c.latest(ctx, kind, refs...)
	return max(nostr.Now(), latest.CreatedAt+1), err
}

func (c *Client) sendEvent(ctx context.Context, e nostr.Event) (nostr.ID, error) {
	e.Tags = append(e.Tags, c.opener.Signer.AskerTags(c.askers)...)
	return c.send(ctx, message.Signed{Place: c.place, Parts: []nostr.Event{c.opener.Signer.Sign(e)}}, false)
}

// send puts a message through the outbox, ahead of the turn's answer. What the relay refuses stays
// there for the operator only with keepRefused: a model's bad emoji is not worth anybody's attention.
func (c *Client) send(ctx context.Context, m message.Signed, keepRefused bool) (nostr.ID, error) {
	id, began := c.opener.Scope.Conversation(c.place), time.Now()
	isHop := c.byModel && slices.ContainsFunc(m.Parts, c.wakesAgent)
	var hop hops.Hop
	if isHop {
		hop = c.opener.Hops.Prepare(ctx, c.place.Channel, true)
	}
	var numbers []int64
	if err := c.opener.Store.Write(func(tx *store.Tx) {
		if !isHop || c.opener.Hops.Take(tx, hop) {
			numbers = c.opener.Outbox.Enqueue(tx, id, m)
		}
	}); err != nil {
		return "", err
	}
	if numbers == nil {
		return "", errors.New("not posted: it would wake an agent, and the limit of hops between agents is reached until a person writes here")
	}
	problem := c.opener.Outbox.Flush(ctx, id, began)
	var outcome error
	err := c.opener.Store.Write(func(tx *store.Tx) {
		for _, number := range numbers {
			switch item, kept := store.OutboxIn(tx).Get(number); {
			case item.State == store.Refused:
				outcome = fmt.Errorf("%w: %s", ErrRefused, item.Problem)
				if !keepRefused {
					outbox.Discard(tx, number)
				}
			case kept && outcome == nil:
				outcome = fmt.Errorf("%w (%w)", ErrQueued, problem)
			}
		}
	})
	return m.Parts[0].ID, errors.Join(outcome, err)
}

func (c *Client) wakesAgent(e nostr.Event) bool {
	return slices.ContainsFunc(message.Tagged(&e), func(key nostr.PubKey) bool { return c.opener.Directory.IsAgent(key, c.place.Channel) })
}
