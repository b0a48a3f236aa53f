package hermes

import (
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"sync"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
	"buzz-hermes-acp/runtime/wait"
)

// toolEvent is the start or the end of a call.
type toolEvent struct {
	tool, preview string
	id            string // "" on old servers
	at            float64
	failed        bool
}

// call is a tool call as the events told it.
type call struct {
	runtime.ToolCall
	start  toolEvent
	number int // 1 for the turn's first
	paired *record
}

// toolLog reports a turn's tool calls. It hears of them from events, at once but thinly, and from
// the transcript, fully but late. It is safe for concurrent use.
type toolLog struct {
	obs  runtime.Observer
	news chan struct{} // there is reason to read the transcript

	mu       sync.Mutex
	prefix   string // of ids; our own, since providers repeat theirs from turn to turn
	count    int
	open     []*call
	unpaired []*call
	ledger   ledger
	spare    []*record // those that no call is paired with
}

func newToolLog(obs runtime.Observer) *toolLog {
	return &toolLog{obs: obs, news: make(chan struct{}, 1)}
}

func (l *toolLog) nextID() string {
	if l.count++; l.prefix == "" {
		l.prefix = "call_" + strings.ToLower(rand.Text()[:12]) + "_"
	}
	return l.prefix + strconv.Itoa(l.count)
}

func (l *toolLog) started(e toolEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &call{start: e, ToolCall: runtime.ToolCall{
		ID: l.nextID(), Name: e.tool, Kind: provider.Kind(e.tool), Title: provider.Title(e.tool, e.preview), Status: runtime.Running}}
	c.number = l.count
	l.open, l.unpaired = append(l.open, c), append(l.unpaired, c)
	l.report(c)
	wait.Nudge(l.news)
}

// completed closes the oldest call that fits, and returns how many are still open.
func (l *toolLog) completed(e toolEvent) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.open, func(c *call) bool { return c.Name == e.tool && c.start.id == e.id }); i >= 0 {
		c := l.open[i]
		l.open = slices.Delete(l.open, i, i+1)
		c.Status, c.Output = runtime.Done, e.preview
		if e.failed {
			c.Status = runtime.Failed
		}
		l.report(c)
		wait.Nudge(l.news)
	}
	return len(l.open)
}

func (l *toolLog) report(c *call) {
	if c.paired == nil {
		l.obs.Emit(c.ToolCall)
		return
	}
	l.obs.Emit(c.paired.describe(c.ToolCall))
}

// current returns the id of the only open call, or "".
func (l *toolLog) current() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) != 1 {
		return ""
	}
	return l.open[0].ID
}

// total is how many calls the turn has made.
func (l *toolLog) total() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.count
}

// absorb takes the turn's next rows, from a read that began when it had made horizon calls; later
// calls may belong to rows that the read has missed. It reports whether a row is overdue.
func (l *toolLog) absorb(rows []row, horizon int) (overdue bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var plan runtime.Event
	for _, r := range rows {
		if r.reasoning != "" {
			l.obs.Emit(runtime.Thought(r.reasoning))
		}
		if rec := l.ledger.enter(r); rec != nil {
			if rec.live != nil {
				l.report(rec.live)
			}
			if latest, ok := rec.plan(); ok {
				plan = latest
			}
		}
		l.spare = append(l.spare, l.ledger.records[len(l.ledger.records)-len(r.calls):]...)
	}
	l.unpaired = slices.DeleteFunc(l.unpaired, func(c *call) bool { return c.number <= horizon && l.pair(c) })
	if plan != nil {
		l.obs.Emit(plan)
	}
	return len(l.unpaired) > 0 || slices.ContainsFunc(l.ledger.records[l.ledger.round:], func(r *record) bool {
		return !r.answered && r.live != nil && r.live.Status >= runtime.Done
	})
}

// pair finds a call's record. Without ids that goes by name and order; a call that Hermes blocked
// has a record and no events, so one from a round that was over before c began is passed by.
func (l *toolLog) pair(c *call) bool {
	i := slices.IndexFunc(l.spare, func(r *record) bool {
		return r.name == c.Name && (c.start.id == "" || c.start.id == r.id) && (r.until == 0 || r.until >= c.start.at)
	})
	if i < 0 {
		return false
	}
	c.paired, l.spare[i].live = l.spare[i], c
	l.spare = slices.Delete(l.spare, i, i+1)
	l.report(c)
	return true
}

// reportUnseen reports the calls of which no event told, once the run is over.
func (l *toolLog) reportUnseen() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.spare {
		l.obs.Emit(r.describe(runtime.ToolCall{ID: l.nextID(), Status: r.fate()}))
	}
}
