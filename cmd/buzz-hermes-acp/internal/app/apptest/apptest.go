// Package apptest makes an [app.App] for tests. It is never linked into the shipped binary.
package apptest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// New returns an app that uses a fake Hermes and temporary directories. It clears every other setting from
// the environment, so the test cannot run in parallel.
func New(t *testing.T) (*app.App, *hermestest.Server) {
	for _, v := range settings.Variables() {
		t.Setenv(string(v.Name), "")
		if v.Secret {
			t.Setenv(string(v.Name)+"_FILE", "")
		}
	}
	for _, entry := range os.Environ() { // doctor warns of unknown ones, such as those that make sets for tests
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "BUZZ_") {
			t.Setenv(name, "")
			check.NoError(t, os.Unsetenv(name))
		}
	}
	server, dir := hermestest.Start(hermestest.Options{}), t.TempDir()
	t.Cleanup(server.Close)
	t.Setenv("HERMES_HOME", dir)
	t.Setenv("HOME", dir)
	t.Setenv(string(settings.StateDir), filepath.Join(dir, "state"))
	t.Setenv(string(settings.HermesURL), server.URL())
	t.Setenv(string(settings.HermesKey), server.Key())
	a := &app.App{EnvFile: filepath.Join(dir, "env")}
	t.Cleanup(a.Close)
	check.NoError(t, os.WriteFile(a.EnvFile, nil, 0o600))
	return a, server
}
