package listen

import (
	"context"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// subscribeLive returns a subscription whose stored events have been skipped. It is nil if the relay
// refuses it for good, which is logged with a warning.
func subscribeLive(ctx context.Context, opts Options, socket *relay.Socket, warning string, filters ...nostr.Filter) (*relay.Subscription, error) {
	sub, err := socket.Subscribe(ctx, filters...)
	if err != nil {
		return nil, err
	}
	_, err = sub.ReadStored(ctx)
	if err == nil {
		return sub, nil
	}
	sub.Close()
	if !relay.IsFinal(err) {
		return nil, err
	}
	opts.Log.Warn(warning, "err", err)
	return nil, nil
}

// subscribeToPeople hears the agent's own presence, and profiles as they change. A plain relay may
// serve the whole world, so there it hears only the agent's own profile.
func subscribeToPeople(ctx context.Context, opts Options, socket *relay.Socket) (*relay.Subscription, error) {
	self := []nostr.PubKey{opts.Directory.Self()}
	profiles := nostr.Filter{Kinds: []nostr.Kind{nostr.KindProfile, nostr.KindAgentRecord}, Limit: 1}
	if opts.Group != "" {
		profiles.Authors = self
	}
	return subscribeLive(ctx, opts, socket, noPresenceWarning, presenceFilter(opts), profiles)
}

const noPresenceWarning = "the relay does not announce presence and profiles, so a second process with this key goes unnoticed"

func presenceFilter(opts Options) nostr.Filter {
	return nostr.Filter{Kinds: []nostr.Kind{nostr.KindPresence}, Authors: []nostr.PubKey{opts.Directory.Self()}}
}

// watchPeople deals with the events of [subscribeToPeople] until they end or the listener must stop.
func watchPeople(ctx context.Context, sub *relay.Subscription, p *presence) error {
	return sub.Each(ctx, func(e *nostr.Event) error {
		if e.Kind == nostr.KindPresence {
			return p.hear(ctx, e)
		}
		p.opts.Directory.Forget(e.PubKey)
		return nil
	})
}
