package setup

import (
	"fmt"
	"io"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app/apptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
)

func TestWizardSavesNothingIfHermesRefusesTheKey(t *testing.T) {
	a, _ := apptest.New(t)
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
