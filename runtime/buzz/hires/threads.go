package hires

import (
	"context"
	"fmt"
	"time"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

const (
	// noticePurpose is the value of the notice tag on a hire's posts.
	noticePurpose = "hire"
	// findAgain is for how long the channel, or the lack of it, is taken as known.
	findAgain = 15 * time.Second
)

// threads queues the posts about hires. It is not safe for concurrent use.
type threads struct {
	opts Options
	text texts

	top      message.Place // of the channel
	notFound error
	lookedAt time.Time
}

// channel returns the top level of the hires' channel.
func (t *threads) channel(ctx context.Context) (message.Place, error) {
	if time.Since(t.lookedAt) > findAgain {
		c, err := t.opts.FindChannel(ctx)
		t.top, t.notFound, t.lookedAt = message.Place{Channel: c.ID, DM: c.DM, Forum: c.Forum}, nil, time.Now()
		if err != nil {
			t.notFound = fmt.Errorf("cannot find the channel for hires: %w", err)
		}
	}
	return t.top, t.notFound
}

// open queues a hire's first post, and reports whether the relay has it. Nothing can reply to it until
// then, since the outbox gives a post that has waited long a new id.
func (t *threads) open(ctx context.Context, h *hire) (isOpen bool, _ error) {
	switch {
	case h.Place.Thread.Root != "":
		return true, nil
	case h.First != nil:
		arrived, err := t.opts.Outbox.Arrivals(ctx, h.row.Conversation, *h.First)
		if arrived == nil {
			return false, err
		}
		h.Place.Thread, h.LastDate, h.First = message.FlatThread(&arrived[0]), arrived[0].CreatedAt, nil
		return true, nil
	}
	top, err := t.channel(ctx)
	if err != nil {
		return false, err
	}
	h.Place = top
	h.First = new(t.post(h, t.text.introduce(h)))
	if h.Hire.Listed() {
		h.Told = append(h.Told, details)
	}
	if h.Hire.Status == arc402.Accepted {
		h.Told = append(h.Told, accepted)
	}
	return false, nil
}

// addDetails shows a hire in full whose thread was opened from an event alone.
func (t *threads) addDetails(h *hire) {
	if h.Hire.Listed() {
		t.tell(h, details)
	}
}

// tell queues those of some steps that the thread has not been told.
func (t *threads) tell(h *hire, steps ...step) {
	for _, s := range steps {
		if !h.hasTold(s) {
			h.Told = append(h.Told, s)
			t.post(h, t.text.step(h, s))
		}
	}
}

// post queues a notice that notifies nobody. Clients sort by date, so each gets a second of its own.
func (t *threads) post(h *hire, text string) nostr.Event {
	e := h.Place.Event(text, message.NoticeTag(noticePurpose), message.HireTag(h.row.Subject), message.NonceTag())
	h.LastDate = max(nostr.Now(), h.LastDate+1)
	e.CreatedAt = h.LastDate
	signed := message.Signed{Place: h.Place, Parts: []nostr.Event{t.opts.Signer.Sign(e)}}
	h.onCommit(func(tx *store.Tx) { t.opts.Outbox.Enqueue(tx, h.row.Conversation, signed) })
	return signed.Parts[0]
}

// announceBacklog tells the channel, once a day at most, that some hires have no thread yet.
func (t *threads) announceBacklog(ctx context.Context) error {
	var told bool
	err := t.opts.Store.Read(func(tx *store.Tx) {
		told = store.CounterIn(tx, store.HireNotices).Since("", time.Now().Add(-store.CounterLife)).N > 0
	})
	if told || err != nil {
		return err
	}
	top, err := t.channel(ctx)
	if err != nil {
		return err
	}
	signed := t.opts.Signer.SignDraft(message.Notice(noticePurpose, top, backlogText()))
	return t.opts.Store.Write(func(tx *store.Tx) {
		store.CounterIn(tx, store.HireNotices).Add(signed.Parts[0].ID, "")
		t.opts.Outbox.Enqueue(tx, t.opts.Scope.Conversation(top), signed)
	})
}
