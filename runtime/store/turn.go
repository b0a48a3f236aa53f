package store

import (
	"crypto/rand"
	"fmt"
)

// TurnKey names one turn. It is also the idempotency key of the turn's request.
type TurnKey string

// Phase is how far an open turn has got. It only moves forwards, and the turn may be closed in any
// phase. The numbers are part of the file's format.
type Phase int

// The phases of a turn.
const (
	Opened    Phase = 1 // nothing has been sent to the backend
	Submitted Phase = 2 // the backend may have the request
	Started   Phase = 3 // the backend has the request, and Turn.Run names the run if it has an id
)

// StopReason is why somebody asked a turn to end. The numbers are part of the file's format, and a
// higher one overrides a lower.
type StopReason int

// The reasons to end a turn.
const (
	NoStop       StopReason = 0
	StopShutdown StopReason = 1 // the process whose prompt waits for the turn is ending
	StopCancel   StopReason = 2 // the harness cancelled it, and may ask for the work to go on
	StopCommand  StopReason = 3 // a person ended it for good
)

// PauseReason is why a turn was asked to pause. The numbers are part of the file's format.
type PauseReason int

// The reasons to pause a turn.
const (
	NoPause         PauseReason = 0
	PauseForMessage PauseReason = 1 // a correction waits
	PauseForModel   PauseReason = 2 // the owner has chosen another model
)

// Turn is a conversation's one open turn.
type Turn struct {
	Conversation ConversationID
	Key          TurnKey
	Phase        Phase
	Run          RunID
	Stop         StopReason
	Pause        PauseReason
	StartedAt    Millis
}

const selectTurns = `SELECT conversation, key, phase, run, coalesce(stop_requests.reason, 0), coalesce(pause_requests.reason, 0), started_at
	FROM turns LEFT JOIN stop_requests ON stop_requests.turn = key LEFT JOIN pause_requests ON pause_requests.turn = key `

// IsPausing reports whether the turn has been asked to end between two steps.
func (t Turn) IsPausing() bool { return t.Pause != NoPause }

func (t *Turn) columns() []any {
	return []any{&t.Conversation, &t.Key, &t.Phase, &t.Run, &t.Stop, &t.Pause, &t.StartedAt}
}

// Turns is the open turns, as any process may read them or ask them to end.
type Turns struct{ tx *Tx }

// TurnsIn returns the [Turns] of a transaction.
func TurnsIn(tx *Tx) Turns { return Turns{tx} }

// Get returns the conversation's open turn.
func (t Turns) Get(id ConversationID) (Turn, bool) {
	return first(t.tx, (*Turn).columns, selectTurns+`WHERE conversation = ?`, id)
}

// All returns every open turn, oldest first.
func (t Turns) All() []Turn { return all(t.tx, (*Turn).columns, selectTurns+`ORDER BY started_at`) }

// Request returns what [TurnLock.Submit] recorded.
func (t Turns) Request(id ConversationID) []byte {
	return value[[]byte](t.tx, `SELECT request FROM turns WHERE conversation = ?`, id)
}

// RequestStop asks the holder of the conversation's open turn, now or after a takeover, to end it.
// Any process may ask. With no open turn it does nothing.
func (t Turns) RequestStop(id ConversationID, why StopReason) {
	t.tx.exec(`INSERT INTO stop_requests SELECT key, ? FROM turns WHERE conversation = ?
		ON CONFLICT DO UPDATE SET reason = max(reason, excluded.reason)`, why, id)
}

// RequestPause is [Turns.RequestStop] for a turn that is to end between two steps, and be continued by the next.
// The first reason stays.
func (t Turns) RequestPause(id ConversationID, why PauseReason) {
	t.tx.exec(`INSERT OR IGNORE INTO pause_requests SELECT key, ? FROM turns WHERE conversation = ?`, why, id)
}

// TurnLock is the lock on one conversation. Its methods are the only ones that write turns.
type TurnLock struct {
	*Lock
	id ConversationID
}

func turnLockName(id ConversationID) string { return "turn/" + string(id) }

// TryLockTurns returns a conversation's lock, or nil if somebody holds it.
func (s *Store) TryLockTurns(id ConversationID) (*TurnLock, error) {
	lock, err := s.TryLock(turnLockName(id))
	if lock == nil {
		return nil, err
	}
	return &TurnLock{lock, id}, nil
}

// TurnsLocked reports whether somebody holds a conversation's lock. It takes a free lock for a moment.
func (s *Store) TurnsLocked(id ConversationID) (bool, error) {
	lock, err := s.TryLock(turnLockName(id))
	if lock != nil {
		lock.Release()
	}
	return lock == nil && err == nil, err
}

// Open begins a turn in a conversation that has none.
func (l *TurnLock) Open(tx *Tx) Turn {
	t := Turn{Conversation: l.id, Key: TurnKey(rand.Text()), Phase: Opened, StartedAt: now()}
	tx.exec(`INSERT INTO turns (conversation, key, phase, started_at) VALUES (?, ?, ?, ?)`, l.id, t.Key, t.Phase, t.StartedAt)
	return t
}

// SetSource records who asked for the open turn.
func (l *TurnLock) SetSource(tx *Tx, source []byte) {
	l.requireTurn(tx, tx.exec(`UPDATE turns SET source = ? WHERE conversation = ?`, source, l.id))
}

// Submit records the request that is about to be sent, for the first time or again.
func (l *TurnLock) Submit(tx *Tx, request []byte) {
	l.requireTurn(tx, tx.exec(`UPDATE turns SET phase = max(phase, ?), request = ? WHERE conversation = ?`, Submitted, request, l.id))
}

// Start records the run that the backend started.
func (l *TurnLock) Start(tx *Tx, run RunID) {
	l.requireTurn(tx, tx.exec(`UPDATE turns SET phase = ?, run = ? WHERE conversation = ?`, Started, run, l.id))
}

func (l *TurnLock) requireTurn(tx *Tx, changed int) {
	if changed == 0 {
		tx.Fail(fmt.Errorf("%w: conversation %s has no open turn", ErrIllegalMove, l.id))
	}
}

// Close ends the open turn, if any. If its run may still be going, that joins [LingeringRuns.OfConversation].
func (l *TurnLock) Close(tx *Tx, lingering bool) {
	t, open := TurnsIn(tx).Get(l.id)
	if !open {
		return
	}
	if lingering && t.Run != "" {
		tx.exec(`INSERT OR IGNORE INTO lingering_runs VALUES (?, ?)`, l.id, t.Run)
	}
	if t.Stop != NoStop {
		tx.exec(`DELETE FROM stop_requests WHERE turn = ?`, t.Key)
	}
	if t.IsPausing() {
		tx.exec(`DELETE FROM pause_requests WHERE turn = ?`, t.Key)
	}
	tx.exec(`DELETE FROM turns WHERE conversation = ?`, l.id)
}
