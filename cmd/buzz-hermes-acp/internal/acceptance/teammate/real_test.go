//go:build e2e

package teammate

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMainJobOnRealHermes(t *testing.T) {
	cast := newCast()
	hermes := rig.RealHermes(t, hermestest.RealOptions{Script: cast.play})
	for name, job := range mainJob {
		t.Run(name, func(t *testing.T) {
			job(&stage{Stage: rig.NewStageOn(t, hermes, relaytest.Options{}), prompts: hermes.Model().Prompts})
		})
	}
}
