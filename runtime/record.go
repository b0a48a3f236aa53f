package runtime

import (
	"cmp"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// The bounds on the tools in a turn's record, whose names a model can make up.
const maxToolNames, maxToolName = 100, 100

// Parties tells the record who takes part in a turn. Its methods do not block.
type Parties interface {
	// Source returns who asked and where, with the names that are known by now.
	Source() record.Source
	// Approver returns the person whom [Answer.By] names.
	Approver(by string) record.Person
}

// localParties are those of a [Session], where one person both asks and approves.
type localParties record.Source

func newLocalParties(front record.Front, in Input) localParties {
	p := localParties{Front: front, Trigger: record.Message}
	if IsContinuation(in.Text) {
		p.Trigger = record.Continuation
	} else if exchange.IsCopyPrompt(in.Text) {
		p.Trigger = record.Files
	}
	if front != record.RemoteEditor {
		p.Askers = []record.Person{record.LocalUser()}
	}
	return p
}

func (p localParties) Source() record.Source { return record.Source(p) }

func (p localParties) Approver(string) record.Person {
	if len(p.Askers) == 0 {
		return record.Person{}
	}
	return p.Askers[0]
}

// Auditor is an [Observer] that takes what a backend has read of a turn in its own records.
type Auditor interface {
	// Audit is given the name of each tool call of the turn, even those whose events were missed, and
	// the commands that needed approval and that the backend passed by itself.
	Audit(calls, judged []string)
}

// turnFacts is what this process has seen of a turn. It is safe for concurrent use.
type turnFacts struct {
	turn store.Turn

	mu      sync.Mutex
	calls   map[string]string // the tools' names by the calls' ids
	audited []string
	judged  []string
	request Request // its session and its model
	usage   Usage
}

func (f *turnFacts) addCall(call ToolCall) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.calls == nil {
		f.calls = map[string]string{}
	}
	f.calls[call.ID] = call.Name
}

// Audit implements [Auditor].
func (o *observer) Audit(calls, judged []string) {
	f := o.facts
	f.mu.Lock()
	defer f.mu.Unlock()
	f.audited, f.judged = calls, nil
	for _, command := range judged {
		f.judged = append(f.judged, o.secrets.Mask(command))
	}
}

func (f *turnFacts) end(req Request, used Usage) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.request, f.usage = Request{Session: req.Session, Model: req.Model}, used
}

// tools counts the calls of each tool, going by whichever of the events and the audit has more.
func (f *turnFacts) tools(mask func(string) string) map[string]int {
	names := f.audited
	if len(f.calls) >= len(names) {
		names = slices.Collect(maps.Values(f.calls))
	}
	counts := map[string]int{}
	for _, name := range names {
		name = textutil.OneLine(mask(name), maxToolName)
		if counts[name] == 0 && len(counts) >= maxToolNames {
			name = "other"
		}
		counts[name]++
	}
	return counts
}

// OutcomeOf returns the outcome of a turn from what [Lease.Run] returned.
func OutcomeOf(res Result, err error) record.Outcome {
	switch {
	case errors.Is(err, ErrUnavailable):
		return record.Unavailable
	case errors.Is(err, ErrInterrupted):
		return record.Interrupted
	case err != nil:
		return record.Failed
	}
	return cmp.Or(map[StopReason]record.Outcome{
		Cancelled: record.Stopped, Paused: record.Paused, TokenLimit: record.CutOff, RoundLimit: record.CutOff, Refused: record.Declined,
	}[res.Stop], record.Answered)
}

// Attribute keeps who asked for the turn that has just been opened, for a later holder to read with [record.SourceOf].
func (l *Lease) Attribute(tx *store.Tx, source record.Source) {
	l.lock.SetSource(tx, record.Encode(l.rt.recorder.Clean(source)))
}

// Record writes the record of the open turn, if there is one. Call it in the transaction that closes the
// turn, before [Lease.Close], so that a turn has one record however many processes have held it.
func (l *Lease) Record(tx *store.Tx, outcome record.Outcome, source record.Source) {
	turn, open := store.TurnsIn(tx).Get(l.id)
	if !open || outcome == record.Paused && turn.Phase == store.Opened { // the next turn does all of its work
		return
	}
	l.rt.recorder.CloseApprovals(tx, turn)
	f := l.facts
	if f == nil || f.turn.Key != turn.Key {
		f = &turnFacts{turn: turn}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	e := record.Entry{Source: source, TurnID: turn.Key, Conversation: l.id}
	for i, command := range f.judged {
		judged := e
		judged.Time, judged.Seconds = record.Span(time.Now())
		judged.Approval = &record.Approval{Command: command, Decision: record.Approved, How: record.ByJudge, Release: record.Released}
		l.rt.recorder.AddApproval(tx, judged, record.ByJudge+strconv.Itoa(i), turn.StartedAt)
	}
	e.Turn = &record.Turn{Outcome: outcome, Model: f.request.Model, Tools: f.tools(l.rt.Mask)}
	e.SetUsage(store.Usage{Input: f.usage.Input, Output: f.usage.Output, Cost: f.usage.Cost})
	session := f.request.Session
	if turn.Phase == store.Opened {
		session = ""
	} else if session == "" {
		conv, _ := store.ConversationsIn(tx).Get(l.id)
		session = conv.Session
	}
	e.Time, e.Seconds = record.Span(turn.StartedAt.Time())
	if l.facts != f && outcome == record.Interrupted { // nobody saw it end
		e.Seconds = 0
	}
	l.rt.recorder.AddTurn(tx, e, session)
}

// RecordRefusal records a request that was accepted, and is dropped before it has a turn because its asker has lost the right to ask.
func (rt *Runtime) RecordRefusal(tx *store.Tx, id ConversationID, source record.Source) {
	e := record.Entry{Source: source, TurnID: store.TurnKey(rand.Text()), Conversation: id, Turn: &record.Turn{Outcome: record.Refused}}
	e.Time, _ = record.Span(time.Now())
	rt.recorder.AddTurn(tx, e, "")
}

// RecordApproval records a request for approval that belongs to no turn. Its TurnID and Time name it.
func (rt *Runtime) RecordApproval(tx *store.Tx, e record.Entry) {
	rt.recorder.AddApproval(tx, e, "", store.MillisOf(e.Time))
}

// decided records a request for approval that is over. Every request of every front end comes here once,
// whether or not anybody was asked, unless its process ends first.
func (o *observer) decided(key string, d Decision) {
	if d.Outcome.Release == StillWaiting {
		return
	}
	rt, e := o.lease.rt, o.approvalEntry(d)
	add := rt.recorder.AddApproval
	if d.Approval.Refusal != "" {
		add = rt.recorder.AddRefusal
	}
	err := rt.opts.Store.Write(func(tx *store.Tx) { add(tx, e, key, o.facts.turn.StartedAt) })
	if err != nil {
		rt.opts.Log.Error("cannot record an approval", "decision", e.Decision, "release", e.Release, "err", err)
	}
}

// undecided keeps what the record is to say of a request for approval if no process learns more.
func (o *observer) undecided(key string, d Decision) {
	rt, e := o.lease.rt, o.approvalEntry(d)
	_ = rt.opts.Store.Write(func(tx *store.Tx) { rt.recorder.OpenApproval(tx, e, key) }) // decided reports a store that fails
}

func (o *observer) approvalEntry(d Decision) record.Entry {
	release := map[Release]record.Release{Withheld: record.Withheld, Released: record.Released, MaybeReleased: record.Maybe}[d.Outcome.Release]
	e := record.Entry{TurnID: o.facts.turn.Key, Conversation: o.lease.id, Approval: &record.Approval{
		Command: d.Approval.Command, Reason: d.Approval.Reason, Decision: record.Denied, How: string(d.Answer.How), Refusal: d.Answer.Refusal, Release: release,
	}}
	e.Time, e.Seconds = record.Span(d.Asked)
	if d.Answer.Yes {
		e.Decision, e.WholeKind = record.Approved, d.Answer.WholeKind && d.Answer.How != ByGrant
	}
	if parties := o.opts.Parties; parties != nil {
		e.Source = parties.Source()
		byPerson := !slices.Contains([]How{ByTimeout, ByWithdrawal, ByRefusal}, d.Answer.How)
		if by := parties.Approver(d.Answer.By); byPerson && by.ID != "" {
			e.By = &by
		}
	}
	return e
}

// Close finishes what the runtime does in the background. Call it before the store is closed.
func (rt *Runtime) Close() { rt.recorder.Close() }

func newRecorder(opts Options) *record.Recorder {
	return record.New(record.Options{Store: opts.Store, Meter: opts.Meter, Secrets: opts.Secrets, Tally: opts.Tally, Log: opts.Log})
}
