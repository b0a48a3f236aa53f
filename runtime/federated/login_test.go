package federated_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/federated"
	"buzz-hermes-acp/runtime/federated/federatedtest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestLoginGivesAGrantWithItsEnd(t *testing.T) {
	inCommunity(t, 0, func(c *community) {
		grant := c.grant.Load()
		check.Equal(c, "life", time.Until(grant.Expires), 8*24*time.Hour)
		check.Equal(c, "token", grant.Token, c.fake.Secrets()[1])
	})
}

func TestOnlyThisLoginsAddressGivesACode(t *testing.T) {
	inCommunity(t, 0, func(c *community) {
		login := c.adapter.NewLogin("127.0.0.1:1")
		address := c.signIn(login)
		page, code, _ := strings.Cut(address, "?code=")
		for _, pasted := range []string{address, " '" + address + "'\r\n", strings.TrimPrefix(address, "http://"), address + "#_", address + "&more=1"} {
			check.Equal(c, pasted, check.Must(login.Code(pasted)), code)
		}
		for _, pasted := range []string{"", code, page, page + "?code=", login.URL(), c.signIn(c.adapter.NewLogin("127.0.0.1:1"))} {
			_, err := login.Code(pasted)
			check.ErrorIs(c, err, federated.ErrOtherAddress)
		}
	})
}

func TestAFailedLoginSaysWhy(t *testing.T) {
	inCommunity(t, 0, func(c *community) {
		c.fake.Change(func(config *federatedtest.Config) { config.Owner = "" })
		c.wantWait(c.login(), "the sign-in failed: access_denied No such account")
		c.fake.Change(func(config *federatedtest.Config) { config.Owner = nostr.GenerateKey().Public() })
		c.wantWait(c.login(), "sign in as the owner", c.owner.Public().Npub())
	})
}

func TestLoginWaitsOutAShortOutage(t *testing.T) {
	inCommunity(t, 0, func(c *community) {
		login := c.adapter.NewLogin("127.0.0.1:1")
		code := check.Must(login.Code(c.signIn(login)))
		c.fault(answerWith(http.StatusBadGateway, ""))
		time.AfterFunc(5*time.Second, func() { c.fault(nil) })
		_, err := login.Enrol(c.Context(), code, check.Must(c.owner.Attest(c.agent.Public(), "")))
		check.NoError(c, err)
	})
}
