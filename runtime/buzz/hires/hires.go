// Package hires gives each ARC-402 hire a thread in the team's channel, and puts those that the daemon holds to the approvers.
//
// A hire is a follow-up. Each check compares it with what the daemon lists, and queues the steps that it has
// not told yet in the transaction that stores its new state. So each step is posted once, whatever is killed when.
package hires

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/buzz/approval"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// nudgeDelay is the least time between two checks. It also lets the outbox send what the last one queued.
const nudgeDelay = 100 * time.Millisecond

// Options configure a [Watcher]. All are required.
type Options struct {
	Daemon *arc402.Client
	// FindChannel returns the channel in which the threads are opened.
	FindChannel func(context.Context) (directory.Channel, error)

	Store     *store.Store
	FollowUps *followup.Tracker
	Directory *directory.Directory
	Signer    *message.Signer
	Outbox    *outbox.Outbox
	Approvals *approval.StandingAsker
	Scope     message.Scope
	// Record adds a decision to the history.
	Record func(*store.Tx, record.Entry)
	Log    *slog.Logger
}

// Watcher follows one daemon. Any number of processes may run one over the same state.
type Watcher struct {
	opts      Options
	events    *eventFeed
	threads   *threads
	decisions decisions

	due    chan struct{}
	nudged atomic.Bool // due is about to be nudged
}

// New returns a watcher. It does no I/O.
func New(opts Options) *Watcher {
	w := &Watcher{opts: opts, threads: &threads{opts: opts}, due: make(chan struct{}, 1)}
	w.events = &eventFeed{daemon: opts.Daemon, arrived: w.checkSoon, log: opts.Log}
	w.decisions = decisions{opts: opts, text: texts{opts.Signer.Mask}}
	w.threads.text = w.decisions.text
	return w
}

// Run follows the daemon until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(panics.Contained(ctx, func() { w.events.run(ctx) }))
	w.opts.FollowUps.Follow(ctx, store.Hire, w.check, w.due)
}

func (w *Watcher) checkSoon() {
	if w.nudged.CompareAndSwap(false, true) {
		time.AfterFunc(nudgeDelay, func() {
			w.nudged.Store(false)
			wait.Nudge(w.due)
		})
	}
}

// check is the hires' [followup.Check]. What needs only the daemon goes on while the relay is down, and the other way round.
func (w *Watcher) check(ctx context.Context, rows []followup.FollowUp) (updates []followup.Update, _ error) {
	open := make([]*hire, len(rows))
	for i, row := range rows {
		open[i] = decode(row)
	}
	v, daemonErr := look(ctx, w.opts.Daemon, open, w.events.take())
	defer v.close()
	v.identify(open)
	found, storeErr := w.admit(ctx, v, open)
	problem := w.decisions.readAnswers(ctx, open)
	for _, h := range append(open, found...) {
		problem = cmp.Or(w.advance(ctx, v, h), problem)
		if state := message.Encode(h.state); !bytes.Equal(state, h.row.State) || h.row.Ended {
			h.row.State = state
			h.onCommit(func(tx *store.Tx) { tx.OnCommit(w.checkSoon) })
			updates = append(updates, followup.Update{FollowUp: h.row, Commit: h.commit})
		}
	}
	return updates, errors.Join(daemonErr, storeErr, problem)
}

// advance takes a hire as far as it can go now.
func (w *Watcher) advance(ctx context.Context, v *view, h *hire) error {
	defer h.forgetTask()
	h.observe(v)
	rootErr := v.fetchRoot(ctx, h)
	isOpen, err := w.threads.open(ctx, h)
	if !isOpen {
		return cmp.Or(err, rootErr)
	}
	w.threads.addDetails(h)
	decideErr := w.decisions.advance(ctx, v, h)
	if h.Request != nil && !h.Request.Arrived { // what follows a request comes after its last line
		return cmp.Or(decideErr, rootErr)
	}
	w.threads.tell(h, append(w.decisions.steps(v, h), h.steps(v)...)...)
	if h.isOver() {
		w.end(h)
	}
	return cmp.Or(decideErr, rootErr)
}

// end stops following a hire, and keeps its job from being taken for one that has no hire.
func (w *Watcher) end(h *hire) {
	h.row.Ended = true
	if h.Job.Status != "" && h.Hire.ID != "" {
		h.onCommit(func(tx *store.Tx) {
			marker, _ := w.load(tx, jobKey(h.Job.Agreement))
			followup.End(tx, marker)
		})
	}
}

// load returns the follow-up with a key. Each has a conversation of its own, so that one hire's posts never wait for another's.
func (w *Watcher) load(tx *store.Tx, key string) (_ followup.FollowUp, known bool) {
	return followup.Load(tx, store.ConversationID("hires/"+w.opts.Scope.State+"/"+key), store.Hire, key)
}
