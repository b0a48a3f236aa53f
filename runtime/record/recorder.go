package record

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// The most characters that are kept of a command, and of any other text.
const maxCommand, maxText = 16_000, 300

// Options configure a [Recorder].
type Options struct {
	Store *store.Store
	// Meter is nil for a backend that gives each turn's cost with its result.
	Meter   Meter
	Secrets secret.Set
	Tally   *Tally // may be nil
	Log     *slog.Logger
}

// Recorder stores entries, and logs and counts each one once it is stored. It is safe for concurrent use.
type Recorder struct {
	opts   Options
	pricer *pricer
}

// New returns a recorder. It does no I/O.
func New(opts Options) *Recorder {
	opts.Tally = cmp.Or(opts.Tally, new(Tally))
	return &Recorder{opts: opts, pricer: &pricer{opts: opts}}
}

// Close reads the cost of the latest turns, if that is still to be done.
func (r *Recorder) Close() { r.pricer.close() }

// AddTurn stores a turn in the transaction that closes it. Session is where it ran, or "" if nothing was sent.
func (r *Recorder) AddTurn(tx *store.Tx, e Entry, session store.SessionID) {
	e.Kind, e.Source, e.Model = TurnKind, r.Clean(e.Source), r.line(e.Model)
	if r.opts.Meter == nil {
		session = ""
	}
	store.RecordsIn(tx).Put(e.record(string(e.TurnID)), session)
	tx.OnCommit(func() {
		r.opts.Tally.addTurn(e)
		r.log("turn ended", e, slog.String("outcome", string(e.Outcome)), slog.Int("tools", e.Calls()), slog.Int("tokens", e.Input+e.Output))
		if session != "" {
			r.pricer.add(session, subjectOf(e))
		}
	})
}

// AddApproval stores an approval of a turn that began at a time. Key names it within that turn, and is
// the same in a process that takes the turn over. If that decides it again, there is still one entry,
// which never goes back on a release.
func (r *Recorder) AddApproval(tx *store.Tx, e Entry, key string, turnBegan store.Millis) {
	store.OpenApprovalsOf(tx, e.TurnID).Delete(key)
	e = r.cleanApproval(e)
	attrs := []slog.Attr{slog.String("decision", string(e.Decision)), slog.String("how", e.How), slog.String("release", string(e.Release))}
	if e.By != nil {
		attrs = append(attrs, slog.String("by", e.By.ID), slog.String("by_name", e.By.Name))
	}
	records, id := store.RecordsIn(tx), string(e.TurnID)+"/"+key
	stored, again := records.Find(id, turnBegan)
	if earlier, err := Decode(stored.Body); again && err == nil {
		if certainty(e.Release) > certainty(earlier.Release) {
			e.Time, e.Seconds = Span(earlier.Time)
			records.Put(e.record(id), "")
		}
		return
	}
	records.Put(e.record(id), "")
	tx.OnCommit(func() {
		r.opts.Tally.addApproval(e)
		r.log("approval ended", e, append(attrs, slog.String("command", textutil.OneLine(e.Command, maxText)))...)
	})
}

// AddRefusal is [Recorder.AddApproval] for a request that the backend denied without asking. If an earlier process
// left that request open, the entry keeps the command that people were shown, and any yes that may have been sent.
func (r *Recorder) AddRefusal(tx *store.Tx, e Entry, key string, turnBegan store.Millis) {
	if earlier, open := findOpen(tx, e.TurnID, key); open && earlier.Release == Withheld {
		e.Command, e.Reason = earlier.Command, earlier.Reason
	} else if open {
		e = earlier
	}
	r.AddApproval(tx, e, key, turnBegan)
}

// OpenApproval keeps what [Recorder.CloseApprovals] is to store of an approval that never gets to
// [Recorder.AddApproval], as when its process is killed. It never goes back on a release.
func (r *Recorder) OpenApproval(tx *store.Tx, e Entry, key string) {
	if earlier, open := findOpen(tx, e.TurnID, key); !open || certainty(earlier.Release) < certainty(e.Release) {
		store.OpenApprovalsOf(tx, e.TurnID).Put(store.OpenApproval{Key: key, Body: r.cleanApproval(e).record(key).Body})
	}
}

// findOpen returns what [Recorder.OpenApproval] has kept under a key.
func findOpen(tx *store.Tx, turn store.TurnKey, key string) (_ Entry, found bool) {
	for _, open := range store.OpenApprovalsOf(tx, turn).All() {
		if open.Key == key {
			e, err := Decode(open.Body)
			return e, err == nil
		}
	}
	return Entry{}, false
}

// CloseApprovals stores the approvals that are still open when their turn ends.
func (r *Recorder) CloseApprovals(tx *store.Tx, turn store.Turn) {
	for _, open := range store.OpenApprovalsOf(tx, turn.Key).All() {
		if e, err := Decode(open.Body); err == nil {
			r.AddApproval(tx, e, open.Key, turn.StartedAt)
		}
	}
}

// cleanApproval returns an approval whose texts are bounded and free of secrets.
func (r *Recorder) cleanApproval(e Entry) Entry {
	e.Kind, e.Source = ApprovalKind, r.Clean(e.Source)
	// Masking is slow and the state is locked, so it is spared what is too far in to be kept.
	start := textutil.Shorten(r.opts.Secrets.Mask(e.Command), 2*maxCommand)
	e.Command = textutil.Shorten(maskCredentials(start), maxCommand)
	e.Reason, e.Refusal = r.line(maskCredentials(r.opts.Secrets.Mask(e.Reason))), r.line(e.Refusal)
	if e.By != nil {
		e.By.Name = r.line(e.By.Name)
	}
	return e
}

// certainty orders releases by how sure it is that the command ran.
func certainty(r Release) int { return slices.Index([]Release{Withheld, Maybe, Released}, r) }

// Clean returns a source whose names are short, on one line and free of our secrets.
func (r *Recorder) Clean(s Source) Source {
	s.Agent, s.ChannelName, s.Askers = r.line(s.Agent), r.line(s.ChannelName), slices.Clone(s.Askers)
	for i := range s.Askers {
		s.Askers[i].Name = r.line(s.Askers[i].Name)
	}
	return s
}

func (r *Recorder) line(text string) string {
	return textutil.OneLine(r.opts.Secrets.Mask(text), maxText)
}

func (r *Recorder) log(message string, e Entry, attrs ...slog.Attr) {
	var ids, names []string
	for _, p := range e.Askers {
		ids, names = append(ids, p.ID), append(names, p.Name)
	}
	attrs = append(attrs,
		slog.Duration("took", e.ended().Sub(e.Time).Round(time.Millisecond)), slog.String("front", string(e.Front)),
		slog.String("asker", strings.Join(ids, ",")), slog.String("asker_name", strings.Join(names, ", ")),
		slog.String("channel", e.Channel), slog.String("channel_name", e.ChannelName), slog.String("turn", string(e.TurnID)))
	r.opts.Log.LogAttrs(context.Background(), slog.LevelInfo, message, slices.DeleteFunc(attrs, func(a slog.Attr) bool {
		return a.Value.Kind() == slog.KindString && a.Value.String() == ""
	})...)
}

// Calls returns how many tool calls the turn made.
func (t *Turn) Calls() (n int) {
	for _, calls := range t.Tools {
		n += calls
	}
	return n
}
