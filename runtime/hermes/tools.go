package hermes

import (
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"sync"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/wait"
)

// liveCall is a tool call as the events have reported it.
type liveCall struct {
	event    runtime.ToolCall
	start    toolEvent
	number   int           // 1 for the turn's first
	recorded *recordedCall // the same call in the transcript, once the two are matched
}

// toolLog reports a turn's tool calls, from two sources. Events come at once but say little, and the
// transcript has everything but comes later. It is safe for concurrent use.
type toolLog struct {
	changed      chan struct{}     // signalled when a call starts or ends, which is a reason to read the transcript
	onStart      func(tool string) // may be nil
	readsResults bool              // each call's result is read from the transcript before the turn ends

	mu          sync.Mutex
	obs         emitter
	idPrefix    string // we make our own ids, because providers repeat theirs from turn to turn
	count       int
	calledTools []string // the name in each call's event
	open        []*liveCall
	index       callIndex
	// The calls that are known from only one of the two sources so far.
	unmatchedLive     []*liveCall
	unmatchedRecorded []*recordedCall
}

// emitter is the part of a [runtime.Observer] that takes events.
type emitter interface{ Emit(runtime.Event) }

func newToolLog(obs emitter) *toolLog {
	return &toolLog{obs: obs, changed: make(chan struct{}, 1)}
}

// reportTo sends all later reports elsewhere.
func (l *toolLog) reportTo(obs emitter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.obs = obs
}

func (l *toolLog) nextID() string {
	if l.idPrefix == "" {
		l.idPrefix = "call_" + strings.ToLower(rand.Text()[:12]) + "_"
	}
	l.count++
	return l.idPrefix + strconv.Itoa(l.count)
}

func (l *toolLog) started(e toolEvent) {
	if l.onStart != nil {
		l.onStart(e.Tool)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	event := runtime.ToolCall{
		ID: l.nextID(), Name: e.Tool, Kind: llmapi.ToolKind(e.Tool), Title: llmapi.ToolTitle(e.Tool, e.Preview), Subject: e.Preview, Status: runtime.Running,
	}
	c := &liveCall{event: event, start: e, number: l.count}
	l.calledTools = append(l.calledTools, e.Tool)
	l.open, l.unmatchedLive = append(l.open, c), append(l.unmatchedLive, c)
	l.report(c)
	wait.Nudge(l.changed)
}

// completed closes the oldest open call that matches, and returns how many are still open.
func (l *toolLog) completed(e toolEvent) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.open, func(c *liveCall) bool { return c.start.Tool == e.Tool && c.start.CallID == e.CallID }); i >= 0 {
		c := l.open[i]
		l.open = slices.Delete(l.open, i, i+1)
		c.event.Status, c.event.Output = runtime.Done, e.Preview
		if e.Failed {
			c.event.Status = runtime.Failed
		}
		l.report(c)
		wait.Nudge(l.changed)
	}
	return len(l.open)
}

func (l *toolLog) report(c *liveCall) {
	event := c.event
	if c.recorded != nil {
		event = c.recorded.describe(event)
	}
	event.Provisional = l.readsResults && event.Status >= runtime.Done && (c.recorded == nil || !c.recorded.answered)
	l.obs.Emit(event)
}

// current returns the id of the only open call, or "".
func (l *toolLog) current() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) != 1 {
		return ""
	}
	return l.open[0].event.ID
}

// running is how many calls have started and not ended.
func (l *toolLog) running() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open)
}

// total is how many calls the turn has made.
func (l *toolLog) total() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.count
}

// names returns the tool of each call that the events have reported.
func (l *toolLog) names() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.calledTools)
}

// addRows takes the turn's next rows, and reports whether the row for some event is still missing.
// callsBefore is how many calls there were when the read began. Later ones are not matched yet,
// because their rows may have been written after the read.
func (l *toolLog) addRows(rows []row, callsBefore int) (missing bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var plan runtime.Event
	for _, r := range rows {
		if reasoning := r.reasoning(); reasoning != "" {
			l.obs.Emit(runtime.Thought(reasoning))
		}
		known := len(l.index.calls)
		answered := l.index.add(r)
		l.unmatchedRecorded = append(l.unmatchedRecorded, l.index.calls[known:]...)
		if answered == nil {
			continue
		}
		if answered.live != nil {
			l.report(answered.live)
		}
		if latest, ok := answered.plan(); ok {
			plan = latest
		}
	}
	l.unmatchedLive = slices.DeleteFunc(l.unmatchedLive, func(c *liveCall) bool { return c.number <= callsBefore && l.match(c) })
	if plan != nil {
		l.obs.Emit(plan)
	}
	return len(l.unmatchedLive) > 0 || slices.ContainsFunc(l.index.latestRound(), func(r *recordedCall) bool {
		return !r.answered && r.live != nil && r.live.event.Status >= runtime.Done
	})
}

// match looks for c in the transcript, by id or else by name and order. A call that Hermes blocked
// is in the transcript but has no events, so calls of a round that ended before c began are skipped.
func (l *toolLog) match(c *liveCall) bool {
	i := slices.IndexFunc(l.unmatchedRecorded, func(r *recordedCall) bool {
		sameCall := r.name == c.start.Tool && c.start.CallID == "" || c.start.CallID != "" && c.start.CallID == r.id
		return sameCall && (r.roundEndedAt == 0 || r.roundEndedAt >= c.start.At)
	})
	if i < 0 {
		return false
	}
	c.recorded, l.unmatchedRecorded[i].live = l.unmatchedRecorded[i], c
	l.unmatchedRecorded = slices.Delete(l.unmatchedRecorded, i, i+1)
	l.report(c)
	return true
}

// reportUnmatched reports the calls for which no event came. It is called once the run has ended.
func (l *toolLog) reportUnmatched() {
	l.mu.Lock()
	defer l.mu.Unlock()
	// If the last read failed, an earlier one may have brought rows that it was too soon to match.
	l.unmatchedLive = slices.DeleteFunc(l.unmatchedLive, l.match)
	for _, r := range l.unmatchedRecorded {
		l.obs.Emit(r.finalEvent(l.nextID()))
	}
}
