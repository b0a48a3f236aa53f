package runtime

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"

	"buzz-hermes-acp/runtime/textutil"
)

// A correction is a message that should change the work of a running turn. If the run cannot be
// steered with it, the turn is paused: the backend ends the run between two steps, and the next turn
// continues the work with the correction in its input.

// MaxPauses is how often one piece of work is paused, so that a stream of messages cannot hold its
// answer back for ever.
const MaxPauses = 8

const (
	// continuation begins the input of a turn that goes on with the work of the one before.
	continuation = "[Your previous turn was stopped, and its answer was not delivered. What it finished is done: do not repeat it. " +
		"Calls that it skipped did not run. Read what follows before you go on, and give one answer that covers it all.]\n\n"
	// maxCourtesy is longer than any message that only thanks or agrees.
	maxCourtesy = 80
	// startTimeout is how long a message waits for a run that is about to start, looking every startPoll.
	startTimeout, startPoll = time.Second, 5 * time.Millisecond
)

var (
	// errPaused ends a turn that was paused before anything was sent.
	errPaused = errors.New("the turn was paused")
	// These say why a request for approval is withdrawn when its turn is paused.
	errNewerMessage = Failf(nil, "A newer message came first. I will ask again if the command is still needed.")
	errOtherModel   = Failf(nil, "My owner chose another model. I will ask again if the command is still needed.")
)

func pauseCause(why store.PauseReason) error {
	if why == store.PauseForModel {
		return errOtherModel
	}
	return errNewerMessage
}

// pausedRefusal returns what the model is told of a command whose request for approval ended for a cause, or "" if that was no pause.
func pausedRefusal(cause error) string {
	switch {
	case errors.Is(cause, errNewerMessage):
		return "a newer message came before anybody had answered"
	case errors.Is(cause, errOtherModel):
		return "the model was changed before anybody had answered"
	}
	return ""
}

// Continuation returns the input for a turn that goes on with the work of the one before.
func (in Input) Continuation() Input {
	in.Text = continuation + in.Text
	return in
}

// IsContinuation reports whether text is that of an [Input.Continuation].
func IsContinuation(text string) bool {
	return strings.HasPrefix(text, strings.TrimSpace(continuation))
}

var courtesy = textutil.Pattern(`(?i)^(?:(?:(?:` +
	`thanks?(?: you| a lot)?(?: so much| very much)?|many thanks|thx|ty|cheers|ok(?:ay)?|yes|yep|sure|great|good|nice|cool|perfect|` +
	`sounds good|looks good|lgtm|got it|go ahead|go on|keep going|no rush|take your time|please|\+1|danke|merci|gracias)\b|` +
	`спасибо|谢谢|ありがとう(?:ございます)?|[👍👌🙏👏🙌🎉❤✅💯🙂😊\x{FE0F}\x{1F3FB}-\x{1F3FF}]|:\))[\s.,!。！]*)+$`)

// IsCourtesy reports whether a message only thanks or agrees, and so is no reason to disturb any work.
func IsCourtesy(text string) bool { return len(text) <= maxCourtesy && courtesy().MatchString(text) }

// IsPausing reports whether [Request.Pause] is closed.
func (r Request) IsPausing() bool {
	select {
	case <-r.Pause:
		return true
	default:
		return false
	}
}

// Pause asks a conversation's open turn to end between two steps, whichever process has it, now or after a takeover.
func (rt *Runtime) Pause(tx *store.Tx, id ConversationID, why store.PauseReason) {
	store.TurnsIn(tx).RequestPause(id, why)
	tx.OnCommit(func() {
		if o := rt.live.Get(id); o != nil {
			wait.Nudge(o.stopRequested)
		}
	})
}

// AwaitRun waits a moment for this process to start a conversation's run, which can then be steered and need not be paused.
func (rt *Runtime) AwaitRun(ctx context.Context, id ConversationID) {
	for start := time.Now(); time.Since(start) < startTimeout; {
		if o := rt.live.Get(id); o != nil && o.runID() != "" || !wait.For(ctx, startPoll) {
			return
		}
	}
}

// MayBeInToolCall reports whether stopping a conversation's run could kill a tool. Only the process
// that started the run has its events, and can tell that it would not.
func (rt *Runtime) MayBeInToolCall(id ConversationID) bool {
	o := rt.live.Get(id)
	if o == nil || o.takeover {
		turn, _ := rt.openTurn(id) // if the store fails, so would a stop
		return turn.Run != ""
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.open) > 0
}

// withdrawOnPause changes a request for approval so that it is denied once paused ends. The command
// has not begun, and the correction may well be meant to prevent it. Call done when the request is over.
func withdrawOnPause(ctx, paused context.Context, a *Approval) (asking context.Context, done func()) {
	asking, withdraw := context.WithCancelCause(ctx)
	unwatch := context.AfterFunc(paused, func() { withdraw(context.Cause(paused)) })
	deliver := a.Deliver
	a.Deliver = func(answer Answer) Outcome {
		if refusal := pausedRefusal(context.Cause(asking)); refusal != "" && !answer.Yes && answer.By == "" {
			answer.Refusal, answer.How = refusal, ByWithdrawal
		}
		return deliver(answer)
	}
	return asking, func() {
		unwatch()
		withdraw(nil)
	}
}

// corrections holds the messages that wait for the next turn of a [Session]'s prompt.
type corrections struct {
	mu      sync.Mutex // held while a pause is stored, so that it never hits the turn that has the message
	open    bool       // a prompt is running
	waiting []Input
	pauses  int // how many turns of the prompt have been paused
}

func (c *corrections) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open, c.pauses = true, 0
}

// end refuses further messages, and reports whether any were left unread.
func (c *corrections) end() (unread bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	unread, c.open, c.waiting = len(c.waiting) > 0, false, nil
	return unread
}

// endIfIdle is [corrections.end], unless a message waits.
func (c *corrections) endIfIdle() (ended bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open = len(c.waiting) > 0
	return !c.open
}

func (c *corrections) countPause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauses++
}

// maySteer reports whether a message may go straight to the run: it would overtake no other, and
// the pause in which a steer can end is still allowed.
func (c *corrections) maySteer() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open && len(c.waiting) == 0 && c.pauses < MaxPauses
}

// add keeps a message, if pause succeeds.
func (c *corrections) add(in Input, pause func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.open || c.pauses >= MaxPauses {
		return ErrCannotSteer
	}
	if err := pause(); err != nil {
		return errors.Join(ErrCannotSteer, err)
	}
	c.waiting = append(c.waiting, in)
	return nil
}

// appendTo moves the waiting messages to the end of an input, and then calls open to open their turn.
func (c *corrections) appendTo(in *Input, open func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, later := range c.waiting {
		in.Text, in.Images = strings.TrimSpace(in.Text+"\n\n"+later.Text), slices.Concat(in.Images, later.Images)
	}
	c.waiting = nil
	return open()
}

// Steer adds a message to the session's running prompt: to its run if the backend takes it, and
// otherwise by pausing the turn. Its errors are those of [Backend.Steer].
func (s *Session) Steer(ctx context.Context, in Input) error {
	if len(in.Images) == 0 && IsCourtesy(in.Text) {
		return ErrCannotSteer
	}
	if len(in.Images) == 0 && s.corrections.maySteer() {
		s.rt.AwaitRun(ctx, s.opts.ID)
		if err := s.rt.Steer(ctx, s.opts.ID, in.Text); !errors.Is(err, ErrCannotSteer) {
			return err
		}
	}
	return s.corrections.add(in, func() error {
		return s.rt.opts.Store.Write(func(tx *store.Tx) { s.rt.Pause(tx, s.opts.ID, store.PauseForMessage) })
	})
}
