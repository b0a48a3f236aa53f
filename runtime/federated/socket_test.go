package federated_test

import (
	"net/http"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// listen subscribes to one kind. Its result closes the subscription, and returns the texts that came.
func (c *community) listen(socket *relay.Socket, kind nostr.Kind) (heard func() []string) {
	sub := check.Must(socket.Subscribe(c.Context(), nostr.Filter{Kinds: []nostr.Kind{kind}, Channels: []nostr.ChannelID{c.channel}}))
	check.Must(sub.ReadStored(c.Context()))
	var texts []string
	var reading sync.WaitGroup
	reading.Go(func() {
		for e := range sub.Events() {
			texts = append(texts, e.Content)
		}
	})
	return func() []string {
		sub.Close()
		reading.Wait()
		return texts
	}
}

func TestARenewedSocketMissesAndRepeatsNothing(t *testing.T) {
	for _, life := range []time.Duration{3 * time.Second, 300 * time.Second} {
		inCommunity(t, life, func(c *community) {
			c.relay.SetFault(relaytest.OnPath("REQ", relaytest.Fault{Delay: 40 * time.Millisecond}))
			check.Must(c.relay.Post(c.owner, c.message("before")))
			socket := check.Must(c.client.Connect(c.Context()))
			messages, typing := c.listen(socket, nostr.KindMessage), c.listen(socket, nostr.KindTyping)
			var sent []string
			for i := range 200 {
				e := c.message(strconv.Itoa(i))
				sent = append(sent, e.Content)
				check.Must(c.relay.Post(c.owner, e))
				e.Kind = nostr.KindTyping
				c.relay.Seed(c.owner.Sign(e))
				time.Sleep(life / 70)
			}
			time.Sleep(time.Second)
			check.Equal(c, "messages", messages(), sent)
			check.Equal(c, "ephemeral events", typing(), sent)
			check.NoError(c, socket.Publish(c.Context(), c.agent.Sign(c.message("after"))))
			check.Equal(c, "renewed at least four times", c.federation.Sockets.Load() > 4, true)
			check.Equal(c, "expired", c.federation.Expired.Load(), 0)
			check.Equal(c, "catch-up queries", c.relay.Calls(), 0)
			time.Sleep(life)
			synctest.Wait()
			check.Equal(c, "subscriptions left", c.relay.Subscriptions(), 0)
		})
	}
}

func TestManySubscriptionsMoveWithinTheQuota(t *testing.T) {
	inCommunity(t, 0, func(c *community) {
		socket := check.Must(c.client.Connect(c.Context()))
		var all []func() []string
		for range 120 {
			all = append(all, c.listen(socket, nostr.KindMessage))
		}
		time.Sleep(10 * time.Minute)
		check.Must(c.relay.Post(c.owner, c.message("still there")))
		time.Sleep(time.Second)
		for _, heard := range all {
			check.Equal(c, "messages", heard(), []string{"still there"})
		}
		check.Equal(c, "over the quota", c.relay.RateLimited(), 0)
	})
}

func TestASocketOutlivesAShortOutageButNotItsAssertion(t *testing.T) {
	inCommunity(t, 0, func(c *community) {
		socket := check.Must(c.client.Connect(c.Context()))
		c.fault(answerWith(http.StatusServiceUnavailable, ""))
		time.Sleep(260 * time.Second)
		c.fault(nil)
		time.Sleep(100 * time.Second)
		check.NoError(c, socket.Err())
		c.fault(answerWith(http.StatusServiceUnavailable, ""))
		time.Sleep(300 * time.Second)
		c.wantWait(socket.Err(), "lost the socket")
	})
}

func TestAFailedHandoverEndsTheSocket(t *testing.T) {
	for _, fault := range []relaytest.Fault{{Drop: true}, {NoEOSE: true}} {
		inCommunity(t, 0, func(c *community) {
			socket := check.Must(c.client.Connect(c.Context()))
			defer c.listen(socket, nostr.KindMessage)()
			c.relay.SetFault(relaytest.OnPath("REQ", fault))
			time.Sleep(250 * time.Second)
			c.wantWait(socket.Err(), "lost the socket")
		})
	}
}
