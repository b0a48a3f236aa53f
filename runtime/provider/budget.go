package provider

import "slices"

const (
	// budget is the bytes of conversation in one request. At three or four to a token, it leaves
	// room for instructions, tools and an answer in a window of 128,000 tokens.
	budget = 256 << 10
	// maxTurns bounds the work of a request in a long session of short messages.
	maxTurns = 100
	// framing is about what a message or a call costs beyond its text.
	framing = 64

	elided = "[This call was made, but its result has been left out to save space.]"
)

// turn is a user's message and all that followed from it.
type turn []entry

func (t turn) size() int {
	size := 0
	for _, e := range t {
		size += framing + len(e.Text)
		for _, x := range e.Calls {
			size += 2*framing + len(x.Args) + len(x.Output)
		}
		if e.Calls != nil { // only then is reasoning sent back
			size += len(e.Reasoning)
		}
	}
	return size
}

// shrunk returns the turn with just enough tool results elided, oldest first, to fit in room.
// It may still be too large.
func (t turn) shrunk(room int) turn {
	excess := t.size() - room
	t = slices.Clone(t)
	for i := 0; i < len(t) && excess > 0; i++ {
		t[i].Calls = slices.Clone(t[i].Calls)
		for j, x := range t[i].Calls {
			if saved := len(x.Output) - len(elided); excess > 0 && saved > 0 {
				t[i].Calls[j].Output, excess = elided, excess-saved
			}
		}
	}
	return t
}

// fit returns the newest turns that are within the budget together. The oldest of them may lose
// tool results. The last is the one in progress, which is kept whatever its size: what a user says
// is never cut.
func fit(turns []turn) []turn {
	var kept []turn
	room := budget
	for _, t := range slices.Backward(turns) {
		whole := t.size() <= room
		if !whole {
			t = t.shrunk(room)
		}
		if room -= t.size(); room >= 0 || kept == nil {
			kept = append(kept, t)
		}
		if !whole {
			break
		}
	}
	slices.Reverse(kept)
	return kept
}
