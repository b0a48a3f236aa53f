package federated_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/federated"
	"buzz-hermes-acp/runtime/federated/federatedtest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/secret"
)

func TestCallersShareOneRenewalAheadOfTime(t *testing.T) {
	inCommunity(t, 0, func(c *community) {
		before := c.fake.Requests()
		for round := 1; round <= 3; round++ {
			var callers sync.WaitGroup
			for i := range 10 {
				callers.Go(func() { check.ErrorIs(c, c.publish(fmt.Sprint(round, i)), nil) })
			}
			callers.Wait()
			synctest.Wait()
			check.Equal(c, "renewals", c.fake.Requests()-before, round)
			time.Sleep(250 * time.Second)
		}
		check.Equal(c, "denied", c.federation.Denied.Load(), 0)
	})
}

func TestARenewalDelaysNoCallWhileTheAssertionLasts(t *testing.T) {
	inCommunity(t, 0, func(c *community) {
		check.NoError(c, c.publish("first"))
		time.Sleep(250 * time.Second)
		c.fault(func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
		began := time.Now()
		check.NoError(c, c.publish("second"))
		check.Equal(c, "delay", time.Since(began), 0)
	})
}

func TestASkewedClockCostsNoCall(t *testing.T) {
	for _, ahead := range []time.Duration{-50 * time.Second, -6 * time.Second, 50 * time.Second} {
		inCommunity(t, 4*time.Second, func(c *community) {
			c.fake.Change(func(config *federatedtest.Config) { config.Ahead = ahead })
			c.relay.SetClockOffset(ahead)
			before := c.fake.Requests()
			for i := range 60 {
				check.NoError(c, c.publish(fmt.Sprint(i)))
				time.Sleep(333 * time.Millisecond)
			}
			check.Equal(c, "denied", c.federation.Denied.Load(), 0)
			check.Equal(c, "at most one renewal in two seconds", c.fake.Requests()-before <= 11, true)
		})
	}
}

func TestAnOutageIsTransientAndPaced(t *testing.T) {
	for status, words := range map[int]string{503: "unavailable", 429: "unavailable", 404: "HTTP 404", 307: "redirects are not followed", 200: "not one that"} {
		inCommunity(t, 0, func(c *community) {
			c.fault(answerWith(status, `{"error":"`+c.grant.Load().Token+`"}`))
			before := c.fake.Requests()
			for range 600 {
				_, err := c.assertions.Assertion(c.Context())
				c.wantWait(err, words)
				time.Sleep(100 * time.Millisecond)
			}
			c.wantWait(c.publish("answer"), words)
			check.Equal(c, "under 20 attempts in a minute", c.fake.Requests()-before < 20, true)
			c.fault(nil)
			time.Sleep(15 * time.Second)
			check.NoError(c, c.publish("answer"))
		})
	}
}

func TestAnEndedGrantIsNotTriedAgainAndANewOneIsUsedAtOnce(t *testing.T) {
	inCommunity(t, 0, func(c *community) {
		c.fake.EndGrants()
		before := c.fake.Requests()
		for range 60 {
			err := c.publish("answer")
			c.wantWait(err, "grant has ended", "`log-in`")
			check.ErrorIs(c, err, federated.ErrLogin)
			time.Sleep(time.Second)
		}
		check.Equal(c, "attempts", c.fake.Requests()-before, 1)
		check.NoError(c, c.login())
		check.NoError(c, c.publish("answer"))
		issued := c.fake.Secrets()
		check.Equal(c, "masked", secret.Set{}.Following(&c.secrets).Mask(issued[3]+" "+issued[4]), "[secret] [secret]")
	})
}

func TestARejectedAssertionIsReplacedOnce(t *testing.T) {
	inCommunity(t, 20*time.Second, func(c *community) {
		check.NoError(c, c.publish("first"))
		time.Sleep(10 * time.Second)
		// Time has passed unseen, as while a machine sleeps.
		c.relay.SetClockOffset(15 * time.Second)
		c.fake.Change(func(config *federatedtest.Config) { config.Ahead = 15 * time.Second })
		blob, err := c.client.Media.Upload(c.Context(), "notes.txt", []byte("notes"))
		check.NoError(c, err)
		check.Equal(c, "file", string(check.Must(c.client.Media.Download(c.Context(), blob, 100))), "notes")

		c.relay.SetClockOffset(50 * time.Second)
		before := c.fake.Requests()
		for range 20 {
			c.wantWait(c.publish("second"), "evidence rejected")
		}
		check.Equal(c, "renewals", c.fake.Requests(), before)
	})
}

func TestNoDenialOfTheRelayIsFinal(t *testing.T) {
	inCommunity(t, 0, func(c *community) {
		want := func(client *relay.Client, key *nostr.SecretKey, denial relay.Denial, words ...string) {
			defer client.Close()
			_, socketErr := client.Connect(c.Context())
			_, uploadErr := client.Media.Upload(c.Context(), "notes.txt", []byte("notes"))
			for _, err := range []error{socketErr, uploadErr, client.Publish(c.Context(), key.Sign(c.message("answer")))} {
				c.wantWait(err, words...)
				check.Equal(c, "denial", relay.DenialOf(err), denial)
			}
			check.Equal(c, "required", check.Must(client.Info(c.Context())).RequiresIdentity, true)
		}
		want(c.relay.Client(c.agent), c.agent, relay.IdentityMissing, "BUZZ_HERMES_IDENTITY_URL", "init --login")
		want(c.relay.IdentifiedClient(c.owner, c.assertions), c.owner, relay.IdentityDenied)
		c.federation.Unavailable.Store(true)
		want(c.client, c.agent, relay.IdentityUnavailable)
	})
}

func TestOtherRefusalsKeepTheirWords(t *testing.T) {
	inCommunity(t, 0, func(c *community) {
		c.relay.SetFault(relaytest.OnPath("/api/invites/claim", relaytest.Fault{Status: http.StatusForbidden, Refuse: "invite_expired"}))
		check.Contains(c, fmt.Sprint(c.client.ClaimInvite(c.Context(), "code")), "ask for a new one")
	})
}
