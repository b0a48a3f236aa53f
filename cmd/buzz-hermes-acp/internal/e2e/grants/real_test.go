//go:build e2e && (linux || darwin)

package grants

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestRealHermesTakesOneApprovalForEightDeletions(t *testing.T) {
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: script})
	for name, test := range map[string]func(removalEnv){
		"relay": func(env removalEnv) { newTeam(env, env.RelayURL()).startRelayMode().sweep() },
		"harness": func(env removalEnv) {
			if testenv.RealHarness() != "" {
				tm := newTeam(env, env.RelayURL())
				tm.StartRealHarness(1)
				tm.sweep()
			} else {
				newTeam(env, env.Relay.URL()).startSimulatedHarness().sweep()
			}
		},
		"editor":    func(env removalEnv) { sweepInEditor(env, editorV1) },
		"chat":      sweepInChat,
		"sub-agent": subagentIsBlocked,
	} {
		t.Run(name, func(t *testing.T) { test(newRemovalEnv(t, hermestest.Classic, hermes)) })
	}
}
