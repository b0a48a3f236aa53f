package settings

import (
	"fmt"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestTheMainKeyGoesToGuestsOnlyOnItsOwnHost(t *testing.T) {
	for address, want := range map[string]string{
		"https://hermes.invalid/p/guest/v1/": "main", "https://HERMES.invalid:8443": "main",
		"https://other.invalid/p/guest": "", "https://hermes.invalid.other.invalid": "",
	} {
		g, err := Source{Env: Values{HermesURL: "https://hermes.invalid", HermesKey: "main", GuestURL: address}}.Guests()
		check.NoError(t, err)
		check.Equal(t, address, g.Key, want)
	}
	g, err := Source{Env: Values{HermesKey: "main", GuestURL: "http://localhost:8642/p/guest/v1"}}.Guests()
	check.NoError(t, err)
	check.Equal(t, "the defaults", g, Guests{"http://localhost:8642/p/guest", "main", 50})
}

func TestASavedGuestKeyStaysWithItsURL(t *testing.T) {
	saved := Values{providerName: "ollama", providerKey: "provider", GuestURL: "https://hermes.invalid", GuestKey: "the-key-of-guests"}
	check.Equal(t, "beside a provider", check.Must(Source{Saved: saved}.Guests()).Key, "the-key-of-guests")
	check.Equal(t, "at another URL", check.Must(Source{Env: Values{GuestURL: "https://other.invalid"}, Saved: saved}.Guests()).Key, "")
	check.Lacks(t, Source{Saved: saved}.Secrets().Mask("it is the-key-of-guests"), "the-key-of-guests")
}

func TestBadGuestSettingsAreRefused(t *testing.T) {
	for _, address := range []string{"http://127.0.0.1:8642", "HTTP://localhost:8642/v1/", "http://[::1]:8642/p/default"} {
		_, err := Source{Env: Values{GuestURL: address}}.Guests()
		check.Contains(t, fmt.Sprint(err), "BUZZ_HERMES_GUEST_URL: is the main Hermes")
	}
	_, err := Source{Env: Values{GuestURL: "https://me:secret@hermes.invalid", GuestTurns: "0"}}.Guests()
	check.Contains(t, fmt.Sprint(err), "the key goes in BUZZ_HERMES_GUEST_API_KEY", "BUZZ_HERMES_GUEST_TURNS: expected at least 1")
	check.Lacks(t, fmt.Sprint(err), "secret")
}
