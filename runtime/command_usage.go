package runtime

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"buzz-hermes-acp/runtime/store"
)

// reportTimeout bounds a look at the backend's records, which can hang while all its threads are busy.
const reportTimeout = 3 * time.Second

// Reporter is a [Backend] that keeps its own records of sessions, and has its own names for models.
type Reporter interface {
	// SessionUsage returns what a session has used. An unknown session has used nothing.
	SessionUsage(ctx context.Context, session SessionID) (SessionUsage, error)
	// RealModel returns the provider's name of the model that a session's next turn reaches if it asks
	// for chosen, which may be "" for the default. It returns "" if the backend does not tell.
	RealModel(ctx context.Context, session SessionID, chosen string) (string, error)
}

// SessionUsage is what a session has used so far.
type SessionUsage struct {
	Input, Output int // tokens
	Cached        int // those of Input that were read from the provider's cache
	// Cost is in US dollars, and zero if it is not known. Billed says that it is no estimate.
	Cost   float64
	Billed bool
}

// countUsage adds a turn's tokens and cost to its session's, for a backend that keeps no records.
func (rt *Runtime) countUsage(session SessionID, used Usage) {
	if _, reports := rt.opts.Backend.(Reporter); reports || used.Input+used.Output == 0 {
		return
	}
	counted := store.Usage{Input: used.Input, Output: used.Output, Cost: used.Cost}
	if err := rt.opts.Store.Write(func(tx *store.Tx) { store.SessionsIn(tx).AddUsage(session, counted) }); err != nil {
		rt.opts.Log.Warn("cannot count a turn's tokens", "err", err)
	}
}

func (c commands) usage(ctx context.Context, in invocation) (string, error) {
	conv, _, err := c.rt.conversation(in.Conversation)
	if err != nil {
		return "", err
	}
	reporter, reports := c.rt.opts.Backend.(Reporter)
	if !reports {
		var counted store.Usage
		err = c.rt.opts.Store.Read(func(tx *store.Tx) { counted = store.SessionsIn(tx).Usage(conv.Session) })
		return SessionUsage{Input: counted.Input, Output: counted.Output, Cost: counted.Cost, Billed: counted.Cost > 0}.describe(), err
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	used, err := reporter.SessionUsage(ctx, conv.Session)
	if err != nil {
		return "", Failf(ErrBadCommand, "I cannot read this conversation's usage. %s", Explain(err))
	}
	return used.describe(), nil
}

func (u SessionUsage) describe() string {
	if u.Input+u.Output == 0 {
		return "No tokens have been counted for this conversation."
	}
	cached, cost := "", "The cost is not known: no price was reported for this model."
	if u.Cached > 0 {
		cached = fmt.Sprintf(" (%s from the cache)", withCommas(u.Cached))
	}
	if u.Billed {
		cost = fmt.Sprintf("It cost $%.4f.", u.Cost)
	} else if u.Cost > 0 {
		cost = fmt.Sprintf("The estimated cost is $%.4f.", u.Cost)
	}
	return fmt.Sprintf("This conversation has used %s tokens: %s of input%s and %s of output. %s",
		withCommas(u.Input+u.Output), withCommas(u.Input), cached, withCommas(u.Output), cost)
}

func withCommas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", withCommas(n/1000), n%1000)
}
