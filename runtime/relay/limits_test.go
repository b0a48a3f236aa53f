package relay_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

func TestAnAnswerOfTooManyEventsIsRefused(t *testing.T) {
	_, err := stub(t, answering("["+strings.Repeat("{},", 20_000)+"{}]")).Query(t.Context(), nostr.Filter{})
	check.ErrorIs(t, err, relay.ErrTooLarge)
	check.Contains(t, err.Error(), "20000 events")
}

func TestAnEventWithTooManyTagsCostsOnlyItself(t *testing.T) {
	key := nostr.GenerateKey()
	members := key.Sign(nostr.Event{Tags: slices.Repeat(nostr.Tags{{"p", string(key.Public()), "", "member"}}, 20_000)})
	crowded := key.Sign(nostr.Event{Tags: slices.Repeat(nostr.Tags{{}}, 30_001)})
	events, err := stub(t, serving([]nostr.Event{crowded, members})).Query(t.Context(), nostr.Filter{})
	check.NoError(t, err)
	check.Equal(t, "events", len(events), 1)
	check.Equal(t, "the event", events[0].ID, members.ID)
}

func TestAnAnswerThatEndsBetweenEventsIsNotTakenForARelays(t *testing.T) {
	event := check.Must(json.Marshal(nostr.GenerateKey().Sign(nostr.Event{})))
	_, err := stub(t, answering("["+string(event))).Query(t.Context(), nostr.Filter{})
	check.Contains(t, fmt.Sprint(err), "no HTTP bridge")
}
