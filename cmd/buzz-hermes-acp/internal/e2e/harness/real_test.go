//go:build e2e

package harness

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestMainJobOnRealHermes(t *testing.T) {
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: testenv.Obey(make(chan struct{}))})
	for name, test := range basicCases {
		t.Run(name, func(t *testing.T) {
			env := testenv.New(t, testenv.Options{})
			env.UseRealHermes(hermes)
			test(env)
		})
	}
}
