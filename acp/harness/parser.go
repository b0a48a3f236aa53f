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

const (
	// maxRecords bounds the events of one section. The harness sends batches of 50.
	maxRecords = 1000
	// maxTagValues bounds the tags and their values in one section, imitations included. The largest
	// message that the relay takes cannot hold as many.
	maxTagValues = 500_000
)

var (
	errRecords = fmt.Errorf("it has more than the limit of %d records", maxRecords)
	errTags    = fmt.Errorf("it has more than the limit of %d tags and values of tags", maxTagValues)
)

// sectionParser finds the records of one section. It lists everything that reads as a record's head or
// tail in one pass, and then follows the hashes from the first head, which is known to be real.
type sectionParser struct {
	section
	channel string
	first   *head
	heads   []*head // the others, in order
	tails   []tail  // in order
	lines   int
	budget  *int // bytes left to hash, shared by the sections of a prompt
	reached int  // the highest record number tried
}

func newSectionParser(s section, context string, budget *int) (*sectionParser, error) {
	switch {
	case s.count < 0:
		return nil, errors.New("the label has no valid count")
	case s.count > maxRecords:
		return nil, errRecords
	case s.body == "":
		return nil, errors.New("the section is empty or not closed")
	}
	p := &sectionParser{section: s, budget: budget}
	text := s.body
	if !s.single {
		if n, ok := cutNumber(&text); !ok || n != 1 {
			return nil, errors.New(`the section does not start with an "Event 1" line`)
		}
	}
	_, fields, _ := strings.Cut(text, "\n")
	p.channel, _ = channelOf(fields, context)
	channelLine := "Channel: " + p.channel + "\n"
	r, ok := cutHead(&text, channelLine)
	if !ok {
		return nil, errors.New("record 1 lacks a valid Event ID, Channel, Kind, From, Time or Content field")
	}
	p.first = &head{record: r, number: 1, content: len(s.body) - len(text)}
	return p, p.index(channelLine)
}

// index fills heads, tails and lines.
func (p *sectionParser) index(channelLine string) error {
	after := map[int]*head{} // by the number of the last line before the blank one
	offset, room := p.first.content, maxTagValues
	for line := range strings.SplitSeq(p.body[offset:], "\n") {
		text := p.body[offset:]
		switch {
		case p.lines == 0: // continues "Content: "
		case strings.HasPrefix(line, "Tags: ["):
			values := 1 + strings.Count(line, ",") + strings.Count(line, "[") // no fewer than it holds
			if values > room {
				return errTags
			}
			if t, extra, ok := readTail(text, p.tagged); ok {
				room -= values
				t.at, t.lastLine = offset-1, p.lines+extra
				p.tails = append(p.tails, t)
			}
		case strings.HasPrefix(line, "--- Event ") && p.body[offset-2] == '\n':
			if n, ok := cutNumber(&text); ok {
				if r, ok := cutHead(&text, channelLine); ok {
					h := &head{record: r, number: n, content: len(p.body) - len(text)}
					p.heads, after[p.lines-2] = append(p.heads, h), h
				}
			}
		}
		offset += len(line) + 1
		p.lines++
	}
	for i := range p.tails {
		p.tails[i].next = after[p.tails[i].lastLine]
	}
	return nil
}

// records returns the section's records, which use up its text exactly.
func (p *sectionParser) records() ([]record, error) {
	records := p.from(p.first)
	switch {
	case *p.budget < 0:
		return nil, errBudget
	case len(records) > maxRecords:
		return nil, errRecords
	case records == nil:
		return nil, fmt.Errorf("record %d does not hash to its event id, or is not followed by what the label promises", p.reached)
	}
	slices.Reverse(records)
	return records, nil
}

// from returns the records from h to the end of the section, last first, or nil.
func (p *sectionParser) from(h *head) []record {
	if h.failed || *p.budget < 0 {
		return nil
	}
	h.failed = true // a success ends the walk, so any second visit follows a failure
	p.reached = max(p.reached, h.number)
	t := p.tailOf(h)
	if t == nil {
		return nil
	}
	for _, next := range p.successors(h, t) {
		if rest := p.from(next); rest != nil {
			return append(rest, h.record)
		}
	}
	if p.mayEnd(h, t) {
		return []record{h.record}
	}
	return nil
}

func (p *sectionParser) mayEnd(h *head, t *tail) bool {
	return (p.count == 0 || p.count == h.number) && (t.open || t.lastLine == p.lines-1)
}

func (p *sectionParser) mayFollow(h, next *head) bool {
	return next != nil && next.number == h.number+1 && h.number != p.count
}

// successors lists the heads that may follow a record, the likeliest first.
func (p *sectionParser) successors(h *head, t *tail) []*head {
	if !t.open {
		if p.mayFollow(h, t.next) {
			return []*head{t.next}
		}
		return nil
	}
	*p.budget -= len(p.heads)
	var found []*head
	for _, next := range p.heads {
		if next.content > t.at && p.mayFollow(h, next) {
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
func (p *sectionParser) tailOf(h *head) *tail {
	*p.budget -= len(p.tails)
	var fits []*tail
	for i := range p.tails {
		t := &p.tails[i]
		if t.at < h.content || t.open && h.event.Kind != nostr.KindEdit {
			continue
		}
		if t.open || p.mayFollow(h, t.next) || p.mayEnd(h, t) {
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
		*p.budget -= cost(t)
		if *p.budget < 0 {
			return nil
		}
		h.event.Tags, h.event.Content = t.tags, p.body[h.content:t.at]
		if h.event.Hash() == h.event.ID {
			h.rest = p.body[t.at+1:]
			return t
		}
	}
	return nil
}
