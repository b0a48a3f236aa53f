package provider

import "slices"

const (
	// budget is the bytes of conversation in one request. At three or four to a token, it leaves
	// room for instructions, tools and an answer in a window of 128,000 tokens.
	budget = 256 << 10
	// maxTurns bounds the work of a request in a long session of short messages.
	maxTurns = 100
	// overhead is about what a message or a call costs beyond its text.
	overhead = 64
	// minCutResult is the shortest start of a result that is worth sending, and cutNoteRoom holds the note after it.
	minCutResult = 512
	cutNoteRoom  = 80

	omittedResult = "[This call was made, but its result has been left out to save space.]"
)

// turnEntries is the entries of one turn: a user's message and all that followed from it.
type turnEntries []entry

func (t turnEntries) size() int {
	size := 0
	for _, e := range t {
		size += overhead + len(e.Text)
		for _, call := range e.Calls {
			size += 2*overhead + len(call.Args) + len(call.Output)
		}
		if e.Calls != nil { // only then is reasoning sent back
			size += len(e.Reasoning)
		}
	}
	return size
}

func totalSize(turns []turnEntries) (size int) {
	for _, t := range turns {
		size += t.size()
	}
	return size
}

// shrinkTo returns the turn with just enough tool results left out, oldest first, to fit in room.
// The result that ends the turn is cut instead, if enough of it fits. The turn may still be too large.
func (t turnEntries) shrinkTo(room int) turnEntries {
	excess := t.size() - room
	t = slices.Clone(t)
	for i := 0; i < len(t) && excess > 0; i++ {
		t[i].Calls = slices.Clone(t[i].Calls)
		for j, call := range t[i].Calls {
			if excess <= 0 || len(call.Output) <= len(omittedResult) {
				continue
			}
			shorter, newest := omittedResult, i == len(t)-1 && j == len(t[i].Calls)-1
			if keep := len(call.Output) - excess - cutNoteRoom; newest && keep >= minCutResult {
				shorter = limitResult(call.Output, keep)
			}
			t[i].Calls[j].Output, excess = shorter, excess-(len(call.Output)-len(shorter))
		}
	}
	return t
}

// fit returns the newest turns that are within room together. The oldest of them may lose
// tool results. The last is the one in progress, which is kept whatever its size: what a user says
// is never cut.
func fit(turns []turnEntries, room int) []turnEntries {
	var kept []turnEntries
	for _, t := range slices.Backward(turns) {
		whole := t.size() <= room
		if !whole {
			t = t.shrinkTo(room)
		}
		room -= t.size()
		if room >= 0 || kept == nil {
			kept = append(kept, t)
		}
		if !whole {
			break
		}
	}
	slices.Reverse(kept)
	return kept
}
