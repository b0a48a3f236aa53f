package buzz

import (
	"context"
	"fmt"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/store"
)

// Guests' requests take the same path as members', through a second intake, scheduler and runtime. They
// have conversations of their own, so nothing that a guest writes can reach a member's claim, turn or session.

// Guests describes the backend that answers guests.
type Guests struct {
	// Runtime must use [Options.Store], and have no skills, no follow-ups and no exchange.
	Runtime *runtime.Runtime
	// Verify fails unless the backend is a restricted one. It is called as [Options.CheckBackend] is.
	Verify func() error
	// Turns is how many requests a guest may make in a day.
	Turns int
}

const (
	// sharedBudgetFactor is how many guests' budgets all of them have together, since a key costs nothing.
	sharedBudgetFactor = 10
	// guestCommandsADay bounds the replies that a guest can have us post without a turn.
	guestCommandsADay = 50
	// membersPerGuest is how many of the members' workers there are for each of the guests'.
	membersPerGuest = 3
)

var guestCommands = []runtime.CommandName{runtime.CommandStop, runtime.CommandNew, runtime.CommandRetry, runtime.CommandStatus, runtime.CommandHelp}

// guestIntake lets guests' messages into their intake, as far as their budgets go.
type guestIntake struct {
	intake  *intake
	turns   int // as in [Guests]
	notices *accessNotices
}

func (g *guestIntake) take(ctx context.Context, r message.Request, expired bool) error {
	in := g.intake
	said := in.read(ctx, &r.Event)
	var renewal time.Time
	var everyone bool
	if err := in.db.Write(func(tx *store.Tx) {
		switch {
		case said.mayStop() && in.asStop(r).hasWork(tx), store.ClaimsIn(tx).State(r.ID) == store.Settled:
		case said.isCommand && !said.command.StartsTurn():
			renewal, everyone = spend(store.CounterIn(tx, store.GuestCommands), guestCommandsADay, r)
		default:
			renewal, everyone = g.spendTurn(tx, r)
		}
	}); err != nil {
		return err
	}
	switch {
	case !renewal.IsZero():
		_, err := g.notices.decline(store.BudgetNotices, r, func() string { return budgetSpent(renewal, everyone) })
		return err
	case expired:
		return in.takeExpired(ctx, r, said)
	}
	return in.take(ctx, r, said)
}

func (g *guestIntake) spendTurn(tx *store.Tx, r message.Request) (renewal time.Time, everyone bool) {
	return spend(store.CounterIn(tx, store.GuestRequests), g.turns, r)
}

// spend counts a message against its author's budget, once however often it is offered. If there is no
// room, it returns when there will be, and whether it is all guests' budget that is spent.
func spend(counter store.Counter, limit int, r message.Request) (renewal time.Time, everyone bool) {
	if counter.Has(r.Event.ID) {
		return time.Time{}, false
	}
	dayAgo := time.Now().Add(-store.CounterLife)
	if own := counter.Since(r.Event.PubKey, dayAgo); own.N >= limit {
		return own.Oldest.Time().Add(store.CounterLife), false
	}
	if all := counter.Since("", dayAgo); all.N >= limit*sharedBudgetFactor {
		return all.Oldest.Time().Add(store.CounterLife), true
	}
	counter.Add(r.Event.ID, r.Event.PubKey)
	return time.Time{}, false
}

func budgetSpent(renewal time.Time, everyone bool) string {
	whose := "You have used up what a guest may ask in a day"
	if everyone {
		whose = "Guests have used up what all of them together may ask in a day"
	}
	return fmt.Sprintf("%s, so I have not run this. You can ask again in %s.", whose, inWords(max(time.Until(renewal).Round(time.Minute), time.Minute)))
}

// asGuests returns a member's message as if it were in the guests' conversation.
func asGuests(r message.Request) message.Request {
	r.Place = r.Place.ForGuests()
	return r
}

// stopGuests carries a member's /stop out on the guests' work too. It returns the member's own withdrawal,
// changed to report what it has stopped.
func stopGuests(ctx context.Context, guests *intake, stop message.Request, own runtime.Withdrawal) (runtime.Withdrawal, error) {
	stopped, err := guests.rt.Stop(ctx, store.StopCommand, guests.asStop(asGuests(stop)).withdrawal)
	return func(tx *store.Tx) ([]runtime.ConversationID, bool) {
		ids, withdrew := own(tx)
		return ids, withdrew || stopped
	}, err
}

// guestSink is the relay's sink without approvals, tools and files.
type guestSink struct{ *relaySink }

func (s guestSink) equip(ctx context.Context, t *activeTurn, opts *runtime.TurnOptions) (string, func()) {
	denyAll(t, opts, "nobody can approve a guest's command")
	opts.Ask = func(ctx context.Context, q runtime.Question) { s.questions.Ask(ctx, t.Conversation, t.Requests, q) }
	return "", s.progress.show(ctx, t, opts)
}

func (guestSink) attachFiles(_ context.Context, d *message.Draft) {
	d.Text = exchange.WithoutDirectives(d.Text)
}
