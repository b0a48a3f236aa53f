package relay

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMentionOutlastsAProxysErrorPage(t *testing.T) {
	t.Parallel()
	for call, matches := range map[string]func(c relaytest.Call, author nostr.PubKey) bool{
		"look-up": func(c relaytest.Call, author nostr.PubKey) bool {
			return slices.ContainsFunc(c.Filters, func(f nostr.Filter) bool { return slices.Contains(f.Authors, author) })
		},
		"publish": func(c relaytest.Call, _ nostr.PubKey) bool {
			return c.Event != nil && c.Event.Kind == nostr.KindMessage
		},
		"socket upgrade": func(c relaytest.Call, _ nostr.PubKey) bool { return c.Path == "/" },
	} {
		// These statuses are final when the relay itself gives them.
		for _, status := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusRequestEntityTooLarge} {
			t.Run(fmt.Sprint(call, " ", status), func(t *testing.T) {
				env := newEnv(t)
				sibling := env.Channel.AddAgentOf(env.Owner) // the gate has to look up who owns it
				env.FailRelayOnce(relaytest.Fault{ProxyStatus: status}, func(c relaytest.Call) bool { return matches(c, sibling.Public()) })
				env.StartRelayMode()
				env.Posts.AwaitAnswer(env.Channel.AskAs(sibling, "", "hi"))
				env.Model.WantRuns(1)
				env.State.AwaitUndelivered(0)
			})
		}
	}
}

func TestEyesThatLandAfterTheirTurnStillGoAway(t *testing.T) {
	const lateness = 700 * time.Millisecond
	env := newEnv(t)
	var delayed atomic.Bool
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Event != nil && c.Event.Kind == nostr.KindReaction && !delayed.Swap(true) {
			// Unlike Fault.Delay, this goes on when the sender gives up, as a request in a slow network does.
			_, _ = env.Posts.AwaitMessages(t.Context(), 1) // the test reports a missing answer
			time.Sleep(lateness)
		}
		return relaytest.Fault{}
	})
	env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.Ask("", "hi"))
	check.Eventually(t, "👀 to land", func() bool { return len(env.Relay.History(env.Posts.Filter(nostr.KindReaction))) > 0 })
	check.Eventually(t, "👀 to go", func() bool { return len(env.Posts.OfKind(nostr.KindReaction)) == 0 })
}

// unfinishedRequests are the ways in which a REQ can be left without its EOSE.
var unfinishedRequests = map[string]relaytest.Fault{"no EOSE": {NoEOSE: true}, "no answer at all": {Ignore: true}}

func TestAChannelIsHeardEvenIfItsSubscriptionNeverGetsEOSE(t *testing.T) {
	t.Parallel()
	for name, fault := range unfinishedRequests {
		t.Run(name, func(t *testing.T) {
			env := newEnv(t)
			env.FailRelayOnce(fault, func(c relaytest.Call) bool {
				return c.Path == "REQ" && slices.Contains(c.Filters[0].Channels, env.Channel.ID)
			})
			env.StartRelayMode()
			env.Posts.AwaitAnswer(env.Channel.Ask("", "hi"))
			env.Model.WantRuns(1)
		})
	}
}

func TestANewChannelIsHeardEvenIfTheSubscriptionToJoinsNeverGetsEOSE(t *testing.T) {
	t.Parallel()
	for name, fault := range unfinishedRequests {
		t.Run(name, func(t *testing.T) {
			env := newEnv(t)
			env.FailRelayOnce(fault, func(c relaytest.Call) bool {
				return c.Path == "REQ" && slices.Contains(c.Filters[0].Kinds, nostr.KindMemberAdded)
			})
			env.StartRelayMode()
			env.Posts.AwaitAnswer(env.In(env.AddChannel("new")).Ask("", "hi"))
		})
	}
}
