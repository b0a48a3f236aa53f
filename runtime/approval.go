package runtime

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Answer is what a front end has to say about an [Approval].
type Answer struct {
	Yes bool
	// WholeKind extends a yes to all commands of the same kind, for the rest of the turn.
	WholeKind bool
	// By is the public key of whoever decided in Buzz. It is "" for the person at an editor or a
	// terminal, and if no person decided. For a command that a grant covered, it is who gave the grant.
	By  string
	How How
	// Refusal, if set, is why the answer is a no although no person said so, as a clause that
	// follows "because". The model is told.
	Refusal string
	// Repeated says that a process which has ended may have sent this yes already.
	Repeated bool
}

// How is the way in which an [Approval] was decided. The values are shown to users and stored.
type How string

// The ways in which a person decides.
const (
	ByReaction      How = "reaction"
	ByReply         How = "reply"
	ByDirectMessage How = "direct message"
	ByEditor        How = "editor"
	ByTerminal      How = "terminal"
	// ByGrant is an earlier yes of this turn to all commands of the kind.
	ByGrant How = "grant"
)

// The ways in which a request ends without a person's answer.
const (
	ByTimeout How = "timeout"
	// ByWithdrawal is a request that became void while it waited, as when its turn was stopped or paused.
	ByWithdrawal How = "withdrawn"
	// ByRefusal is a request that we denied ourselves. [Answer.Refusal] says why.
	ByRefusal How = "refused"
)

// Release says whether Hermes, or another backend, let a command run.
type Release int

// What can become of a command that waited for approval.
const (
	Withheld Release = iota
	Released
	MaybeReleased
	// StillWaiting is a request that is left, without an answer, to the next process that follows the run.
	StillWaiting
)

// Outcome is what came of an [Approval], which a slow or lost answer can make differ from the [Answer].
type Outcome struct {
	Release Release
	// Detail is whole sentences about anything that did not go as the answer asked, or "".
	Detail string
}

// Settle gives the backend the answer, and waits to learn the outcome. A front end that has more to
// say than yes or no, or that records the outcome, calls it once before its Approve returns.
func (a Approval) Settle(answer Answer) Outcome {
	switch {
	case a.Deliver != nil:
		return a.Deliver(answer)
	case answer.Yes:
		return Outcome{Release: Released}
	}
	return Outcome{}
}

// DescribeDeadline returns the sentence that tells a person until when an answer counts.
func DescribeDeadline(deadline time.Time) string {
	left := max(time.Until(deadline), 0).Round(time.Second)
	within := fmt.Sprintf("%d s", left/time.Second)
	if left >= 2*time.Minute {
		within = fmt.Sprintf("%d min", left/time.Minute)
	}
	return fmt.Sprintf("Answer within %s, by %s.", within, deadline.Format("15:04:05 MST"))
}

// ErrExpired is wrapped by the cause with which a backend withdraws a request whose time has run out.
var ErrExpired = errors.New("the time for an answer ran out")

// noApprover is why a turn without [Front.Approve] denies a command.
const noApprover = "nobody can approve commands here"

// Decision is a request for approval that is over. Secrets are masked in its command and reason.
type Decision struct {
	Approval Approval
	Answer   Answer
	// Outcome.Release is [StillWaiting] if the request is left to the next process, which decides it again.
	Outcome Outcome
	Asked   time.Time
}

func (o *observer) Approve(ctx context.Context, a Approval) bool {
	a.Command, a.Reason = o.secrets.Mask(a.Command), o.secrets.Mask(a.Reason)
	a.Kind, a.Diff = o.secrets.Mask(a.Kind), maskDiff(o.secrets, a.Diff)
	if !a.canBeCovered() {
		a.Kind = ""
	}
	o.approving.Add(1)
	defer o.approving.Add(-1)
	a.Deliver = o.deliverOnce(ctx, a)
	if o.opts.Approve == nil {
		a.Settle(Answer{Refusal: cmp.Or(a.Refusal, noApprover)})
		return false
	}
	asking, done := withdrawOnPause(ctx, o.paused, &a)
	defer done()
	if a.Kind != "" {
		a.Grantor = func() (string, bool) {
			if ctx.Err() != nil || o.lease.openTurn().IsPausing() {
				return "", false
			}
			return o.grants().grantor(a)
		}
		if o.grants().cover(a) {
			return true
		}
	}
	approved := o.opts.Approve(asking, a) && a.Refusal == "" && ctx.Err() == nil
	a.Settle(Answer{Yes: approved}) // in case the front end has not
	return approved
}

// deliverOnce returns a Deliver for a request that acts on the first answer only, and reports it to [observer.decided].
func (o *observer) deliverOnce(ctx context.Context, a Approval) func(Answer) Outcome {
	var once sync.Once
	d, key := Decision{Approval: a, Asked: time.Now()}, cmp.Or(a.ID, rand.Text())
	o.undecided(key, Decision{Approval: a, Asked: d.Asked, Answer: Answer{How: ByWithdrawal}})
	return func(answer Answer) Outcome {
		once.Do(func() {
			answer.Refusal = cmp.Or(a.Refusal, answer.Refusal)
			answer.Yes = answer.Yes && answer.Refusal == ""
			// The grant is stored first, since the next request may follow the yes at once.
			answer.WholeKind = answer.WholeKind && answer.Yes && a.Kind != "" && o.grants().give(a, answer.By)
			answer.How = cmp.Or(answer.How, howUnanswered(ctx, a))
			d.Answer = answer
			if answer.Yes {
				d.Outcome.Release = MaybeReleased
				o.undecided(key, d)
			}
			d.Outcome = a.Settle(answer)
			o.decided(key, d)
		})
		return d.Outcome
	}
}

// howUnanswered says how a request ended if no person answered it.
func howUnanswered(ctx context.Context, a Approval) How {
	switch {
	case a.Refusal != "" || ctx.Err() == nil:
		return ByRefusal
	case errors.Is(context.Cause(ctx), ErrExpired):
		return ByTimeout
	}
	return ByWithdrawal
}
