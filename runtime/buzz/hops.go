package buzz

import (
	"context"
	"fmt"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

const (
	// scheduledHopLife lets a workflow or a cron job go on for ever in a quiet channel, while one
	// that our own answers set off is stopped like any agent.
	scheduledHopLife = 5 * time.Minute
	// hopLookback is how many of a channel's newest messages are searched for a person's.
	hopLookback = 100
)

// guardLoop counts a turn that only agents asked for. Past the limit it closes the turn, says so
// once, and reports false.
func (t *Teammate) guardLoop(ctx context.Context, j *job) (bool, error) {
	channel := j.place.Channel
	if slices.ContainsFunc(j.mentions, func(m mention) bool { return !t.ByAgent(&m.Event) }) {
		err := t.rt.Store().Write(func(tx *store.Tx) { tx.ClearHops(string(channel)) })
		return err == nil, err
	}
	var expiry int64
	if last := j.last(); isWorkflow(&last.Event) {
		expiry = time.Now().Add(scheduledHopLife).Unix()
	}
	person, allowed := t.lastPersonMessage(ctx, channel), false
	err := t.rt.Store().Write(func(tx *store.Tx) {
		if allowed = t.hop(tx, channel, person, expiry); allowed {
			return
		}
		t.log.Info("ignored an agent's message: the hop limit is reached", "channel", channel)
		if tx.Mark(toldMark(channel)) == 0 {
			tx.SetMark(toldMark(channel), 1)
			text := fmt.Sprintf("⚠️ I have reached my limit of %d turns in a row for agents, so I will wait until a person writes in this channel.", t.opts.MaxHops)
			t.post(tx, j.id, t.letters(draft{place: j.place, text: text, tags: nostr.Tags{noticeTag("hops"), nonceTag()}})...)
		}
		t.closeTurn(tx, j, false, store.Settled)
	})
	return allowed && err == nil, err
}

func toldMark(channel nostr.ChannelID) string { return "hops-told/" + string(channel) }

// hop counts one hop if the limit allows it. Person is as lastPersonMessage returns it.
func (t *Teammate) hop(tx *store.Tx, channel nostr.ChannelID, person, expiry int64) bool {
	if mark := "hops-person/" + string(channel); person > tx.Mark(mark) {
		tx.SetMark(mark, person)
		tx.ClearHops(string(channel))
	}
	if tx.Hops(string(channel), time.Now().Unix()) >= t.opts.MaxHops {
		return false
	}
	tx.AddHop(string(channel), expiry)
	tx.SetMark(toldMark(channel), 0)
	return true
}

// lastPersonMessage returns a number that grows whenever a person writes in the channel, whether
// or not to us: the newest such message's second, and how many share it. It is zero if unknown.
func (t *Teammate) lastPersonMessage(ctx context.Context, channel nostr.ChannelID) int64 {
	events, err := t.query(ctx, nostr.Filter{Kinds: nostr.MessageKinds(), Channels: []nostr.ChannelID{channel}, Limit: hopLookback})
	if err == nil {
		_, err = t.lookUp(ctx, t.known.missingPeople(authors(events))...)
	}
	if err != nil {
		return 0
	}
	var position int64
	for i := range events {
		if e := &events[i]; !t.ByAgent(e) {
			position = max(position, int64(e.CreatedAt)*(hopLookback+1)) + 1
		}
	}
	return position
}
