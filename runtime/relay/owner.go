package relay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

// Later relays count the stored events of an owner and all their agents together, in each channel and in
// all. The August relay has no such quota, and nothing tells the two apart beforehand. So best-effort
// events always stay well within it, and answers are paced only after the relay has shown that it counts so.
const (
	ownerWindow                   = time.Minute
	eventsInChannel, eventsInAll  = 120, 600
	bestEffortShare, answersShare = 0.75, 0.9 // the rest is left to the owner's own messages
	// suspectShare of a quota must be spent before a refusal is put down to it, and not to the key's calls.
	suspectShare = 0.5
	// ownerPacing is how long answers are paced after such a refusal.
	ownerPacing = 10 * time.Minute
)

// everywhere stands for all channels together.
const everywhere nostr.ChannelID = "*"

// Owners lets the clients of one process share the quotas of their owners. The zero value is ready for use.
type Owners struct {
	mu     sync.Mutex
	quotas map[string]*ownerQuota
}

// quotaOf returns the quota of a client's owner on its relay. A nil Owners shares it with nobody.
func (o *Owners) quotaOf(opts Options) *ownerQuota {
	quota := &ownerQuota{unpaced: opts.Unpaced, heldUntil: map[nostr.ChannelID]time.Time{}}
	if o == nil || opts.Auth == nil || opts.Unpaced {
		return quota
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	name := string(opts.Auth.Owner) + " " + opts.URL
	if o.quotas == nil {
		o.quotas = map[string]*ownerQuota{}
	}
	if o.quotas[name] == nil {
		o.quotas[name] = quota
	}
	return o.quotas[name]
}

// ownerQuota paces the stored events of one owner's agents.
type ownerQuota struct {
	unpaced bool

	mu         sync.Mutex
	sent       []sentEvent // within the last window, oldest first
	heldUntil  map[nostr.ChannelID]time.Time
	pacedUntil time.Time
}

type sentEvent struct {
	at      time.Time
	channel nostr.ChannelID
}

// ownerLimit is a number of events in a window, in one channel or [everywhere].
type ownerLimit struct {
	channel nostr.ChannelID
	events  float64
}

func limitsIn(channel nostr.ChannelID) []ownerLimit {
	if channel == "" {
		return []ownerLimit{{everywhere, eventsInAll}}
	}
	return []ownerLimit{{channel, eventsInChannel}, {everywhere, eventsInAll}}
}

// take is [quota.take] for a stored event. A deletion has the room of an answer, or what it removes would linger.
func (q *ownerQuota) take(ctx context.Context, e *nostr.Event, p priority) error {
	room := p
	if e.Kind == nostr.KindDelete {
		room = forAnswers
	}
	return awaitQuota(ctx, p, func() time.Duration { return q.tryTake(e.Channel(), room) })
}

func (q *ownerQuota) tryTake(channel nostr.ChannelID, p priority) (wait time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	q.sent = slices.DeleteFunc(q.sent, func(e sentEvent) bool { return now.Sub(e.at) >= ownerWindow })
	share, paced := answersShare, now.Before(q.pacedUntil)
	if p > forReads {
		share, paced = bestEffortShare, true
	}
	for _, limit := range limitsIn(channel) {
		wait = max(wait, q.heldUntil[limit.channel].Sub(now))
		sent := q.sentIn(limit.channel)
		if excess := len(sent) - int(share*limit.events); excess >= 0 && paced && !q.unpaced {
			wait = max(wait, sent[excess].at.Add(ownerWindow).Sub(now))
		}
	}
	if wait == 0 {
		q.sent = append(q.sent, sentEvent{now, channel})
	}
	return wait
}

// sentIn needs the mutex, for as long as its result is used.
func (q *ownerQuota) sentIn(channel nostr.ChannelID) (sent []sentEvent) {
	if channel == everywhere {
		return q.sent
	}
	for _, e := range q.sent {
		if e.channel == channel {
			sent = append(sent, e)
		}
	}
	return sent
}

// giveBack takes back the latest event of a channel, which was not sent after all.
func (q *ownerQuota) giveBack(channel nostr.ChannelID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, e := range slices.Backward(q.sent) {
		if e.channel == channel {
			q.sent = slices.Delete(q.sent, i, i+1)
			return
		}
	}
}

// pauseFor reports whether err is a rate limit that the events sent lately explain. It then holds the
// events under that quota for as long as the relay asks, and reads and other channels can go on.
func (q *ownerQuota) pauseFor(channel nostr.ChannelID, err error) (explained bool) {
	r, ok := errors.AsType[*Refusal](err)
	if !ok || r.Cause != RateLimited {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, limit := range limitsIn(channel) {
		if float64(len(q.sentIn(limit.channel))) >= suspectShare*limit.events {
			q.heldUntil[limit.channel], q.pacedUntil = time.Now().Add(r.RetryAfter), time.Now().Add(ownerPacing)
			return true
		}
	}
	return false
}
