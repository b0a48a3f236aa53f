//go:build e2e

package history

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestRealHermesGivesTokensAndCost(t *testing.T) {
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: testenv.Obey(nil), Priced: true})
	for name, test := range map[string]func(*testenv.Env){"a team's work": teamsWork, "a stopped turn": stoppedTurn, "a new session": stopAndStartOver} {
		t.Run(name, func(t *testing.T) {
			env := testenv.New(t, testenv.Options{})
			env.UseRealHermes(hermes)
			test(env)
		})
	}
}
