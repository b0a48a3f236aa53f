package buzz

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/store"
)

const (
	// silence is the answer with which the model chooses to post nothing.
	silence = "[SILENT]"
	// farewellPatience is how long a process that is shutting down tries to post its last notice.
	farewellPatience = 2 * time.Second
)

// drain settles all of a conversation's unfinished work, waiting for its lease if there is any.
func (t *Teammate) drain(ctx context.Context, id runtime.ConversationID, emit func(runtime.Event), usage *runtime.Usage) error {
	for ctx.Err() == nil {
		t.flush(ctx, id, emit)
		var unfinished bool
		if err := t.rt.Store().Read(func(tx *store.Tx) { unfinished = tx.HasOpenClaims(id) }); err != nil || !unfinished {
			return err
		}
		lease, err := t.rt.Acquire(ctx, id, emit)
		if err != nil {
			return err
		}
		used, err := t.step(ctx, lease, id, emit)
		if err != nil {
			return err
		}
		usage.Input, usage.Output = usage.Input+used.Input, usage.Output+used.Output
	}
	if errors.Is(context.Cause(ctx), runtime.ErrShutdown) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellPatience)
		defer cancel()
		t.flush(ctx, id, nil)
	}
	return nil
}

// step carries one turn from the queue, or from a dead copy, to the outbox, and releases the lease.
// Its error is the store's; the work is then still there for the next attempt.
func (t *Teammate) step(ctx context.Context, lease *runtime.Lease, id runtime.ConversationID, emit func(runtime.Event)) (runtime.Usage, error) {
	defer lease.Release()
	var j *job
	if err := t.rt.Store().Write(func(tx *store.Tx) { j = t.take(tx, id) }); err != nil || j == nil {
		return runtime.Usage{}, err
	}
	if emit != nil {
		j.emit = emit
	}
	defer t.track(j)()
	view := t.look(ctx, j)
	if !j.takeover {
		if proceed, err := t.admit(ctx, j, view); !proceed {
			return runtime.Usage{}, err
		}
	}
	t.log.Info("answering", "channel", j.place.Channel, "message", j.last().Message, "takeover", j.takeover)
	res, err := t.run(ctx, lease, j, view)
	return res.Usage, t.conclude(ctx, j, view, res, err)
}

// admit reports whether a turn that has not been submitted may run, and closes it if not.
func (t *Teammate) admit(ctx context.Context, j *job, view *view) (bool, error) {
	// The relay is the second witness: these were answered by a copy whose state we do not have.
	answered := func(m mention) bool { return view.answered[m.Message] }
	if slices.ContainsFunc(j.mentions, answered) {
		fresh := slices.DeleteFunc(slices.Clone(j.mentions), answered)
		err := t.rt.Store().Write(func(tx *store.Tx) {
			for _, m := range j.mentions {
				if answered(m) {
					tx.PutClaim(t.claim(m, store.Settled))
				}
			}
			if len(fresh) == 0 {
				t.closeTurn(tx, j, false, store.Settled)
			}
		})
		if err != nil || len(fresh) == 0 {
			return false, err
		}
		j.mentions = fresh
	}
	return t.guardLoop(ctx, j)
}

func (t *Teammate) run(ctx context.Context, lease *runtime.Lease, j *job, view *view) (res runtime.Result, err error) {
	var signals sync.WaitGroup
	defer signals.Wait()
	working, done := context.WithCancel(ctx)
	defer done()
	signals.Go(func() { t.showProgress(working, j) })
	signals.Go(func() { t.showTyping(working, j) })

	turn := runtime.Turn{
		Front: runtime.Front{
			Emit:    func(e runtime.Event) { j.observe(e); j.emit(t.shown(e)) },
			Approve: func(ctx context.Context, a runtime.Approval) bool { return t.approve(ctx, j, a) },
		},
		Choice: j.last().Choice, Recoverable: true, Instructions: t.instructions(j),
		Started: func(tx *store.Tx) { t.markSeen(tx, j, view) },
	}
	if t.opts.ToolTokens && !t.opts.Mute {
		turn.Secrets = []string{t.token(j.id)}
	}
	if t.opts.Tools != nil && !t.opts.Mute {
		turn.Tools = t.opts.Tools(t.turnDesk(j.place))
	}
	if !j.takeover {
		turn.Input = t.prompt(ctx, j, view)
	}
	defer func() { j.stopSteering(res.Stop == runtime.Cancelled) }()
	return lease.Run(ctx, turn)
}

// shown returns an event as the intake gets it. A harness that posts what we say must be given
// nothing but the answer, so until then all words are thoughts.
func (t *Teammate) shown(event runtime.Event) runtime.Event {
	if t.opts.Mute {
		switch e := event.(type) {
		case runtime.Text:
			return runtime.Thought(e)
		case runtime.Notice:
			return runtime.Thought(e)
		}
	}
	return event
}

// conclude closes the turn, and queues what is to be posted, in one transaction.
func (t *Teammate) conclude(ctx context.Context, j *job, view *view, res runtime.Result, failure error) error {
	var turn store.Turn
	var claims []store.Claim
	if err := t.rt.Store().Read(func(tx *store.Tx) { turn, _ = tx.Turn(j.id); claims = tx.HeldClaims(j.id) }); err != nil {
		return err
	}
	if res.Stop == runtime.Cancelled && turn.Halt == store.NoHalt {
		if !errors.Is(context.Cause(ctx), runtime.ErrShutdown) || !turn.Submitted {
			return nil // the next holder of the lease goes on from here
		}
		failure = runtime.Failf(runtime.ErrInterrupted, "The work was interrupted because I was shut down. I have not repeated it.")
	}
	state, covered, unread := store.Settled, claims, []store.Claim(nil)
	var answer draft
	var letters []letter
	switch {
	case turn.Halt != store.NoHalt:
	case failure != nil:
		t.log.Error("turn failed", "channel", j.place.Channel, "err", failure)
		j.emit(runtime.Notice(runtime.Explain(failure)))
		if _, tools := j.snapshot(); turn.Run == "" && len(tools) == 0 && !errors.Is(failure, runtime.ErrInterrupted) {
			state = store.Failed
		}
	default:
		covered, unread = t.sortSteers(ctx, j, claims, res.Unsent)
		if asked := mentionsOf(covered); slices.ContainsFunc(asked, func(m mention) bool { return !view.answered[m.Message] }) {
			answer = t.compose(ctx, j, res, asked)
			answer.unwitnessed = !view.complete
			letters = t.letters(answer)
		}
		if errors.Is(context.Cause(ctx), runtime.ErrDetached) && turn.Run != "" && !t.opts.Mute {
			return nil // its files may have been cut off, and the next holder reads the same result
		}
	}
	err := t.rt.Store().Write(func(tx *store.Tx) {
		// A halt may have come while the answer was being put together.
		if turn, _ = tx.Turn(j.id); turn.Halt != store.NoHalt {
			t.closeTurn(tx, j, res.Lingering, haltedState(turn.Halt))
			return
		}
		if failure != nil {
			t.postNotice(tx, j.id, j.place, mentionsOf(covered), runtime.Explain(failure))
		} else {
			t.forgetNotices(tx, j.id)
			t.post(tx, j.id, letters...)
		}
		for _, c := range unread {
			c.State = store.Queued
			tx.PutClaim(c)
		}
		t.closeTurn(tx, j, res.Lingering, state)
	})
	if text := answer.body(); t.opts.Mute && err == nil && turn.Halt == store.NoHalt && text != "" {
		j.emit(runtime.Notice(t.mask(text)))
	}
	return err
}

// closeTurn moves the claims that the turn holds to state, and takes down what it put up.
func (t *Teammate) closeTurn(tx *store.Tx, j *job, lingering bool, state store.ClaimState) {
	releaseClaims(tx, j.id, state)
	tx.CloseTurn(j.id, lingering)
	t.takeDownSigns(tx, j.id)
}

// compose turns a finished run into what is posted: its final message, its files and our notes.
func (t *Teammate) compose(ctx context.Context, j *job, res runtime.Result, answers []mention) draft {
	d := draft{place: j.place, answers: answers}
	switch {
	case isSilence(res.Answer):
	case t.opts.Mute:
		d.text = res.Answer
	default:
		d.text, d.files = t.attach(ctx, j, res)
		d.members = t.membersFor(ctx, j.place.Channel, d.text)
	}
	d.notes, _ = j.snapshot()
	switch res.Stop {
	case runtime.TokenLimit:
		d.notes = append(d.notes, "The answer was cut off at the model's length limit.")
	case runtime.RoundLimit:
		if d.text == "" { // otherwise the backend has said so
			d.notes = append(d.notes, "The work stopped at its limit of tool calls. Ask me to go on.")
		}
	case runtime.Refused:
		d.notes = append(d.notes, "The model declined to answer.")
	}
	return d
}

// isSilence allows for the case, quotes and Markdown that models give the word. Beside other words
// it is not silence, since those may be the answer.
func isSilence(answer string) bool {
	return strings.EqualFold(strings.TrimFunc(answer, func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune("`*_.\"'“”‘’", r)
	}), silence)
}
