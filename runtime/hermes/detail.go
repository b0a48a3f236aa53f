package hermes

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// readPauseFactor keeps reading to a tenth of the time, because an old server sends the whole
	// transcript for every read.
	readPauseFactor = 9
	minReadPause    = 50 * time.Millisecond
	// maxRereads is how often we look again for a row that should have followed its event.
	maxRereads = 2
	// lastReadTimeout bounds how long details may delay the end of a turn.
	lastReadTimeout = 2 * time.Second
	// inputPrefixBytes is how much of the input is used to find the row with which the turn began.
	inputPrefixBytes = 120
)

// modelKey is the settings on which it depends whether a turn has reasoning to show.
type modelKey struct {
	session       runtime.SessionID
	model, effort string
}

func modelKeyOf(req runtime.Request) modelKey { return modelKey{req.Session, req.Model, req.Effort} }

// detailReader reads a turn's rows from the transcript, for what the events leave out: arguments,
// results, plans and reasoning. A failed read loses only those, and is logged.
type detailReader struct {
	client  *client
	obs     runtime.Observer
	tools   *toolLog
	session runtime.SessionID
	isInput func(row) bool

	wantedInTurn     bool // the details are to be shown before the turn ends
	noReasoning      bool // as in [turnSetup]
	model            modelKey
	withoutReasoning *lru.Cache[modelKey, struct{}] // the backend's cache

	cancel  context.CancelFunc
	reading sync.WaitGroup

	// These belong to the background reader until close has returned.
	cursor       llmapi.Text     // the id of the last row read
	seenCalls    map[string]bool // the ids of the calls in the rows read
	sawReasoning bool
}

// startDetailReader starts reading in the background, if details are wanted and can be had.
func startDetailReader(ctx context.Context, e *execution) *detailReader {
	d := &detailReader{
		client: e.client, obs: e.obs, tools: e.tools, session: e.session, isInput: inputMatcher(e.req.Input), seenCalls: map[string]bool{},
		wantedInTurn: e.req.Detail && e.caps.sessions, noReasoning: e.noReasoning, model: modelKeyOf(e.req), withoutReasoning: e.backend.noReasoning,
	}
	ctx, d.cancel = context.WithCancel(ctx)
	e.tools.readsResults = d.wantedInTurn
	if (e.req.Detail || e.req.BackgroundDetail) && e.caps.sessions {
		d.reading.Go(panics.Contained(ctx, func() { d.readOnChange(ctx) }))
	} else if e.req.WantPlans != nil && e.caps.sessions {
		d.tools = newToolLog(plansOnly{e.obs})
		d.reading.Go(panics.Contained(ctx, func() { d.readPlans(ctx, e.req.WantPlans, e.tools) }))
	}
	return d
}

// finish closes d and reads once more, unless there can be nothing to find.
// sawAllEvents says that the stream was read to its end.
func (d *detailReader) finish(ctx context.Context, sawAllEvents bool) {
	d.close()
	if !d.wantedInTurn || d.tools.total() == 0 && sawAllEvents && d.noReasoning {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lastReadTimeout)
	defer cancel()
	complete := d.readNew(ctx)
	d.tools.reportUnmatched()
	if d.sawReasoning {
		d.withoutReasoning.Remove(d.model)
	} else if complete && d.cursor != "" {
		d.withoutReasoning.Add(d.model, struct{}{})
	}
}

// readLast is a [runtime.Result.LastDetails], for a reader that is closed. The session's
// next turn may have begun, so calls for which no event came are left out.
func (d *detailReader) readLast(ctx context.Context) []runtime.Event {
	found := &detailCollector{}
	d.tools.reportTo(found)
	d.readNew(ctx)
	return found.events
}

// detailCollector keeps the calls and plans that it is given.
type detailCollector struct{ events []runtime.Event }

func (c *detailCollector) Emit(e runtime.Event) {
	if _, thought := e.(runtime.Thought); !thought {
		c.events = append(c.events, e)
	}
}

// readOnChange reads the transcript each time a tool call starts or ends, until ctx ends.
func (d *detailReader) readOnChange(ctx context.Context) {
	for {
		select {
		case <-d.tools.changed:
		case <-ctx.Done():
			return
		}
		for try, complete := 0, false; !complete && try <= maxRereads; try++ {
			start := time.Now()
			complete = d.readNew(ctx)
			if !wait.For(ctx, max(minReadPause, readPauseFactor*time.Since(start))) {
				return
			}
		}
	}
}

// close ends the background reading. It may be called twice.
func (d *detailReader) close() {
	d.cancel()
	d.reading.Wait()
}

// readNew reads the turn's new rows, and reports whether it found a row for every tool event so far.
func (d *detailReader) readNew(ctx context.Context) bool {
	callsBefore := d.tools.total()
	latest, err := d.client.transcript(ctx, d.session, d.isLastRead)
	if err != nil {
		d.client.log.Debug("could not read tool details", "session", d.session, "err", err)
		return false
	}
	rows := d.unread(latest.rows)
	for _, r := range rows {
		d.cursor = r.ID
		for _, c := range r.Calls {
			d.seenCalls[c.ID] = true
		}
	}
	d.sawReasoning = d.sawReasoning || hasReasoning(rows)
	missing := d.tools.addRows(rows, callsBefore)
	return !missing
}

// isLastRead recognises the row after which reading goes on. At first that is the user's input.
func (d *detailReader) isLastRead(r row) bool {
	if d.cursor != "" {
		return r.ID == d.cursor
	}
	return d.isInput(r)
}

// inputMatcher returns a test for the row with which a turn began. It goes by the start of the input.
func inputMatcher(in runtime.Input) func(row) bool {
	prefix, _ := textutil.Cut(strings.TrimSpace(in.Text), inputPrefixBytes)
	return func(r row) bool { return r.Role == roleUser && strings.Contains(r.text(), prefix) }
}

// unread returns the rows of this turn that have not been read before.
func (d *detailReader) unread(rows []row) []row {
	start := lastIndex(rows, d.isLastRead)
	if start < 0 {
		// Compression has rewritten the rows, under new ids.
		start = lastIndex(rows, func(r row) bool {
			return r.Role == roleUser || slices.ContainsFunc(r.Calls, func(c llmapi.FunctionCall) bool { return d.seenCalls[c.ID] })
		})
	}
	return rows[start+1:]
}

func lastIndex(rows []row, match func(row) bool) int {
	for i, r := range slices.Backward(rows) {
		if match(r) {
			return i
		}
	}
	return -1
}
