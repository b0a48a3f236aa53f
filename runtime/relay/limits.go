package relay

import (
	"fmt"
	"log/slog"

	"buzz-hermes-acp/runtime/jsonlimit"
	"buzz-hermes-acp/runtime/nostr"
)

const (
	// maxEvents is twice what the relay returns for a query with every filter in use.
	maxEvents = 2 * maxFilters * pageSize
	// eventOverhead, tagOverhead and valueOverhead are what an event, a tag and a tag's value take in
	// memory beyond their text. Counting them keeps many empty ones from passing as small.
	eventOverhead = 128
	tagOverhead   = 24
	valueOverhead = 16
)

// eventLimits bound one event, or the frame that carries it. They allow the longest list of members that fits in a frame.
var eventLimits = jsonlimit.Limits{Bytes: maxFrame, Entries: 30_000, Values: 150_000}

// withinLimits reports whether an event or a frame may be decoded, and logs why not.
func withinLimits(data []byte, log *slog.Logger) bool {
	err := eventLimits.Check(data)
	if err != nil {
		log.Warn("dropped a message of the relay's", "has", err)
	}
	return err == nil
}

var errTooManyEvents = fmt.Errorf("the relay's answer is %w of %d events", ErrTooLarge, maxEvents)

// result collects the events of one answer.
type result struct {
	events []nostr.Event
	size   int
}

// add fails once the answer is past a limit.
func (r *result) add(e nostr.Event) error {
	r.events, r.size = append(r.events, e), r.size+sizeOf(&e)
	switch {
	case len(r.events) > maxEvents:
		return errTooManyEvents
	case r.size > maxResult:
		return fmt.Errorf("the relay's answer is %w of %d bytes", ErrTooLarge, maxResult)
	}
	return nil
}

// sizeOf is about what an event takes in memory.
func sizeOf(e *nostr.Event) int {
	size := eventOverhead + len(e.ID) + len(e.PubKey) + len(e.Sig) + len(e.Content)
	for _, tag := range e.Tags {
		size += tagOverhead
		for _, value := range tag {
			size += valueOverhead + len(value)
		}
	}
	return size
}
