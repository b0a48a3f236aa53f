//go:build e2e

package onboarding_test

import (
	"cmp"
	"os"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// The relay is real too if one is named.
func TestJourneyWithRealHermes(t *testing.T) {
	hermes := rig.RealHermes(t, hermestest.RealOptions{Script: journeyScript})
	s := rig.NewStageOn(t, hermes, relaytest.Options{RateLimits: true})
	journey(t, s, hermes, cmp.Or(os.Getenv(relaytest.RealURLVariable), s.Relay.URL()))
}
