//go:build e2e

package setup

import (
	"cmp"
	"os"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// The relay is real too if one is named.
func TestJourneyWithRealHermes(t *testing.T) {
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: journeyScript})
	env := testenv.New(t, testenv.Options{Relay: relaytest.Options{RateLimits: true}})
	env.UseRealHermes(hermes)
	journey(t, env, cmp.Or(os.Getenv(relaytest.RealURLVariable), env.Relay.URL()))
}
