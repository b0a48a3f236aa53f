package buzz

import (
	"context"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// withdrawPatience keeps a cancel within the time that the harness allows for it.
const withdrawPatience = time.Second

// queue claims a message, unless it has been claimed before and must not run again.
func (t *Teammate) queue(tx *store.Tx, m mention) {
	known, found := tx.Claim(string(m.Message))
	if known.State.Open() && known.State != store.Queued {
		// The harness may ask for cancelled work before the turn's holder, if it lives, has closed it.
		if turn, _ := tx.Turn(known.Conversation); turn.Halt == store.HaltCancel {
			releaseClaims(tx, known.Conversation, store.Cancelled)
			known.State = store.Cancelled
		}
	}
	edited := m.Event.Kind == nostr.KindEdit && unpack[mention](known.Body).Event.ID != m.Event.ID
	switch {
	case !found, edited && (known.State == store.Queued || known.State == store.Failed):
		tx.PutClaim(t.claim(m, store.Queued))
	case known.State == store.Cancelled:
		m.Resumed = m.Resumed || known.Turn != ""
		tx.PutClaim(t.claim(m, store.Queued))
		// The turn may have held messages that the harness has forgotten: those that were steered
		// into it, and those of a copy that died.
		for _, c := range tx.CancelledClaims(known.Turn) {
			other := unpack[mention](c.Body)
			other.Resumed = true
			tx.PutClaim(t.claim(other, store.Queued))
		}
	}
}

// settle makes sure that messages which no turn holds never run.
func (t *Teammate) settle(tx *store.Tx, mentions []mention) {
	for _, m := range mentions {
		if c, _ := tx.Claim(string(m.Message)); !c.State.Open() {
			tx.PutClaim(t.claim(m, store.Settled))
		}
	}
}

// withdraw is the harness's cancel.
func (t *Teammate) withdraw(ctx context.Context, mentions []mention) {
	ctx, cancel := context.WithTimeout(ctx, withdrawPatience)
	defer cancel()
	if _, err := t.halt(ctx, t.conversations(mentions), store.HaltCancel, among(mentions)); err != nil {
		t.log.Error("cancelling", "err", err)
	}
}

// halt ends the chosen unfinished messages of some conversations, whether they wait or run, and
// reports whether there were any.
func (t *Teammate) halt(ctx context.Context, ids []runtime.ConversationID, why store.Halt, chosen func(mention) bool) (bool, error) {
	var running []store.Turn
	var found bool
	err := t.rt.Store().Write(func(tx *store.Tx) {
		for _, id := range ids {
			held := false
			for _, c := range tx.OpenClaims(id) {
				if !chosen(unpack[mention](c.Body)) {
					continue
				}
				if found = true; c.State == store.Queued {
					c.State = haltedState(why)
					tx.PutClaim(c)
				} else {
					held = true
				}
			}
			if turn, _ := tx.Turn(id); held {
				tx.HaltTurn(id, why)
				running = append(running, turn)
			}
			t.removeReactions(tx, id)
		}
	})
	if err != nil {
		return false, err
	}
	var stopping sync.WaitGroup
	for _, turn := range running {
		stopping.Go(func() { t.rt.Interrupt(ctx, turn) })
	}
	stopping.Wait()
	return found, nil
}

func haltedState(why store.Halt) store.ClaimState {
	if why == store.HaltCancel {
		return store.Cancelled
	}
	return store.Settled
}

// releaseClaims moves the claims that the open turn holds to state.
func releaseClaims(tx *store.Tx, id runtime.ConversationID, state store.ClaimState) {
	for _, c := range tx.HeldClaims(id) {
		c.State = state
		tx.PutClaim(c)
	}
}

func mentionsOf(claims []store.Claim) []mention {
	mentions := make([]mention, len(claims))
	for i, c := range claims {
		mentions[i] = unpack[mention](c.Body)
	}
	return mentions
}
