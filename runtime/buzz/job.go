package buzz

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/store"
)

const (
	// maxBatch is the most messages that one turn answers, as in the harness.
	maxBatch = 50
	// maxBatchBytes splits a batch that, with its files, could pass the 10 MB that Hermes takes.
	maxBatchBytes = 5 << 20
	// maxNotes keeps our own remarks from swamping an answer.
	maxNotes = 12
	// progressTools is how many of the latest tools a progress message names.
	progressTools = 5
)

// job is an open turn in the hands of this process.
type job struct {
	id           runtime.ConversationID
	turn         store.Turn
	mentions     []mention // what the turn was opened for, oldest first; there is at least one
	place        Place
	takeover     bool // another process submitted it
	emit         func(runtime.Event)
	verdictWaits chan struct{}

	steering sync.Mutex // held while a message is being added
	over     bool       // no more can be added
	// cancelled ends when the turn is cancelled, so that a slow steer does not hold that up.
	cancelled context.Context
	cancel    context.CancelFunc

	mu     sync.Mutex // guards the rest
	notes  []string   // sentences of ours that go out with the answer
	unsaid int        // how many more there were no room for
	tools  []string   // the names of the latest tools
}

// take returns the conversation's open turn, or opens one for the messages that wait in the thread
// of the oldest. It returns nil if there is no work. The caller holds the lease.
func (t *Teammate) take(tx *store.Tx, id runtime.ConversationID) *job {
	j := &job{id: id, emit: func(runtime.Event) {}, verdictWaits: make(chan struct{}, 1)}
	turn, open := tx.Turn(id)
	claims := slices.DeleteFunc(tx.HeldClaims(id), func(c store.Claim) bool { return c.State != store.Taken })
	if open {
		t.takeDownSigns(tx, id)
	}
	if !open || len(claims) == 0 {
		tx.CloseTurn(id, true) // one that was cancelled, and whose messages have been asked for again
		if claims = tx.NextClaims(id, maxBatch); len(claims) == 0 {
			return nil
		}
		turn = tx.OpenTurn(id)
		room := maxBatchBytes
		for i := range claims {
			if room -= len(claims[i].Body); room < 0 && i > 0 {
				claims = claims[:i]
				break
			}
			claims[i].State, claims[i].Turn = store.Taken, turn.Key
			tx.PutClaim(claims[i])
		}
	}
	j.mentions = mentionsOf(claims)
	j.place = j.last().Place
	j.turn, j.takeover = turn, turn.Submitted
	j.cancelled, j.cancel = context.WithCancel(context.Background())
	return j
}

func (j *job) last() mention { return j.mentions[len(j.mentions)-1] }

func (j *job) note(sentence string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.notes) == maxNotes {
		j.unsaid++
	} else if !slices.Contains(j.notes, sentence) {
		j.notes = append(j.notes, sentence)
	}
}

// observe keeps what the answer and the progress message need of a turn's events.
func (j *job) observe(event runtime.Event) {
	switch e := event.(type) {
	case runtime.Notice:
		j.note(string(e))
	case runtime.ToolCall:
		j.mu.Lock()
		defer j.mu.Unlock()
		j.tools = append(slices.DeleteFunc(j.tools, func(name string) bool { return name == e.Name }), e.Name)
		j.tools = j.tools[max(0, len(j.tools)-progressTools):]
	}
}

func (j *job) snapshot() (notes, tools []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if notes = slices.Clone(j.notes); j.unsaid > 0 {
		notes = append(notes, fmt.Sprintf("There were %d more such problems.", j.unsaid))
	}
	return notes, slices.Clone(j.tools)
}

// stopSteering waits for a message on its way, unless the turn was cancelled.
func (j *job) stopSteering(cancelled bool) {
	if cancelled {
		j.cancel()
	}
	j.steering.Lock()
	defer j.steering.Unlock()
	j.over = true
}

func (t *Teammate) job(id runtime.ConversationID) *job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.jobs[id]
}

// track makes j findable until the returned function is called.
func (t *Teammate) track(j *job) func() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.jobs[j.id] = j
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.jobs, j.id)
	}
}
