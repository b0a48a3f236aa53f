package harness

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/nostr"
)

// hashBudget bounds the bytes hashed for one prompt, at a few seconds of work. An event's tags
// precede its content in the hash, so every imitation of a record boundary costs a hash of its own
// and none can be shared. One message of the relay's largest size cannot spend the budget; that
// takes several in one batch, written to work together.
const hashBudget = 640 << 20

var errBudget = errors.New("its messages imitate too many record boundaries to check")

// walk finds the records of one section. It lists everything that reads as a record's head or
// tail in one pass, and then follows the hashes from the first head, which is known to be real.
type walk struct {
	section
	channel string
	first   *head
	heads   []*head // the others, in order
	tails   []tail  // in order
	lines   int
	budget  *int // bytes left to hash, shared by the sections of a prompt
	reached int  // the highest record number tried
}

func newWalk(s section, context string, budget *int) (*walk, error) {
	switch {
	case s.count < 0:
		return nil, errors.New("the label has no valid count")
	case s.body == "":
		return nil, errors.New("the section is empty or not closed")
	}
	w := &walk{section: s, budget: budget}
	text := s.body
	if !s.single {
		if n, ok := cutNumber(&text); !ok || n != 1 {
			return nil, errors.New(`the section does not start with an "Event 1" line`)
		}
	}
	_, fields, _ := strings.Cut(text, "\n")
	w.channel, _ = channelOf(fields, context)
	channelLine := "Channel: " + w.channel + "\n"
	r, ok := cutHead(&text, channelLine)
	if !ok {
		return nil, errors.New("record 1 lacks a valid Event ID, Channel, Kind, From, Time or Content field")
	}
	w.first = &head{record: r, number: 1, content: len(s.body) - len(text)}
	w.index(channelLine)
	return w, nil
}

// index fills heads, tails and lines.
func (w *walk) index(channelLine string) {
	after := map[int]*head{} // by the number of the last line before the blank one
	offset := w.first.content
	for line := range strings.SplitSeq(w.body[offset:], "\n") {
		text := w.body[offset:]
		switch {
		case w.lines == 0: // continues "Content: "
		case strings.HasPrefix(line, "Tags: ["):
			if t, extra, ok := readTail(text, w.tagged); ok {
				t.at, t.lastLine = offset-1, w.lines+extra
				w.tails = append(w.tails, t)
			}
		case strings.HasPrefix(line, "--- Event ") && w.body[offset-2] == '\n':
			if n, ok := cutNumber(&text); ok {
				if r, ok := cutHead(&text, channelLine); ok {
					h := &head{record: r, number: n, content: len(w.body) - len(text)}
					w.heads, after[w.lines-2] = append(w.heads, h), h
				}
			}
		}
		offset += len(line) + 1
		w.lines++
	}
	for i := range w.tails {
		w.tails[i].next = after[w.tails[i].lastLine]
	}
}

// records returns the section's records, which use up its text exactly.
func (w *walk) records() ([]record, error) {
	records := w.from(w.first)
	switch {
	case *w.budget < 0:
		return nil, errBudget
	case records == nil:
		return nil, fmt.Errorf("record %d does not hash to its event id, or is not followed by what the label promises", w.reached)
	}
	slices.Reverse(records)
	return records, nil
}

// from returns the records from h to the end of the section, last first, or nil.
func (w *walk) from(h *head) []record {
	if h.failed || *w.budget < 0 {
		return nil
	}
	h.failed = true // a success ends the walk, so any second visit follows a failure
	w.reached = max(w.reached, h.number)
	t := w.tailOf(h)
	if t == nil {
		return nil
	}
	for _, next := range w.successors(h, t) {
		if rest := w.from(next); rest != nil {
			return append(rest, h.record)
		}
	}
	if w.mayEnd(h, t) {
		return []record{h.record}
	}
	return nil
}

func (w *walk) mayEnd(h *head, t *tail) bool {
	return (w.count == 0 || w.count == h.number) && (t.open || t.lastLine == w.lines-1)
}

func (w *walk) mayFollow(h, next *head) bool {
	return next != nil && next.number == h.number+1 && h.number != w.count
}

// successors lists the heads that may follow a record, the likeliest first.
func (w *walk) successors(h *head, t *tail) []*head {
	if !t.open {
		if w.mayFollow(h, t.next) {
			return []*head{t.next}
		}
		return nil
	}
	*w.budget -= len(w.heads)
	var found []*head
	for _, next := range w.heads {
		if next.content > t.at && w.mayFollow(h, next) {
			found = append(found, next)
		}
	}
	// After an honest edit the first is real. If it is not, the real one follows the imitations.
	if len(found) > 1 {
		slices.Reverse(found[1:])
	}
	return found
}

// tailOf completes h's event with the tail that gives it its id, and returns that tail or nil.
//
// A message's imitations lie before its own true tail and after those of earlier records, so the
// search works inwards from both ends, spending equally on each. Only imitations on both sides
// of the true tail make it cost more than a few hashes.
func (w *walk) tailOf(h *head) *tail {
	*w.budget -= len(w.tails)
	var fits []*tail
	for i := range w.tails {
		t := &w.tails[i]
		if t.at < h.content || t.open && h.event.Kind != nostr.KindEdit {
			continue
		}
		if t.open || w.mayFollow(h, t.next) || w.mayEnd(h, t) {
			fits = append(fits, t)
		}
	}
	cost := func(t *tail) int { return t.at - h.content + t.size }
	for front, back := 0, 0; len(fits) > 0; {
		t, last := fits[0], fits[len(fits)-1]
		if front+cost(t) <= back+cost(last) {
			front, fits = front+cost(t), fits[1:]
		} else {
			t, back, fits = last, back+cost(last), fits[:len(fits)-1]
		}
		if *w.budget -= cost(t); *w.budget < 0 {
			return nil
		}
		h.event.Tags, h.event.Content = t.tags, w.body[h.content:t.at]
		if h.event.Hash() == h.event.ID {
			h.rest = w.body[t.at+1:]
			return t
		}
	}
	return nil
}
