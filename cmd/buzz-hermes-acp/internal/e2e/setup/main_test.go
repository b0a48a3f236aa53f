// Package setup tests settings, and the commands that set an agent up and look after it: init,
// identity, attest, doctor, profile, send and status.
package setup

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// newEnvWith also makes the test parallel. The log is verbose, so that a secret in any line of it is found.
func newEnvWith(t *testing.T, opts testenv.Options) *testenv.Env {
	t.Parallel()
	opts.Verbose = true
	return testenv.New(t, opts)
}

func newEnv(t *testing.T) *testenv.Env { return newEnvWith(t, testenv.Options{}) }
