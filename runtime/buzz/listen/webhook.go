package listen

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	hookMark = "listen/hook/" // the event's id and its channel follow; the value is when it came
	// maxHookAge keeps anyone who knows the webhook's token from replaying old messages.
	maxHookAge nostr.Timestamp = 15 * 60
	// hookPatience is how long an event that the relay does not have yet is waited for.
	hookPatience nostr.Timestamp = 10
	maxHooks                     = 1000
	hookRetry                    = 2 * time.Second
	// After a burst, the relay is asked about requests once a second, so that a flood of them
	// leaves most of its quota for answers.
	hookBurst, hookPace = 10, time.Second
	// hooksPerFilter is within the page that every relay returns.
	hooksPerFilter = 100
)

// ErrBusy means that too many webhook requests are waiting.
var ErrBusy = errors.New("too many requests are waiting")

// Hook stores a claim that an event in a channel may be for the agent. Nothing about it is
// trusted: [Listener.RunHooks] fetches the signed event and judges that.
func (l *Listener) Hook(channel nostr.ChannelID, event nostr.ID) error {
	name, full := hookMark+string(event)+"/"+string(channel), false
	if err := l.opts.Store.Sync(func(tx *store.Tx) {
		if full = len(tx.Marks(hookMark)) >= maxHooks; !full && tx.Mark(name) == 0 {
			tx.SetMark(name, time.Now().UnixMicro())
		}
	}); err != nil {
		return err
	}
	if full {
		return ErrBusy
	}
	wait.Nudge(l.hookWaits)
	return nil
}

// RunHooks works through what [Listener.Hook] stored, in this process or an earlier one, until ctx ends.
func (l *Listener) RunHooks(ctx context.Context) {
	for pace := rate.NewLimiter(rate.Every(hookPace), hookBurst); pace.Wait(ctx) == nil; {
		var again <-chan time.Time
		if waiting, err := l.settleHooks(ctx); err != nil && ctx.Err() == nil {
			l.opts.Log.Warn("a webhook request waits", "err", err)
			again = time.After(5 * hookRetry)
		} else if waiting {
			again = time.After(hookRetry)
		}
		select {
		case <-ctx.Done():
		case <-l.hookWaits:
		case <-again:
		}
	}
}

// hook is a stored request.
type hook struct {
	mark     string
	channel  nostr.ChannelID
	id       nostr.ID
	received nostr.Timestamp
	event    *nostr.Event // nil if the relay has none with that id
}

// settleHooks judges the stored requests in the order they came, and reports whether any still waits.
func (l *Listener) settleHooks(ctx context.Context) (waiting bool, err error) {
	hooks, err := l.fetchHooks(ctx)
	joined := sync.OnceValues(func() ([]buzz.Channel, error) { return Channels(ctx, l.team, l.opts.Group) })
	var settled []string
	for _, h := range hooks {
		done, problem := l.settleHook(ctx, h, joined)
		if done {
			settled = append(settled, h.mark)
		} else if problem != nil {
			err = problem
		}
	}
	if settled != nil { // a request that is judged twice is still claimed once
		err = errors.Join(err, l.opts.Store.Write(func(tx *store.Tx) {
			for _, mark := range settled {
				tx.SetMark(mark, 0)
			}
		}))
	}
	return len(settled) < len(hooks), err
}

// fetchHooks gets the events of all stored requests in one call to the relay.
func (l *Listener) fetchHooks(ctx context.Context) ([]hook, error) {
	var marks []store.NamedMark
	if err := l.opts.Store.Read(func(tx *store.Tx) { marks = tx.Marks(hookMark) }); err != nil {
		return nil, err
	}
	hooks, ids := make([]hook, len(marks)), make([]nostr.ID, len(marks))
	for i, mark := range marks {
		id, channel, _ := strings.Cut(strings.TrimPrefix(mark.Name, hookMark), "/")
		ids[i] = nostr.ID(id)
		hooks[i] = hook{mark: mark.Name, channel: nostr.ChannelID(channel), id: ids[i], received: nostr.Timestamp(time.UnixMicro(mark.Value).Unix())}
	}
	var filters []nostr.Filter
	for chunk := range slices.Chunk(ids, hooksPerFilter) {
		filters = append(filters, nostr.Filter{IDs: chunk, Limit: len(chunk)})
	}
	events, err := l.opts.Relay.Query(ctx, filters...)
	if err != nil {
		return nil, err
	}
	found := map[nostr.ID]*nostr.Event{}
	for i := range events {
		found[events[i].ID] = &events[i]
	}
	for i := range hooks {
		hooks[i].event = found[hooks[i].id]
	}
	return hooks, nil
}

func (l *Listener) settleHook(ctx context.Context, h hook, joined func() ([]buzz.Channel, error)) (done bool, err error) {
	ignore := func(reason string) (bool, error) {
		l.ignored.Add(1)
		l.opts.Log.Info("ignored a webhook request", "reason", reason, "channel", h.channel, "event", h.id)
		return true, nil
	}
	switch waited := nostr.Now() - h.received; {
	case waited > maxCatchUp:
		return ignore("the relay could not be asked about it for 24 hours")
	case h.event == nil && waited < hookPatience:
		return false, nil
	case h.event == nil || h.event.Channel() != h.channel:
		return ignore("the relay has no such event in that channel")
	case h.received-h.event.CreatedAt > maxHookAge:
		return ignore("the event is more than 15 minutes old")
	}
	channel, err := l.team.Channel(ctx, h.channel)
	if err != nil {
		return false, err
	}
	if ours, err := l.attends(channel, joined); err != nil {
		return false, err
	} else if !ours {
		return ignore("the channel is not one of the agent's")
	}
	err = l.consider(ctx, h.event, channel)
	return err == nil, err
}

// attends reports whether [Listener.Run] would follow a channel. Being able to read it is not
// enough, since anyone can read an open one. A no from the cache is checked against joined.
func (l *Listener) attends(c buzz.Channel, joined func() ([]buzz.Channel, error)) (bool, error) {
	if l.opts.Group == "" && slices.Contains(c.Members, l.team.Self()) && !c.Archived {
		return true, nil
	}
	channels, err := joined()
	return slices.ContainsFunc(channels, func(fresh buzz.Channel) bool { return fresh.ID == c.ID }), err
}
