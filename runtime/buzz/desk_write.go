package buzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/buzz/media"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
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
	Files   []media.File
}

// Post sends a message, in several parts if it is long, and returns the first one's id.
func (d *Desk) Post(ctx context.Context, p Post) (nostr.ID, error) {
	place, err := d.placeOf(ctx, p.ReplyTo)
	if err != nil {
		return "", err
	}
	if len(p.Files) > maxFilesOut {
		return "", fmt.Errorf("at most %d files fit in one message", maxFilesOut)
	}
	draft := draft{place: place, text: p.Text, tags: unaskedTags(), members: d.t.membersFor(ctx, place.Channel, p.Text)}
	for _, file := range p.Files {
		blob, err := d.t.upload(ctx, file)
		if err != nil {
			return "", fmt.Errorf("cannot upload %q: %w", file.Name, err)
		}
		draft.files = append(draft.files, blob)
	}
	if place.DM {
		d.t.meet(ctx, d.t.known.channel(place.Channel).Members)
	}
	letters := d.t.letters(draft)
	if len(letters) == 0 {
		return "", errors.New("the message is empty")
	}
	return d.dispatch(ctx, true, letters...)
}

func unaskedTags() nostr.Tags { return nostr.Tags{{"client", clientName}, nonceTag()} }

func (d *Desk) placeOf(ctx context.Context, replyTo nostr.ID) (Place, error) {
	place := d.place
	if place.Thread = (nostr.Thread{}); replyTo == "" {
		return place, nil
	}
	e, err := d.find(ctx, replyTo)
	if err != nil {
		return place, err
	}
	place.Thread = replyPlace(e, false).Thread
	return place, nil
}

// Diff is a change to a repository, which Buzz shows as such.
type Diff struct {
	Text, Repo, Commit string
	File, Description  string // optional
	ReplyTo            nostr.ID
}

// PostDiff sends a diff.
func (d *Desk) PostDiff(ctx context.Context, diff Diff) (nostr.ID, error) {
	if len(diff.Text) > maxDiffBytes {
		return "", fmt.Errorf("a diff may have %d bytes, and this has %d: post it file by file", maxDiffBytes, len(diff.Text))
	}
	place, err := d.placeOf(ctx, diff.ReplyTo)
	if err != nil {
		return "", err
	}
	e := place.message(diff.Text, unaskedTags()...)
	e.Kind = nostr.KindDiff
	for _, tag := range (nostr.Tags{{"repo", diff.Repo}, {"commit", diff.Commit}, {"file", diff.File}, {"description", diff.Description}}) {
		if tag[1] != "" {
			e.Tags = append(e.Tags, nostr.Tag{tag[0], d.t.mask(tag[1])})
		}
	}
	return d.dispatchEvent(ctx, e)
}

// React puts an emoji on a message.
func (d *Desk) React(ctx context.Context, id nostr.ID, emoji string) (nostr.ID, error) {
	e, err := d.find(ctx, id)
	if err != nil {
		return "", err
	}
	return d.dispatchEvent(ctx, reactionTo(d.place.Channel, e.ID, emoji))
}

// Edit replaces the text of a message that the model wrote.
func (d *Desk) Edit(ctx context.Context, id nostr.ID, text string) (nostr.ID, error) {
	if len(text) > maxMessageBytes {
		return "", fmt.Errorf("a message may have %d bytes, and this has %d", maxMessageBytes, len(text))
	}
	e, err := d.findOwn(ctx, id)
	if err != nil {
		return "", err
	}
	edit := editOf(e, text)
	if edit.CreatedAt, err = d.dateAfter(ctx, nostr.KindEdit, e.ID); err != nil {
		return "", err
	}
	edit.CreatedAt = max(edit.CreatedAt, e.CreatedAt)
	return d.dispatchEvent(ctx, edit)
}

// Delete removes a message that the model wrote.
func (d *Desk) Delete(ctx context.Context, id nostr.ID) (nostr.ID, error) {
	e, err := d.findOwn(ctx, id)
	if err != nil {
		return "", err
	}
	return d.dispatchEvent(ctx, deletionOf(e))
}

// findOwn leaves our notices out of reach: an edited approval request would show one command while
// another was approved.
func (d *Desk) findOwn(ctx context.Context, id nostr.ID) (*nostr.Event, error) {
	e, err := d.find(ctx, id)
	if err == nil && (e.PubKey != d.t.self || IsNotice(e)) {
		err = errors.New("only a message that you wrote can be changed")
	}
	return e, err
}

// SetCanvas replaces the channel's shared document.
func (d *Desk) SetCanvas(ctx context.Context, text string) (nostr.ID, error) {
	if len(text) > maxMessageBytes {
		return "", fmt.Errorf("a canvas may have %d bytes, and this has %d", maxMessageBytes, len(text))
	}
	date, err := d.dateAfter(ctx, nostr.KindCanvas)
	if err != nil {
		return "", err
	}
	return d.dispatchEvent(ctx, nostr.Event{Kind: nostr.KindCanvas, Content: text, Tags: nostr.Tags{{"h", string(d.place.Channel)}}, CreatedAt: date})
}

// dateAfter dates an event that replaces the latest of its kind. Readers take the newest, and
// cannot tell which that is within one second.
func (d *Desk) dateAfter(ctx context.Context, kind nostr.Kind, refs ...nostr.ID) (nostr.Timestamp, error) {
	latest, err := d.latest(ctx, kind, refs...)
	return max(nostr.Now(), latest.CreatedAt+1), err
}

func (d *Desk) dispatchEvent(ctx context.Context, e nostr.Event) (nostr.ID, error) {
	if d.t.opts.Mute {
		return "", errors.New("posting is turned off (BUZZ_HERMES_PUBLISH)")
	}
	return d.dispatch(ctx, false, letter{Event: d.t.sign(e), Place: d.place})
}

// dispatch sends letters through the outbox, ahead of the turn's answer. What the relay refuses
// stays there for the operator only with keepRefused: a model's bad emoji is not undelivered mail.
func (d *Desk) dispatch(ctx context.Context, keepRefused bool, letters ...letter) (nostr.ID, error) {
	t, lane := d.t, d.t.conversation(d.place)
	wakes := d.guarded && slices.ContainsFunc(letters, func(l letter) bool {
		return slices.ContainsFunc(mentioned(&l.Event), func(k nostr.PubKey) bool { return t.isAgent(k, d.place.Channel) })
	})
	var person int64
	if wakes {
		person = t.lastPersonMessage(ctx, d.place.Channel)
	}
	var numbers []int64
	if err := t.rt.Store().Write(func(tx *store.Tx) {
		if !wakes || t.hop(tx, d.place.Channel, person, time.Now().Add(scheduledHopLife).Unix()) {
			numbers = t.post(tx, lane, letters...)
		}
	}); err != nil {
		return "", err
	}
	if numbers == nil {
		return "", errors.New("not posted: it would wake an agent, and the limit of hops between agents is reached until a person writes here")
	}
	problem := t.deliver(ctx, lane, flushPatience)
	wait.Nudge(t.letterWaits)
	var outcome error
	err := t.rt.Store().Write(func(tx *store.Tx) {
		for _, n := range numbers {
			if row, kept := tx.Letter(n); row.Refused {
				outcome = fmt.Errorf("%w: %s", ErrRefused, row.Problem)
				if !keepRefused {
					tx.DeleteLetter(n)
				}
			} else if kept && outcome == nil {
				outcome = fmt.Errorf("%w (%w)", ErrQueued, problem)
			}
		}
	})
	return letters[0].Event.ID, errors.Join(outcome, err)
}
