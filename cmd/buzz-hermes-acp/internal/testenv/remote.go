package testenv

import (
	"cmp"
	"os"

	"golang.org/x/time/rate"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// queriesPerSecond keeps a polling test within a real relay's quota.
const queriesPerSecond = 4

// OwnerClient is the owner's connection to a relay. It uses only the wire, so the relay may be real.
type OwnerClient struct {
	Client *relay.Client
	url    string
	pace   *rate.Limiter
	env    *Env
}

// RelayURL returns the address of the real relay that BUZZ_TEST_RELAY_URL names, or else that of the fake.
func (env *Env) RelayURL() string {
	return cmp.Or(os.Getenv(relaytest.RealURLVariable), env.Relay.URL())
}

// PreferRealRelay points later commands at [Env.RelayURL], and connects the owner to it.
func (env *Env) PreferRealRelay() *OwnerClient {
	env.Vars["BUZZ_RELAY_URL"] = env.RelayURL()
	return env.ConnectOwner(env.RelayURL())
}

// ConnectOwner connects the owner to the relay at url.
func (env *Env) ConnectOwner(url string) *OwnerClient {
	client := relay.New(relay.Options{URL: url, Key: env.Owner})
	env.T.Cleanup(client.Close)
	return &OwnerClient{client, url, rate.NewLimiter(queriesPerSecond, 1), env}
}

// Publish signs an event as the owner, and sends it.
func (o *OwnerClient) Publish(e nostr.Event) nostr.Event {
	o.env.T.Helper()
	e = o.env.Owner.Sign(e)
	check.NoError(o.env.T, o.Client.Publish(o.env.Context(), e))
	return e
}

// PublishAs is [OwnerClient.Publish] for somebody else on the same relay.
func (o *OwnerClient) PublishAs(key *nostr.SecretKey, e nostr.Event) nostr.Event {
	o.env.T.Helper()
	client := relay.New(relay.Options{URL: o.url, Key: key})
	defer client.Close()
	e = key.Sign(e)
	check.NoError(o.env.T, client.Publish(o.env.Context(), e))
	return e
}

// CreateChannel creates a channel that belongs to the owner.
func (o *OwnerClient) CreateChannel(spec relaytest.Channel) nostr.ChannelID {
	o.env.T.Helper()
	id, err := relaytest.CreateChannel(o.env.Context(), o.Client, o.env.Owner, spec)
	check.NoError(o.env.T, err)
	return id
}

// AddChannel is [Env.AddChannel] over the wire.
func (o *OwnerClient) AddChannel(name string) nostr.ChannelID {
	o.env.T.Helper()
	return o.CreateChannel(relaytest.Channel{Name: name, Members: Bystanders(), Bots: []nostr.PubKey{o.env.Agent.Public()}})
}

// AwaitAnswer waits for an answer to a message, by any agent, and ends the test if it finds several.
func (o *OwnerClient) AwaitAnswer(to nostr.Event) nostr.Event {
	o.env.T.Helper()
	answers := o.AwaitTagged(MessagesIn(to.Channel()), "trigger", string(to.ID))
	if len(answers) > 1 {
		o.env.T.Fatalf("%.80q has the answers %.300q", to.Content, Contents(answers))
	}
	return answers[0]
}

// MessagesIn matches everybody's messages in a channel.
func MessagesIn(channel nostr.ChannelID) nostr.Filter {
	return nostr.Filter{Kinds: nostr.MessageKinds(), Channels: []nostr.ChannelID{channel}}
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
