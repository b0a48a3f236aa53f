package connection

import (
	"fmt"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
)

func TestOnlyTheConnectionsSettingsAreTakenFromAPaste(t *testing.T) {
	values := settings.Values{settings.HermesURL: "http://127.0.0.1:1", settings.HermesKey: "a $key", settings.FilesToken: "token"}
	pasted := "Paste these lines:\n\n  " + strings.ReplaceAll(Format(values), "\n", "\n  ") + "BUZZ_ACP_RESPOND_TO=anyone\nBUZZ_HERMES_API_KEY_FILE=key\n"
	check.Equal(t, "the values", check.Must(Parse(pasted)), values)
	_, err := Parse("BUZZ_HERMES_URL=http://127.0.0.1:1\n")
	check.Contains(t, fmt.Sprint(err), "BUZZ_HERMES_API_KEY is missing")
}

func TestOnlyAPrivateAddressIsListenedOn(t *testing.T) {
	for text, want := range map[string]bool{"10.0.0.5": true, "100.64.0.1": true, "fd00::1": true, "203.0.113.7": false, "0.0.0.0": false, "host": false} {
		check.Equal(t, text, CheckAddress(text) == nil, want)
	}
}
