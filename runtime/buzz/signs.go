package buzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// foldWindow is how long a notice stands for later ones that say the same.
	foldWindow = 10 * time.Minute
	// landingWindow is how long after its date a sign that the relay did not confirm may yet land.
	landingWindow = time.Minute
	// typingEvery is within the 8 seconds for which Desktop shows typing.
	typingEvery = 3 * time.Second
)

// sign is an event of ours that will be edited or removed: by us or, if we are killed, by the
// copy that takes over.
type sign struct {
	Event nostr.Event `json:"event"`
	Place Place       `json:"place"`
	Text  string      `json:"text,omitempty"`  // the part that an edit keeps
	Count int         `json:"count,omitempty"` // how many messages a notice stands for
	// EditedAt is the date of a notice's last edit.
	EditedAt nostr.Timestamp `json:"edited_at,omitempty"`
	// InFlight says that the relay has neither confirmed nor refused the event.
	InFlight bool `json:"in_flight,omitempty"`
}

func putSign(tx *store.Tx, id runtime.ConversationID, purpose store.Purpose, s sign) {
	tx.PutSign(store.Sign{EventID: string(s.Event.ID), Conversation: id, Purpose: purpose, Body: pack(s)})
}

// putUp posts a sign now or not at all, since a late one would mislead. It is recorded first.
func (t *Teammate) putUp(ctx context.Context, id runtime.ConversationID, purpose store.Purpose, s *sign) error {
	record := func(inFlight bool) error {
		s.InFlight = inFlight
		return t.rt.Store().Write(func(tx *store.Tx) { putSign(tx, id, purpose, *s) })
	}
	if err := record(true); err != nil {
		return err
	}
	err := t.publishNow(ctx, s.Event)
	if err == nil || isFinal(err) {
		_ = record(false) // else taking it down costs a look at the relay
	}
	return err
}

func (t *Teammate) publishNow(ctx context.Context, e nostr.Event) error {
	_, err := persist(ctx, 2*flushPatience, func() (struct{}, error) { return struct{}{}, t.opts.Relay.Publish(ctx, e) })
	return err
}

// persist repeats a call to the relay for as long as patience allows, unless it is refused for good.
func persist[T any](ctx context.Context, patience time.Duration, call func() (T, error)) (T, error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = firstRetry
	return backoff.Retry(ctx, func() (T, error) {
		v, err := call()
		if isFinal(err) {
			return v, backoff.Permanent(err)
		}
		return v, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(patience))
}

// takeDown forgets a sign and queues its last edit or its deletion, unless that has been done.
func (t *Teammate) takeDown(tx *store.Tx, id runtime.ConversationID, s sign, last nostr.Event) {
	if tx.DeleteSign(string(s.Event.ID)) && !t.opts.Mute {
		l := letter{Event: t.sign(last), Place: s.Place, Upkeep: true, Spare: s.Event.Kind == nostr.KindReaction}
		if s.InFlight {
			l.AwaitsTargetUntil = s.Event.CreatedAt + nostr.Timestamp(landingWindow/time.Second)
		}
		t.post(tx, id, l)
		wait.Nudge(t.letterWaits)
	}
}

// takeDownSigns clears away what a turn that is over, or whose holder died, put up.
func (t *Teammate) takeDownSigns(tx *store.Tx, id runtime.ConversationID) {
	for _, row := range tx.Signs(id) {
		switch s := unpack[sign](row.Body); row.Purpose {
		case store.ProgressSign:
			t.takeDown(tx, id, s, deletionOf(&s.Event))
		case store.ApprovalSign:
			t.takeDown(tx, id, s, editOf(&s.Event, s.Text+"\n\n"+expired))
		}
	}
	t.removeReactions(tx, id)
}

// removeReactions takes 👀 off the messages that are finished.
func (t *Teammate) removeReactions(tx *store.Tx, id runtime.ConversationID) {
	for _, row := range tx.Signs(id) {
		if row.Purpose == store.ReactionSign {
			s := unpack[sign](row.Body)
			if c, _ := tx.Claim(s.Event.Tags.Value("e")); !c.State.Open() {
				t.takeDown(tx, id, s, deletionOf(&s.Event))
			}
		}
	}
}

// acknowledge puts 👀 on a message that waits or runs, if the rate budget has room.
func (t *Teammate) acknowledge(ctx context.Context, m mention) {
	if !t.opts.Signals {
		return
	}
	id, due := t.conversation(m.Place), false
	s := sign{Place: m.Place, Event: t.sign(reactionTo(m.Place.Channel, m.Message, "👀"))}
	err := t.rt.Store().Write(func(tx *store.Tx) {
		c, _ := tx.Claim(string(m.Message))
		shown := slices.ContainsFunc(tx.Signs(id), func(row store.Sign) bool {
			return row.Purpose == store.ReactionSign && unpack[sign](row.Body).Event.Tags.Has("e", c.ID)
		})
		if due = c.State.Open() && !shown; due {
			putSign(tx, id, store.ReactionSign, s)
		}
	})
	if err != nil || !due {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := t.opts.Relay.Courtesy(ctx, s.Event); errors.Is(err, relay.ErrNoBudget) || isFinal(err) {
		_ = t.rt.Store().Write(func(tx *store.Tx) { tx.DeleteSign(string(s.Event.ID)) }) // else it is taken down with the turn
	}
}

func reactionTo(channel nostr.ChannelID, message nostr.ID, emoji string) nostr.Event {
	return nostr.Event{Kind: nostr.KindReaction, Content: emoji, Tags: nostr.Tags{{"h", string(channel)}, {"e", string(message)}}}
}

func (t *Teammate) showTyping(ctx context.Context, j *job) {
	for t.opts.Signals {
		typing := j.place.message("")
		typing.Kind = nostr.KindTyping
		_ = t.opts.Relay.Courtesy(ctx, t.sign(typing)) // the next one is as good
		if !wait.For(ctx, typingEvery) {
			return
		}
	}
}

// showProgress keeps one message up to date while a long turn runs. It names tools, but never
// their arguments, which the channel may not be meant to see.
func (t *Teammate) showProgress(ctx context.Context, j *job) {
	if t.opts.Mute || !wait.For(ctx, t.opts.ProgressAfter) {
		return
	}
	text := func() string {
		_, tools := j.snapshot()
		for i, name := range tools {
			tools[i] = markdown.Code(oneLine(name))
		}
		elapsed := time.Since(j.turn.StartedAt.Time()).Round(time.Second)
		return strings.TrimSuffix(fmt.Sprintf("⏳ Working for %s: %s", elapsed, strings.Join(tools, ", ")), ": ")
	}
	s := sign{Place: j.place, Event: t.sign(j.place.message(text(), noticeTag("progress")))}
	if err := t.putUp(ctx, j.id, store.ProgressSign, &s); err != nil {
		t.log.Debug("cannot show progress", "err", err)
		return
	}
	for wait.For(ctx, t.opts.ProgressAfter*2/3) {
		_ = t.opts.Relay.Courtesy(ctx, t.sign(editOf(&s.Event, text()))) // the next one is as good
	}
}

// postNotice tells the askers why there is no answer. It carries no trigger tag, since it invites
// another try. If the thread has just been told the same, that notice is edited instead.
func (t *Teammate) postNotice(tx *store.Tx, id runtime.ConversationID, p Place, askers []mention, text string) {
	if t.opts.Mute {
		return
	}
	text = "⚠️ " + text
	for _, row := range tx.Signs(id) {
		s := unpack[sign](row.Body)
		if row.Purpose == store.NoticeSign && s.Text == text && s.Place.sameThread(p) && time.Since(s.Event.CreatedAt.Time()) < foldWindow {
			s.Count += len(askers)
			edit := editOf(&s.Event, covering(text, s.Count))
			edit.CreatedAt = max(edit.CreatedAt, s.EditedAt+1) // clients show the edit with the latest date
			s.EditedAt = edit.CreatedAt
			putSign(tx, id, store.NoticeSign, s)
			// It waits in the notice's own lane, since the relay refuses an edit that arrives first.
			edit = t.sign(edit)
			tx.AddLetter(id, string(edit.ID), pack(letter{Event: edit, Place: p, Upkeep: true}))
			return
		}
	}
	t.forgetNotices(tx, id)
	letters := t.letters(draft{place: p, text: covering(text, len(askers)), notify: t.peopleToNotify(p, askers), tags: nostr.Tags{noticeTag("failure"), nonceTag()}})
	t.post(tx, id, letters...)
	putSign(tx, id, store.NoticeSign, sign{Event: letters[0].Event, Place: p, Text: text, Count: len(askers)})
}

// covering lets a notice say that it stands for several messages.
func covering(notice string, messages int) string {
	if messages < 2 {
		return notice
	}
	return fmt.Sprintf("%s\n\nThis applies to the last %d messages to me here.", notice, messages)
}

// forgetNotices makes the next notice a message of its own.
func (t *Teammate) forgetNotices(tx *store.Tx, id runtime.ConversationID) {
	for _, row := range tx.Signs(id) {
		if row.Purpose == store.NoticeSign {
			tx.DeleteSign(row.EventID)
		}
	}
}
