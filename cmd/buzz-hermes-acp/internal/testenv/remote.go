package testenv

import (
	"golang.org/x/time/rate"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// queriesPerSecond keeps a polling test within a real relay's quota.
const queriesPerSecond = 4

// OwnerClient is the owner's connection to a relay. It uses only the wire, so the relay may be real.
type OwnerClient struct {
	Client *relay.Client
	pace   *rate.Limiter
	env    *Env
}

// ConnectOwner connects the owner to the relay at url.
func (env *Env) ConnectOwner(url string) *OwnerClient {
	client := relay.New(relay.Options{URL: url, Key: env.Owner})
	env.T.Cleanup(client.Close)
	return &OwnerClient{client, rate.NewLimiter(queriesPerSecond, 1), env}
}

// Publish signs an event as the owner, and sends it.
func (o *OwnerClient) Publish(e nostr.Event) nostr.Event {
	o.env.T.Helper()
	e = o.env.Owner.Sign(e)
	check.NoError(o.env.T, o.Client.Publish(o.env.Context(), e))
	return e
}

// Query returns the events that match a filter, without status messages and their edits.
func (o *OwnerClient) Query(filter nostr.Filter) []nostr.Event {
	o.env.T.Helper()
	return withoutStatus(o.QueryWithStatus(filter))
}

// QueryWithStatus returns all the events that match a filter.
func (o *OwnerClient) QueryWithStatus(filter nostr.Filter) []nostr.Event {
	o.env.T.Helper()
	ctx := o.env.Context()
	check.NoError(o.env.T, o.pace.Wait(ctx))
	events, err := o.Client.Query(ctx, filter)
	check.NoError(o.env.T, err)
	return events
}

// Tagged returns the events that match a filter and have a tag.
func (o *OwnerClient) Tagged(filter nostr.Filter, tag, value string) []nostr.Event {
	o.env.T.Helper()
	return withTag(o.Query(filter), tag, value)
}

// AwaitTagged is [OwnerClient.Tagged], once that finds something.
func (o *OwnerClient) AwaitTagged(filter nostr.Filter, tag, value string) (found []nostr.Event) {
	o.env.T.Helper()
	check.Eventually(o.env.T, "a message tagged "+tag+" "+value, func() bool {
		found = o.Tagged(filter, tag, value)
		return len(found) > 0
	})
	return found
}
