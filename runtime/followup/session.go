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

// Results are what a session's follow-ups have reported, and its model has not been told of.
type Results struct {
	// ToShow are the texts that the user is to be shown now, oldest first.
	ToShow []string

	untold []FollowUp
}

// CatchUp checks a session's follow-ups, and returns their results. Those that the user has seen are
// to be shown again only with replay. The caller holds the conversation's lease, so no turn is running.
func (t *Tracker) CatchUp(ctx context.Context, id store.ConversationID, replay bool) (results Results, err error) {
	var rows []store.FollowUp
	if err := t.opts.Store.Read(func(tx *store.Tx) { rows = store.FollowUpsIn(tx).OfConversation(id) }); err != nil || len(rows) == 0 {
		return Results{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	for _, loop := range t.loops {
		list, err := t.of(id, loop.kind)
		if err == nil && len(list) > 0 {
			_, err = t.pass(ctx, loop, list, keepResult)
		}
		if err != nil {
			t.opts.Log.Warn("cannot check on the work that the session has left behind", "err", err)
		}
	}
	err = t.opts.Store.Write(func(tx *store.Tx) {
		for _, f := range decodeAll(store.FollowUpsIn(tx).OfConversation(id)) {
			if f.Kind != store.UnreadResult {
				continue
			}
			if replay || !f.Result.Shown {
				f.Result.Shown, results.ToShow = true, append(results.ToShow, f.Result.Text)
				save(tx, f)
				f.revision++
			}
			results.untold = append(results.untold, f)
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
	if r.Warning != "" {
		text += "\n\n" + r.Warning
	}
	return func(tx *store.Tx) {
		save(tx, FollowUp{Conversation: f.Conversation, Kind: store.UnreadResult, Subject: f.Subject + "/" + r.Key, Created: time.Now(), Result: Result{Text: text}})
	}
}

// Context returns what the session's next turn is told of the results, or "".
func (r *Results) Context() string {
	var quotes []string
	room := maxContext
	for _, f := range slices.Backward(r.untold) {
		if quote, _ := markdown.QuoteWithin(f.Result.Text, maxContextEach); len(quote) <= room {
			quotes, room = append(quotes, quote), room-len(quote)
		}
	}
	if len(quotes) == 0 {
		return ""
	}
	slices.Reverse(quotes)
	return contextOpening + strings.Join(quotes, "\n\n")
}

const contextOpening = "Since your last turn the user has been shown the following. It is background, and asks for nothing.\n"

// ResultsIn returns the quoted results in a text that [Results.Context] gave, and false for any other text.
func ResultsIn(text string) (results string, found bool) {
	return strings.CutPrefix(text, contextOpening)
}

// MarkTold is to be called in the transaction that records the start of a turn which had [Results.Context].
func (r *Results) MarkTold(tx *store.Tx) {
	for _, f := range r.untold {
		End(tx, f)
	}
	tx.OnCommit(func() { r.untold = nil })
}
