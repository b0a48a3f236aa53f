package provider

import "slices"

const (
	// budget is the most bytes of conversation in one request, which also bounds its cost. At three or four
	// to a token, it leaves room for instructions, tools and an answer in a window of 128,000 tokens.
	budget = 256 << 10
	// maxTurns bounds the work of a request in a long session of short messages.
	maxTurns = 100
	// marksPerRoom is the number of steps in which a request's turns are replaced by newer ones: see [fromMark].
	marksPerRoom = 4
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
			size += max(len(e.Reasoning), len(e.ReasoningDetails))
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

// nextOffset returns the [entry.Offset] of the turn that follows past. A short turn counts as its
// share of room, since [maxTurns] of them fill a request too.
func nextOffset(past []turnEntries, room int) int {
	if len(past) == 0 {
		return 0
	}
	last := past[len(past)-1]
	return last[0].Offset + max(last.size(), room/maxTurns)
}

// fromMark chooses where a conversation that is too long for one request begins. Dropping one turn
// for each new one would change the start of every request, and so defeat the provider's prompt cache.
// Instead there are marks at fixed offsets, and the request begins with the oldest turn that lies on
// one and fits. A turn that is longer than the gap between marks is left for [fit] to shrink.
func fromMark(turns []turnEntries, room int) []turnEntries {
	gap, size := max(room/marksPerRoom, 1), totalSize(turns)
	for i, t := range turns[:len(turns)-1] {
		fits, onMark := size <= room, t[0].Offset/gap != turns[i+1][0].Offset/gap
		size -= t.size()
		if fits && onMark || t.size() > gap && size <= room {
			return turns[i:]
		}
	}
	return turns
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
