//go:build e2e

package progress

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestStatusFollowsATurnOnRealHermes(t *testing.T) {
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: deployScript})
	inBothModes(t, deployingHermes, func(th *thread) {
		th.UseRealHermes(hermes)
		th.followDeploy()
	})
}
