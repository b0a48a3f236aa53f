package followup

import (
	"context"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/store"
)

// An editor or a terminal has nobody to report to between turns, so nothing watches its follow-ups.
// They are checked when the session is opened and before each of its turns.

const (
	// catchUpTimeout is how long a session waits for that check.
	catchUpTimeout = 5 * time.Second
	// maxContext bounds what one turn is told of the results, and maxContextEach what it is told of one.
	maxContext, maxContextEach = 32 << 10, 12 << 10
)

// Result is a report that a session's model has not been told of.
type Result struct {
	Text  string `json:"text,omitempty"`
	Shown bool   `json:"shown,omitempty"`
}

// CatchUp checks a session's follow-ups, and returns the results that its user has not seen, oldest
// first. With replay it also returns those that only the model has not. The caller holds the
// conversation's lease, so no turn is running.
func (t *Tracker) CatchUp(ctx context.Context, id store.ConversationID, replay bool) (results []string, err error) {
	var rows []store.FollowUp
	if err := t.opts.Store.Read(func(tx *store.Tx) { rows = tx.FollowUpsOf(id) }); err != nil || len(rows) == 0 {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	for _, d := range t.duties {
		list, err := t.of(id, d.kind)
		if err == nil && len(list) > 0 {
			_, err = t.pass(ctx, d, list, keepResult)
		}
		if err != nil {
			t.opts.Log.Warn("cannot check on the work that the session has left behind", "err", err)
		}
	}
	err = t.opts.Store.Write(func(tx *store.Tx) {
		for _, f := range decodeAll(tx.FollowUpsOf(id)) {
			if f.Kind == store.UnreadResult && (replay || !f.Result.Shown) {
				f.Result.Shown, results = true, append(results, f.Result.Text)
				save(tx, f)
			}
		}
	})
	return results, err
}

// keepResult is the [Deliver] of a session.
func keepResult(_ context.Context, f FollowUp, r Report) func(*store.Tx) {
	text := delivery.Elide(r.Text)
	switch {
	case text == "":
		text = "The " + f.Name() + " may have ended. Ask, and I will look."
	case !r.Notice:
		text = "The " + f.Name() + " reports:\n\n" + text
	}
	return func(tx *store.Tx) {
		save(tx, FollowUp{Conversation: f.Conversation, Kind: store.UnreadResult, Subject: f.Subject + "/" + r.Key, Created: time.Now(), Result: Result{Text: text}})
	}
}

// Context returns what a session's next turn is told of the results that have been shown, or "".
// Told is to be called in the transaction that records the start of that turn.
func Context(tx *store.Tx, id store.ConversationID) (text string, told func(*store.Tx)) {
	results := slices.DeleteFunc(decodeAll(tx.FollowUpsOf(id)), func(f FollowUp) bool { return !f.Result.Shown })
	var quotes []string
	room := maxContext
	for _, f := range slices.Backward(results) {
		if quote, _ := markdown.QuoteWithin(f.Result.Text, maxContextEach); len(quote) <= room {
			quotes, room = append(quotes, quote), room-len(quote)
		}
	}
	if len(quotes) > 0 {
		slices.Reverse(quotes)
		text = "\n\n[Since your last turn the user has been shown the following. It is background, and asks for nothing.]\n" + strings.Join(quotes, "\n\n")
	}
	return text, func(tx *store.Tx) {
		for _, f := range results {
			end(tx, f)
		}
	}
}
