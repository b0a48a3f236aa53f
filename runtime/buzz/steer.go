package buzz

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// steerPatience keeps the reply to the harness quick: it cancels the turn if steers pile up.
const steerPatience = 5 * time.Second

// Steer takes one message that arrived during a turn: a command is carried out, and anything else
// is added to the run of its own thread. After a nil error the message is ours to answer. After
// an error, [runtime.ErrCannotSteer] as a rule, it should be offered again as a turn of its own.
func (t *Teammate) Steer(ctx context.Context, b Batch) error {
	if len(b.Events) != 1 || b.Unconfirmed || b.Events[0].Kind == nostr.KindEdit {
		return runtime.ErrCannotSteer
	}
	ctx, cancel := context.WithTimeout(ctx, steerPatience)
	defer cancel()
	mentions, err := t.route(ctx, &b, b.Events)
	if err != nil || len(mentions) == 0 {
		return err
	}
	m := mentions[0]
	if c, ok := runtime.ParseCommand(t.unaddressed(&m.Event)); ok && t.opts.Mute && c.Name != runtime.CommandStop {
		return runtime.ErrCannotSteer // its reply needs a prompt to be streamed in
	}
	if act, err := t.control(ctx, m, nil); err != nil {
		return err
	} else if act != nil {
		return act()
	}
	j := t.job(t.conversation(m.Place))
	if j == nil || !j.place.sameThread(m.Place) || len(t.attachments(&m.Event)) > 0 {
		return runtime.ErrCannotSteer
	}
	t.meet(ctx, []nostr.PubKey{m.Event.PubKey})
	if err := t.steerInto(ctx, j, m); err != nil {
		return err
	}
	t.acknowledge(ctx, m)
	return nil
}

func (t *Teammate) steerInto(ctx context.Context, j *job, m mention) error {
	j.steering.Lock()
	defer j.steering.Unlock()
	if j.over {
		return runtime.ErrCannotSteer
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(j.cancelled, cancel)()
	claim, known, turn := t.claim(m, store.Steering), store.Claim{}, store.Turn{}
	claim.Turn = j.turn.Key
	// The harness forgets the message once we accept it, so it is stored first.
	if err := t.rt.Store().Write(func(tx *store.Tx) {
		turn, _ = tx.Turn(j.id)
		if known, _ = tx.Claim(claim.ID); known.ID == "" && turn.Halt == store.NoHalt {
			tx.PutClaim(claim)
		}
	}); err != nil {
		return err
	}
	if known.State == store.Cancelled || turn.Halt != store.NoHalt {
		return runtime.ErrCannotSteer
	} else if known.ID != "" {
		return nil
	}
	err := t.rt.Steer(ctx, j.id, "This arrived while you were working. Take it into account in your answer.\n\n"+t.request(m))
	if errors.Is(err, runtime.ErrCannotSteer) {
		if err := t.rt.Store().Write(func(tx *store.Tx) { tx.DeleteClaim(claim.ID) }); err == nil {
			return runtime.ErrCannotSteer
		}
	} else if err == nil {
		claim.State = store.Steered
		err = t.rt.Store().Write(func(tx *store.Tx) {
			if now, _ := tx.Claim(claim.ID); now.State == store.Steering {
				tx.PutClaim(claim)
			}
			tx.MarkSeen(j.id, claim.ID, int64(m.PostedAt))
		})
	}
	if err != nil {
		t.log.Warn("cannot tell whether a message reached the running turn", "event", m.Message, "err", err)
	}
	return nil
}

// sortSteers divides a finished turn's claims into those that its answer covers and those that the
// run handed back unread. If it cannot prove that the run had a message, it adds a note to j.
func (t *Teammate) sortSteers(ctx context.Context, j *job, claims []store.Claim, unsent string) (covered, unread []store.Claim) {
	var doubtful []string
	for _, c := range claims {
		if c.State != store.Taken && strings.Contains(unsent, c.ID) {
			unread = append(unread, c)
			continue
		}
		covered = append(covered, c)
		if c.State == store.Steering || c.State == store.Steered && j.takeover {
			doubtful = append(doubtful, c.ID)
		}
	}
	if len(doubtful) > 0 {
		remembered := t.remembered(ctx, j.id)
		if slices.ContainsFunc(doubtful, func(id string) bool { return !strings.Contains(remembered, id) }) {
			j.note("I cannot confirm that the message sent while I was working reached the run. If it is not dealt with here, please send it again.")
		}
	}
	return covered, unread
}

// remembered returns the text that the backend has been given in a conversation, or "" if it
// cannot say. Every message that we pass on is headed by its event id.
func (t *Teammate) remembered(ctx context.Context, id runtime.ConversationID) string {
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	events, _ := t.rt.Transcript(ctx, id)
	var text strings.Builder
	for _, event := range events {
		switch e := event.(type) {
		case runtime.UserText:
			text.WriteString(string(e))
		case runtime.ToolCall: // Hermes appends a steer to a tool's result
			text.WriteString(e.Output)
		}
	}
	return text.String()
}
