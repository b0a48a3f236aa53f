package setup

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// newApp empties the environment of our settings, and points the rest at a fake Hermes.
func newApp(t *testing.T) *app.App {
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
	return a
}

func TestWizardSavesNothingIfHermesRefusesTheKey(t *testing.T) {
	a := newApp(t)
	t.Setenv(string(settings.HermesKey), "a-key-that-is-wrong")
	check.Contains(t, fmt.Sprint(Init(t.Context(), a, Options{}, nil, io.Discard)), "needs its own API_SERVER_KEY")
	saved, err := settings.ReadFile(a.EnvFile)
	check.NoError(t, err)
	check.Equal(t, "saved", saved, settings.Values{})
}

func TestLocalPort(t *testing.T) {
	for url, want := range map[string]string{
		"http://127.0.0.1:8642": "8642 true", "http://[::1]": "80 true", "https://localhost": "443 true", "https://hermes.invalid:1": "1 false",
	} {
		check.Equal(t, url, fmt.Sprint(localPort(url)), want)
	}
}

func TestShellWord(t *testing.T) {
	for _, word := range []string{"", "a[1]", "{a,b}", "!x", "#x", "~x"} {
		check.Equal(t, word, settings.ShellWord(word), "'"+word+"'")
	}
	for word, want := range map[string]string{"/etc/env": "/etc/env", "my env": "'my env'", "$it's": `'$it'\''s'`} {
		check.Equal(t, word, settings.ShellWord(word), want)
	}
}
