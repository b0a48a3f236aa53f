package listen

import (
	"context"
	"errors"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
)

const (
	hookMark = "listen/hook/" // the event's id and its channel follow; the value is when it came
	// maxHookAge keeps anyone who knows the webhook's token from replaying old messages.
	maxHookAge nostr.Timestamp = 15 * 60
	// hookPatience is how long an event that the relay does not have yet is waited for.
	hookPatience nostr.Timestamp = 10
	maxHooks                     = 1000
	hookRetry                    = 2 * time.Second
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
	select {
	case l.hookWaits <- struct{}{}:
	default:
	}
	return nil
}

// RunHooks works through what [Listener.Hook] stored, in this process or an earlier one, until ctx ends.
func (l *Listener) RunHooks(ctx context.Context) {
	for ctx.Err() == nil {
		var hooks []store.NamedMark
		var again <-chan time.Time
		err := l.opts.Store.Read(func(tx *store.Tx) { hooks = tx.Marks(hookMark) })
		for _, hook := range hooks {
			event, channel, _ := strings.Cut(strings.TrimPrefix(hook.Name, hookMark), "/")
			done, hookErr := l.hooked(ctx, nostr.ChannelID(channel), nostr.ID(event), nostr.Timestamp(time.UnixMicro(hook.Value).Unix()))
			if done {
				hookErr = l.opts.Store.Write(func(tx *store.Tx) { tx.SetMark(hook.Name, 0) })
			} else {
				again = time.After(hookRetry)
			}
			if hookErr != nil {
				err = hookErr
			}
		}
		if err != nil && ctx.Err() == nil {
			l.opts.Log.Warn("a webhook request waits", "err", err)
			again = time.After(5 * hookRetry)
		}
		select {
		case <-ctx.Done():
		case <-l.hookWaits:
		case <-again:
		}
	}
}

func (l *Listener) hooked(ctx context.Context, id nostr.ChannelID, event nostr.ID, received nostr.Timestamp) (done bool, err error) {
	ignore := func(reason string) (bool, error) {
		l.ignored.Add(1)
		l.opts.Log.Info("ignored a webhook request", "reason", reason, "channel", id, "event", event)
		return true, nil
	}
	if nostr.Now()-received > maxCatchUp {
		return ignore("the relay could not be asked about it for 24 hours")
	}
	events, err := l.opts.Relay.Query(ctx, nostr.Filter{IDs: []nostr.ID{event}, Channels: []nostr.ChannelID{id}})
	refusal, _ := errors.AsType[*relay.Refusal](err)
	switch {
	case refusal != nil && refusal.Cause == relay.Permanent:
		return ignore(refusal.Reason)
	case err != nil, len(events) == 0 && nostr.Now()-received < hookPatience:
		return false, err
	case len(events) == 0 || events[0].Channel() != id:
		return ignore("the relay has no such event in that channel")
	case received-events[0].CreatedAt > maxHookAge:
		return ignore("the event is more than 15 minutes old")
	}
	channel, err := l.team.Channel(ctx, id)
	if err == nil {
		err = l.consider(ctx, &events[0], channel)
	}
	return err == nil, err
}
