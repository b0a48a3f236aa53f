//go:build linux || darwin

package grants

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
)

func sweepInChat(env removalEnv) {
	c := testenv.StartConsole(env.Env, env.Command("chat", "sweep "+env.dir))
	c.See(removal(env.dir, 1), "Type a to allow all commands of this kind", "[y/N] ")
	c.Press("a\r", removal(env.dir, 9), "[y/N] ")
	c.Press("a\r", "over") // it was not offered
	env.wantRemoved(8)
	env.wantCovered(c.Screen.String())
}

func TestEightDeletionsTakeOneApprovalInChat(t *testing.T) { onFakes(t, sweepInChat) }
