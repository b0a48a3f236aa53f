package federated_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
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

// community is an enrolled agent, a relay that requires federated identity, and its adapter, all in memory.
type community struct {
	*testing.T
	owner, agent *nostr.SecretKey
	fake         *federatedtest.Adapter
	federation   *relaytest.Federation
	relay        *relaytest.Relay
	channel      nostr.ChannelID

	adapter    *federated.Adapter
	grant      atomic.Pointer[federated.Grant]
	secrets    secret.Changing
	assertions *federated.Assertions
	client     *relay.Client
}

// inCommunity runs a test under synctest, with assertions that last for life.
func inCommunity(t *testing.T, life time.Duration, test func(*community)) {
	synctest.Test(t, func(t *testing.T) {
		c := &community{T: t, owner: nostr.GenerateKey(), agent: nostr.GenerateKey()}
		c.fake = federatedtest.New(federatedtest.Config{Owner: c.owner.Public(), AssertionLife: life})
		c.federation = &relaytest.Federation{Verify: c.fake.Verify}
		c.relay = relaytest.StartInMemory(relaytest.Options{Federation: c.federation, RateLimits: true})
		defer c.relay.Close()
		c.fake.Change(func(config *federatedtest.Config) { config.Relay = strings.Replace(c.relay.URL(), "ws", "wss", 1) })
		c.channel = c.relay.AddChannel(relaytest.Channel{Name: "ops", Members: []nostr.PubKey{c.owner.Public(), c.agent.Public()}})
		c.adapter = &federated.Adapter{URL: "http://adapter.invalid/nip-fa", Key: c.agent, HTTP: &http.Client{
			Transport: c.fake, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}}
		check.NoError(t, c.login())
		c.assertions = federated.New(federated.Options{
			Adapter: c.adapter, RelayURL: c.relay.URL(), Grant: func() (federated.Grant, error) { return *c.grant.Load(), nil },
			LoginCommand: "log-in", Secrets: &c.secrets, Log: slog.New(slog.DiscardHandler),
		})
		defer c.assertions.Close()
		c.client = c.relay.IdentifiedClient(c.agent, c.assertions)
		defer c.client.Close()
		test(c)
	})
}

// signIn returns the address that the browser ends on.
func (c *community) signIn(login *federated.Login) string {
	browser := httptest.NewRecorder()
	c.fake.ServeHTTP(browser, httptest.NewRequest(http.MethodGet, login.URL(), nil))
	return browser.Header().Get("Location")
}

func (c *community) login() error {
	login := c.adapter.NewLogin("127.0.0.1:1")
	code, err := login.Code(c.signIn(login))
	if err != nil {
		return err
	}
	grant, err := login.Enrol(c.Context(), code, check.Must(c.owner.Attest(c.agent.Public(), "")))
	c.grant.Store(&grant)
	return err
}

func (c *community) fault(answer http.HandlerFunc) {
	c.fake.Change(func(config *federatedtest.Config) { config.Fault = answer })
}

func answerWith(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "http://adapter.invalid/elsewhere")
		http.Error(w, body, status)
	}
}

func (c *community) message(text string) nostr.Event {
	return nostr.Event{Kind: nostr.KindMessage, Content: text, Tags: nostr.Tags{{"h", string(c.channel)}}}
}

func (c *community) publish(text string) error {
	return c.client.Publish(c.Context(), c.agent.Sign(c.message(text)))
}

// wantWait checks that an error leaves an event in the outbox, and says why.
func (c *community) wantWait(err error, words ...string) {
	c.Helper()
	if err == nil {
		c.Fatal("no error")
	}
	check.Equal(c, "final", relay.IsFinal(err), false)
	check.Contains(c, err.Error(), words...)
	check.Lacks(c, err.Error(), c.fake.Secrets()...)
}
