//go:build e2e && (linux || darwin)

package grants

import (
	"os"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// realTeam is on the real relay, if there is one.
func realTeam(w world) *team {
	if url := os.Getenv(relaytest.RealURLVariable); url != "" {
		return newTeam(w, url)
	}
	return newTeam(w, w.Relay.URL())
}

func TestRealHermesTakesOneApprovalForEightDeletions(t *testing.T) {
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: script})
	for name, test := range map[string]func(world){
		"relay": func(w world) { realTeam(w).startRelayMode().sweep() },
		"harness": func(w world) {
			if harness := os.Getenv("BUZZ_ACP_BIN"); harness != "" {
				realTeam(w).startHarness(harness).sweep()
			} else {
				newTeam(w, w.Relay.URL()).startHarness("").sweep()
			}
		},
		"editor":    func(w world) { sweepInEditor(w, editorV1) },
		"chat":      sweepInChat,
		"sub-agent": subagentIsBlocked,
	} {
		t.Run(name, func(t *testing.T) { test(newWorld(t, hermestest.Classic, hermes)) })
	}
}
