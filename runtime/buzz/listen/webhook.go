package listen

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// maxWebhookAge keeps anyone who knows the webhook's token from replaying old messages.
	maxWebhookAge nostr.Timestamp = 15 * 60
	// arrivalTimeout is how long an event that the relay does not have yet is waited for.
	arrivalTimeout nostr.Timestamp = 10
	maxWebhooks                    = 1000
	webhookRetry                   = 2 * time.Second
	// After a burst, the relay is asked about requests once a second, so that a flood of them
	// leaves most of its quota for answers.
	webhookBurst, webhookPace = 10, time.Second
	// idsPerFilter is within the page that every relay returns.
	idsPerFilter = 100
)

// ErrBusy means that too many webhook requests are waiting.
var ErrBusy = errors.New("too many requests are waiting")

// webhooks works through the stored webhook requests.
type webhooks struct {
	opts   Options
	filter *filter
	due    chan struct{} // nudged when a request has been stored
}

// AcceptWebhook stores somebody's word that an event in a channel may be for the agent. Nothing
// about it is trusted: [Listener.RunWebhooks] fetches the signed event and goes by that.
func (l *Listener) AcceptWebhook(channel nostr.ChannelID, event nostr.ID) error {
	var full bool
	if err := l.opts.Store.Sync(func(tx *store.Tx) {
		full = store.WebhookRequestsIn(tx).Count() >= maxWebhooks
		if !full {
			store.WebhookRequestsIn(tx).Add(channel, event)
		}
	}); err != nil {
		return err
	}
	if full {
		return ErrBusy
	}
	wait.Nudge(l.webhooks.due)
	return nil
}

// RunWebhooks works through what [Listener.AcceptWebhook] stored, in this process or an earlier one, until ctx ends.
func (l *Listener) RunWebhooks(ctx context.Context) {
	for pace := rate.NewLimiter(rate.Every(webhookPace), webhookBurst); pace.Wait(ctx) == nil; {
		var again <-chan time.Time
		waiting, err := l.webhooks.processAll(ctx)
		if err != nil && ctx.Err() == nil {
			l.opts.Log.Warn("a webhook request waits", "err", err)
			again = time.After(5 * webhookRetry)
		} else if waiting {
			again = time.After(webhookRetry)
		}
		select {
		case <-ctx.Done():
		case <-l.webhooks.due:
		case <-again:
		}
	}
}

// ReportChannels calls [Options.OnChannels] from time to time until ctx ends, for a listener that hears
// only webhooks and so no change of membership.
func (l *Listener) ReportChannels(ctx context.Context) {
	wait.Loop(ctx, nil, func() time.Duration {
		channels, err := l.opts.channels(ctx)
		if err != nil {
			l.opts.Log.Debug("cannot list the agent's channels", "err", err)
			return slowestReconnect
		}
		l.opts.OnChannels(ctx, channels)
		return relistEvery
	})
}

// processAll deals with the stored requests in the order they came, and reports whether any still waits.
func (w *webhooks) processAll(ctx context.Context) (waiting bool, err error) {
	var requests, finished []store.WebhookRequest
	if err := w.opts.Store.Read(func(tx *store.Tx) { requests = store.WebhookRequestsIn(tx).All() }); err != nil {
		return false, err
	}
	events, err := w.fetchEvents(ctx, requests)
	if err != nil {
		return true, err
	}
	joined := sync.OnceValues(func() ([]directory.Channel, error) { return w.opts.channels(ctx) })
	for _, r := range requests {
		done, problem := w.process(ctx, r, events[r.Event], joined)
		if problem != nil && nostr.Now()-nostr.Timestamp(r.ReceivedAt.Time().Unix()) > maxCatchUp {
			w.filter.ignored.Add(1)
			w.opts.Log.Warn("gave up on a webhook request that is more than 24 hours old", "channel", r.Channel, "event", r.Event, "err", problem)
			done = true
		}
		if done {
			finished = append(finished, r)
		} else if problem != nil {
			err = problem
		}
	}
	if finished != nil { // should this fail, a request that is processed twice is still claimed once
		err = errors.Join(err, w.opts.Store.Write(func(tx *store.Tx) {
			for _, r := range finished {
				store.WebhookRequestsIn(tx).Delete(r)
			}
		}))
	}
	return len(finished) < len(requests), err
}

// fetchEvents gets the events of all requests in one call to the relay.
func (w *webhooks) fetchEvents(ctx context.Context, requests []store.WebhookRequest) (map[nostr.ID]*nostr.Event, error) {
	var filters []nostr.Filter
	for chunk := range slices.Chunk(requests, idsPerFilter) {
		f := nostr.Filter{Limit: len(chunk)}
		for _, r := range chunk {
			f.IDs = append(f.IDs, r.Event)
		}
		filters = append(filters, f)
	}
	events, err := w.opts.Relay.Query(ctx, filters...)
	found := map[nostr.ID]*nostr.Event{}
	for i := range events {
		found[events[i].ID] = &events[i]
	}
	return found, err
}

// process deals with one request. The event is nil if the relay has none with that id.
func (w *webhooks) process(ctx context.Context, r store.WebhookRequest, e *nostr.Event, joined func() ([]directory.Channel, error)) (done bool, err error) {
	ignore := func(reason string) (bool, error) {
		w.filter.ignored.Add(1)
		w.opts.Log.Info("ignored a webhook request", "reason", reason, "channel", r.Channel, "event", r.Event)
		return true, nil
	}
	received := nostr.Timestamp(r.ReceivedAt.Time().Unix())
	switch waited := nostr.Now() - received; {
	case e == nil && waited < arrivalTimeout:
		return false, nil
	case e == nil || e.Channel() != r.Channel:
		return ignore("the relay has no such event in that channel")
	case received-e.CreatedAt > maxWebhookAge:
		return ignore("the event is more than 15 minutes old")
	}
	channel, err := w.opts.Directory.FetchChannel(ctx, r.Channel)
	if err != nil {
		return false, err
	}
	ours, err := w.isFollowed(channel, joined)
	if err != nil {
		return false, err
	} else if !ours {
		return ignore("the channel is not one of the agent's")
	}
	err = w.filter.consider(ctx, e, channel)
	return err == nil, err
}

// isFollowed reports whether [Listener.Run] would follow a channel. Being able to read it is not
// enough, since anyone can read an open one. A no from the cache is checked against joined.
func (w *webhooks) isFollowed(c directory.Channel, joined func() ([]directory.Channel, error)) (bool, error) {
	if w.opts.Group == "" && slices.Contains(c.Members, w.opts.Directory.Self()) && !c.Archived {
		return w.opts.Admission.Heard.Has(c), nil
	}
	channels, err := joined()
	return slices.ContainsFunc(channels, func(fresh directory.Channel) bool { return fresh.ID == c.ID }), err
}
