package hermes

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// restFactor keeps reading to a tenth of the time, since an old server sends the whole
	// transcript for every read.
	restFactor = 9
	minRest    = 50 * time.Millisecond
	// maxRereads is how often we look again for a row that should have followed its event.
	maxRereads = 2
	// lastReadTimeout bounds how long details may hold up the end of a turn.
	lastReadTimeout = 2 * time.Second
	// anchorBytes of the input are enough to find the row with which the turn began.
	anchorBytes = 120
)

// voice is what decides whether a turn has reasoning to show.
type voice struct {
	session       runtime.SessionID
	model, effort string
}

func (t *turn) voice() voice { return voice{t.req.Session, t.req.Model, t.req.Effort} }

// detail follows a turn in the transcript, for what its events leave out. Failing to read costs
// only detail, and is logged.
type detail struct {
	*turn
	cancel  context.CancelFunc
	reading sync.WaitGroup

	cursor   string          // the id of the last row taken
	known    map[string]bool // the ids of the calls in those rows
	reasoned bool
}

func (t *turn) startDetail(ctx context.Context) *detail {
	d := &detail{turn: t, known: map[string]bool{}}
	ctx, d.cancel = context.WithCancel(ctx)
	if t.req.Detail && t.caps.sessions {
		d.reading.Go(func() { d.keepUp(ctx) })
	}
	return d
}

func (d *detail) keepUp(ctx context.Context) {
	for {
		select {
		case <-d.tools.news:
		case <-ctx.Done():
			return
		}
		for try, overdue := 0, true; overdue && try <= maxRereads; try++ {
			start := time.Now()
			overdue = !d.catchUp(ctx)
			if !wait.For(ctx, max(minRest, restFactor*time.Since(start))) {
				return
			}
		}
	}
}

// close ends the background reading. It may be called twice.
func (d *detail) close() {
	d.cancel()
	d.reading.Wait()
}

// finish reads once more, unless there can be nothing to find. sawAll says that no event was missed.
func (d *detail) finish(ctx context.Context, sawAll bool) {
	d.close()
	usedTools := d.tools.total() > 0
	// On chat completions only the transcript tells that a command was held back.
	wanted := d.req.Detail && (usedTools || !sawAll || !d.plain) || d.run == "" && usedTools
	if !wanted || !d.caps.sessions {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lastReadTimeout)
	defer cancel()
	complete := d.catchUp(ctx)
	d.tools.reportUnseen()
	if d.reasoned {
		d.Backend.plain.Remove(d.voice())
	} else if complete && d.cursor != "" {
		d.Backend.plain.Add(d.voice(), struct{}{})
	}
}

// catchUp reads the turn's new rows, and reports whether it found all that were due.
func (d *detail) catchUp(ctx context.Context) bool {
	horizon := d.tools.total()
	now, err := d.read(ctx, d.session, d.isStart)
	if err != nil {
		d.log.Debug("could not read tool details", "session", d.session, "err", err)
		return false
	}
	rows := d.unread(now.rows)
	for _, r := range rows {
		d.cursor = r.id
		for _, c := range r.calls {
			d.known[c.id] = true
		}
		if r.role == "tool" && gjson.Get(r.content, "status").Str == "pending_approval" {
			d.obs.Emit(runtime.Notice("Hermes did not run a command that needs approval, because this server has no way to ask for one."))
		}
	}
	d.reasoned = d.reasoned || hasReasoning(rows)
	return !d.req.Detail || !d.tools.absorb(rows, horizon)
}

// isStart recognises the row after which reading goes on.
func (d *detail) isStart(r row) bool {
	if d.cursor != "" {
		return r.id == d.cursor
	}
	return d.isInput(r)
}

func (d *detail) isInput(r row) bool {
	input := strings.TrimSpace(d.req.Input.Text)
	return r.role == "user" && strings.Contains(r.content, input[:min(len(input), anchorBytes)])
}

// unread returns the rows of this turn that have not been taken.
func (d *detail) unread(rows []row) []row {
	start := lastIndex(rows, d.isStart)
	if start < 0 {
		// Compression has rewritten the rows, under new ids.
		start = lastIndex(rows, func(r row) bool {
			return r.role == "user" || slices.ContainsFunc(r.calls, func(c invocation) bool { return d.known[c.id] })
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
