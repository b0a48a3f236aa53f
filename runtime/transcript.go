package runtime

import (
	"context"
	"strings"

	"buzz-hermes-acp/runtime/followup"
)

// Transcript returns what the backend remembers of a conversation, as [Backend.Transcript] does, or
// else its [Journal]. Each [UserText] has only the user's own words. Results of follow-ups that
// were shown before a message come before it again, as a [Notice].
func (rt *Runtime) Transcript(ctx context.Context, id ConversationID) ([]Event, error) {
	conv, _, err := rt.conversation(id)
	if err != nil {
		return nil, err
	}
	events, err := rt.opts.Backend.Transcript(ctx, conv.Session)
	if err == nil && len(events) == 0 {
		events, err = rt.journal(conv.Session).Read()
	}
	var shown []Event
	for _, stored := range withoutCopyTurns(events) {
		for _, e := range asFirstShown(stored) {
			shown = append(shown, mask(rt.opts.Secrets, e))
		}
	}
	return shown, err
}

// asFirstShown returns what the user saw of an event that the backend has stored.
func asFirstShown(stored Event) (shown []Event) {
	switch e := stored.(type) {
	case UserText:
		input, _, _ := strings.Cut(string(e), strings.TrimSpace(Note(shownAgain))) // a word for each image follows it
		words, notes := SplitNotes(strings.TrimPrefix(input, strings.TrimSpace(continuation)))
		for _, note := range notes {
			if results, found := followup.ResultsIn(note); found {
				shown = append(shown, Notice(results))
			}
		}
		words = strings.Trim(words, "\n")
		if words != "" {
			shown = append(shown, UserText(words))
		}
		return shown
	case Text:
		thought, answer := splitReasoning(string(e))
		if thought != "" {
			shown = append(shown, Thought(thought))
		}
		return append(shown, Text(answer))
	default:
		return []Event{stored}
	}
}
