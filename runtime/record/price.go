package record

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// Hermes gives no cost with a run's result, and no tokens for a run that was stopped or failed. It has
// both as totals of the session. So a turn is stored without them, and the totals are read afterwards,
// where the answer does not wait for that. What they have grown by is shared among the session's turns.

const (
	// readEvery is the pause between two rounds of reading, in which the turns of a busy agent gather.
	readEvery = time.Second
	// readTimeout bounds one reading, and closeTimeout all that are left when the process ends. A command
	// that ends with its turn has only that time, in which a long session's transcript must be read too.
	readTimeout, closeTimeout = 10 * time.Second, 3 * time.Second
	// sweepEvery is how often turns that were missed are looked for, and sweepSize how many are taken at a time.
	sweepEvery, sweepSize = time.Minute, 50
	// clockSlack is how far the backend's clock may be behind ours.
	clockSlack = time.Minute
)

// Meter is a backend that counts what each session has used.
type Meter interface {
	// SessionTotal returns a session's totals, which are zero if it is unknown or the backend will never tell.
	SessionTotal(context.Context, store.SessionID) (SessionTotal, error)
}

// SessionTotal is what a session has used since it began.
type SessionTotal struct {
	store.Usage
	Began time.Time // zero if it is not known
}

// pricer completes stored turns in the background. One that it misses, because the backend is down or
// the process is killed, is completed after a later turn of any session.
type pricer struct {
	opts  Options
	swept time.Time // only the goroutine uses it

	mu      sync.Mutex
	waiting map[store.SessionID]subject
	stop    func() // ends the goroutine and waits for it; nil while none is running
}

// subject says whose a session is.
type subject struct {
	conversation store.ConversationID
	guests       bool // guests share the store, but have a backend and a pricer of their own
}

func subjectOf(e Entry) subject {
	return subject{e.Conversation, slices.ContainsFunc(e.Askers, func(p Person) bool { return p.Role == Guest })}
}

// add has a session's totals read.
func (p *pricer) add(session store.SessionID, of subject) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == nil {
		p.waiting = map[store.SessionID]subject{}
	}
	p.waiting[session] = of
	if p.stop != nil {
		return
	}
	reading, abort := context.WithCancel(context.Background())
	pausing, hurry := context.WithCancel(reading)
	done := make(chan struct{})
	p.stop = func() {
		hurry()
		defer time.AfterFunc(closeTimeout, abort).Stop()
		<-done
	}
	go func() {
		defer close(done)
		defer abort()
		defer panics.Recover(func(err error) { p.opts.Log.Error("cannot read what turns have cost", "err", err) })
		for sessions := p.take(); len(sessions) > 0; sessions = p.take() {
			for session, of := range sessions {
				if err := p.price(reading, session, of); err != nil {
					p.opts.Log.Debug("cannot read what a turn has cost", "err", err)
				}
			}
			wait.For(pausing, readEvery)
		}
	}()
}

// take returns the sessions that wait. If there are none, the goroutine must end.
func (p *pricer) take() map[store.SessionID]subject {
	p.mu.Lock()
	defer p.mu.Unlock()
	sessions := p.waiting
	p.waiting = nil
	if len(sessions) == 0 {
		p.stop = nil
	}
	return sessions
}

func (p *pricer) close() {
	p.mu.Lock()
	stop := p.stop
	p.mu.Unlock()
	if stop != nil {
		stop()
	}
}

// price reads a session's totals, and completes those of its turns that had ended by then.
func (p *pricer) price(ctx context.Context, session store.SessionID, of subject) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	asked := time.Now()
	total, err := p.opts.Meter.SessionTotal(ctx, session)
	if err != nil {
		return err
	}
	return p.opts.Store.Write(func(tx *store.Tx) {
		records, counted := store.RecordsIn(tx), store.SessionsIn(tx).Usage(session)
		busy := hasOpenTurn(tx, of.conversation, session)
		var entries []Entry
		var before store.Usage
		for _, r := range records.Unpriced(session) {
			e, err := Decode(r.Body)
			if err != nil || e.ended().After(asked) {
				busy = true
				continue
			}
			entries, before = append(entries, e), plus(before, e.usage())
		}
		if len(entries) == 0 { // another process was quicker
			return
		}
		priced, nowCounted := share(entries, counted, total, busy)
		for _, e := range priced {
			records.Put(e.record(string(e.TurnID)), "")
		}
		if nowCounted != counted {
			store.SessionsIn(tx).AddUsage(session, minus(nowCounted, counted))
		}
		var after store.Usage
		for _, e := range entries {
			after = plus(after, e.usage())
		}
		tx.OnCommit(func() { p.opts.Tally.addUsage(minus(after, before)) })
		p.sweep(tx, of.guests)
	})
}

// hasOpenTurn reports whether a turn is running in a session. After /new, the conversation's turns run in another.
func hasOpenTurn(tx *store.Tx, id store.ConversationID, session store.SessionID) bool {
	_, open := store.TurnsIn(tx).Get(id)
	conversation, _ := store.ConversationsIn(tx).Get(id)
	return open && conversation.Session == session
}

// sweep has the sessions read whose turns should have been completed by now.
func (p *pricer) sweep(tx *store.Tx, guests bool) {
	if time.Since(p.swept) < sweepEvery {
		return
	}
	p.swept = time.Now()
	for _, turn := range store.RecordsIn(tx).LatestUnpriced(sweepSize) {
		e, err := Decode(turn.Body)
		if of := subjectOf(e); err == nil && of.guests == guests && time.Since(e.ended()) > readTimeout {
			tx.OnCommit(func() { p.add(turn.Session, of) })
		}
	}
}

// share gives turns their part of what a session's total has grown by since counted. A turn that has
// tokens gets the cost of so many. Those that have none get what is left, in equal parts, unless the
// session is busy: some of that may then belong to a later turn, and they have to wait. If all have
// tokens, the latest gets what is left, such as the last call of a run that was stopped before it.
// It changes the turns, and returns those that are complete and how much of the total is accounted for.
func share(turns []Entry, counted store.Usage, total SessionTotal, busy bool) (complete []Entry, nowCounted store.Usage) {
	if total.Input < counted.Input || total.Output < counted.Output { // the backend has lost the session
		counted = store.Usage{}
	}
	var reported store.Usage
	var uncounted []Entry
	for _, e := range turns {
		reported = plus(reported, e.usage())
		if tokens(e.usage()) > 0 {
			complete = append(complete, e)
		} else {
			uncounted = append(uncounted, e)
		}
	}
	growth := minus(total.Usage, counted)
	costOfToken := growth.Cost / float64(max(tokens(growth), tokens(reported), 1))
	for _, e := range complete {
		e.setCost(costOfToken * float64(tokens(e.usage())))
	}
	reported.Cost = costOfToken * float64(tokens(reported))
	left := minus(growth, reported)
	// At a session's first reading, what is left may be from before there was a record.
	beganEarlier := !total.Began.IsZero() && total.Began.Before(turns[0].Time.Add(-clockSlack))
	olderThanRecord := counted == store.Usage{} && (beganEarlier || len(uncounted) == 0 && !busy)
	if olderThanRecord || left.Input < 0 || left.Output < 0 {
		left = store.Usage{}
	}
	if busy {
		return complete, minus(total.Usage, left)
	}
	if len(uncounted) == 0 {
		uncounted = turns[len(turns)-1:]
	}
	for i, e := range uncounted {
		n := len(uncounted) - i
		part := store.Usage{Input: left.Input / n, Output: left.Output / n, Cost: left.Cost / float64(n)}
		e.SetUsage(plus(e.usage(), part))
		left = minus(left, part)
	}
	return turns, total.Usage
}

// SetUsage gives a turn what the backend has reported.
func (t *Turn) SetUsage(used store.Usage) {
	t.Input, t.Output = max(used.Input, 0), max(used.Output, 0)
	t.setCost(used.Cost)
}

// setCost takes zero for a price that is not known, as the backends do.
func (t *Turn) setCost(dollars float64) {
	dollars = RoundCost(dollars)
	if dollars > 0 && !math.IsInf(dollars, 0) {
		t.Cost = &dollars
	}
}

// RoundCost drops the digits that sums and shares of prices only seem to have.
func RoundCost(dollars float64) float64 { return math.Round(dollars*1e9) / 1e9 }

func (t *Turn) usage() store.Usage {
	used := store.Usage{Input: t.Input, Output: t.Output}
	if t.Cost != nil {
		used.Cost = *t.Cost
	}
	return used
}

func tokens(u store.Usage) int { return u.Input + u.Output }

func plus(a, b store.Usage) store.Usage {
	return store.Usage{Input: a.Input + b.Input, Output: a.Output + b.Output, Cost: a.Cost + b.Cost}
}

func minus(a, b store.Usage) store.Usage {
	return store.Usage{Input: a.Input - b.Input, Output: a.Output - b.Output, Cost: a.Cost - b.Cost}
}
