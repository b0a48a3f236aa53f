//go:build linux || darwin

package grants

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
)

func sweepInChat(w world) {
	c := testenv.StartConsole(w.Env, w.Command("chat", "sweep "+w.dir))
	c.See(removal(w.dir, 1), "Type a to allow all commands of this kind", "[y/N] ")
	c.Press("a\r", removal(w.dir, 9), "[y/N] ")
	c.Press("a\r", "over") // it was not offered
	w.wantRemoved(8)
	w.wantCovered(c.Screen.String())
}

func TestEightDeletionsTakeOneApprovalInChat(t *testing.T) { onFakes(t, sweepInChat) }
