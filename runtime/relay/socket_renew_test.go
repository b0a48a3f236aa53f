package relay_test

import (
	"context"
	"strconv"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// briefIdentity gives assertions that are soon due, for a relay that ignores them.
type briefIdentity struct{}

func (briefIdentity) Assertion(context.Context) (relay.Assertion, error) {
	return relay.Assertion{Token: "unread", RenewAt: time.Now().Add(600 * time.Millisecond)}, nil
}

func (i briefIdentity) Renew(ctx context.Context, _ relay.Assertion) (relay.Assertion, error) {
	return i.Assertion(ctx)
}

// renewedSockets is a conformance case. Package federated has the tests with assertions that are checked.
func renewedSockets(s channelEnv) {
	s.bot = s.owner.agent(relay.Options{Identity: briefIdentity{}})
	s.channel = s.newChannel(relaytest.Channel{Bots: list(s.bot.pub)})
	socket := s.bot.connect()
	sub, _ := s.subscribe(socket, s.messages())
	var sent, heard []nostr.Event
	for renewals := 0; renewals < 3; {
		sent = append(sent, s.owner.post(s.event(nostr.KindMessage, strconv.Itoa(len(sent)))))
		heard = append(heard, s.next(sub))
		select {
		case <-socket.Renewed():
			renewals++
		case <-time.After(40 * time.Millisecond):
		}
	}
	sent = append(sent, s.owner.post(s.event(nostr.KindMessage, "last")))
	s.same(append(heard, s.next(sub)), sent...)
}
