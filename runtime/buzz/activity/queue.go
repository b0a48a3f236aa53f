package activity

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// entryOverhead is more than an entry takes in a frame beside its payload.
	entryOverhead = 512
	// maxPayload leaves room in a frame for an entry's fields, and for those of a batch.
	maxPayload = nostr.MaxPlaintext - 2*entryOverhead
	// Past maxChannelBacklog or maxBacklog, turns leave their words and their tools' details out. The first
	// is what four frames carry, so a turn's end is never far behind. Past twice maxBacklog nothing is taken.
	maxChannelBacklog, maxBacklog = 256 << 10, 1 << 20
	// maxAge is the age at which an entry is dropped. The view is live, and by then it shows the turn as stale.
	maxAge = time.Minute
)

// frame is the plain text of one event. The zero value is none.
type frame struct {
	text []byte
	made time.Time
}

// queue holds the entries that wait for a frame. It is safe for concurrent use, and its zero value is empty.
type queue struct {
	mu          sync.Mutex
	turns       map[nostr.ChannelID]*backlog
	results     map[nostr.ChannelID]*backlog // the answers to commands, which go first
	size        int
	closedUntil time.Time
	lastSeq     int64
	lastTime    time.Time
}

// backlog is the waiting entries of one channel, oldest first. It is never empty.
type backlog struct {
	entries []entry
	size    int
}

func (e *entry) size() int { return len(e.Payload) + entryOverhead }

func (q *queue) add(kind entryKind, about subject, payload []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := entry{Kind: kind, subject: about, Payload: payload, at: time.Now()}
	if len(payload) > maxPayload || kind != controlResult && (e.at.Before(q.closedUntil) || q.size > 2*maxBacklog) {
		return
	}
	if q.turns == nil {
		q.turns, q.results = map[nostr.ChannelID]*backlog{}, map[nostr.ChannelID]*backlog{}
	}
	backlogs := q.turns
	if kind == controlResult {
		backlogs = q.results
	}
	b := backlogs[about.Channel]
	if b == nil {
		b = &backlog{}
		backlogs[about.Channel] = b
	}
	b.entries, b.size, q.size = append(b.entries, e), b.size+e.size(), q.size+e.size()
}

func (q *queue) isEmpty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.size == 0
}

// isFull reports whether a channel's turns should leave out all that they can.
func (q *queue) isFull(channel nostr.ChannelID) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.turns[channel]
	return q.size > maxBacklog || b != nil && b.size > maxChannelBacklog
}

func (q *queue) channels() []nostr.ChannelID {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Keys(q.turns))
}

// closeFor drops the entries of turns, and takes none for a time. With zero it takes them again.
func (q *queue) closeFor(d time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closedUntil = time.Now().Add(d)
	for channel := range q.turns {
		q.remove(q.turns, channel, func(entry) bool { return d > 0 })
	}
}

func (q *queue) isClosed() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return time.Now().Before(q.closedUntil)
}

// withdraw removes a turn's entries if none has been sent, and reports whether it did.
func (q *queue) withdraw(turn subject) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.turns[turn.Channel]
	unsent := b != nil && slices.ContainsFunc(b.entries, func(e entry) bool { return e.Turn == turn.Turn && e.Kind == turnStarted })
	if unsent {
		q.remove(q.turns, turn.Channel, func(e entry) bool { return e.Turn == turn.Turn })
	}
	return unsent
}

// remove needs q.mu. It asks about each of a channel's entries once, oldest first.
func (q *queue) remove(backlogs map[nostr.ChannelID]*backlog, channel nostr.ChannelID, chosen func(entry) bool) {
	b := backlogs[channel]
	b.entries = slices.DeleteFunc(b.entries, func(e entry) bool {
		if !chosen(e) {
			return false
		}
		b.size, q.size = b.size-e.size(), q.size-e.size()
		return true
	})
	if len(b.entries) == 0 {
		delete(backlogs, channel)
	}
}

// takeFrame returns the next frame, if there is one. The entries of a hidden channel are dropped, and those
// of an unknown one wait. A result tells nothing about a hidden channel, and is always sent.
func (q *queue) takeFrame(visibilityOf func(nostr.ChannelID) visibility) frame {
	entries := q.takeEntries(visibilityOf)
	if len(entries) == 0 {
		return frame{}
	}
	outer := entries[len(entries)-1]
	if len(entries) > 1 {
		outer.Kind, outer.Payload = batch, encode(struct {
			Events []entry `json:"events"`
		}{entries})
	}
	return frame{encode(outer), time.Now()}
}

func (q *queue) takeEntries(visibilityOf func(nostr.ChannelID) visibility) (taken []entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	backlogs := q.results
	channel, found := q.oldest(backlogs, func(nostr.ChannelID) visibility { return visible })
	if !found {
		backlogs = q.turns
		channel, found = q.oldest(backlogs, visibilityOf)
	}
	if !found {
		return nil
	}
	room := nostr.MaxPlaintext - entryOverhead
	q.remove(backlogs, channel, func(e entry) bool {
		room -= e.size()
		if room < 0 {
			return false
		}
		// Readers order entries by time and ignore one that seems old, so the times rise as the numbers do.
		if e.at.After(q.lastTime) {
			q.lastTime = e.at
		}
		q.lastSeq++
		e.Seq, e.Timestamp = q.lastSeq, timestamp(q.lastTime)
		taken = append(taken, e)
		return true
	})
	return taken
}

// oldest needs q.mu. It drops what can never be sent, and returns the visible channel that has waited longest.
func (q *queue) oldest(backlogs map[nostr.ChannelID]*backlog, visibilityOf func(nostr.ChannelID) visibility) (oldest nostr.ChannelID, found bool) {
	for channel := range backlogs {
		v := visibilityOf(channel)
		q.remove(backlogs, channel, func(e entry) bool { return v == hidden || time.Since(e.at) > maxAge })
		if b := backlogs[channel]; b != nil && v == visible && (!found || b.entries[0].at.Before(backlogs[oldest].entries[0].at)) {
			oldest, found = channel, true
		}
	}
	return oldest, found
}

// encode returns nil for a value that holds invalid JSON.
func encode[T any](value T) json.RawMessage {
	data, _ := textutil.JSON(value)
	return data
}
