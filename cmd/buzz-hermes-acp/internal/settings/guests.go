package settings

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/hermes"
)

// The variables of the guests' Hermes.
const (
	GuestURL   Name = "BUZZ_HERMES_GUEST_URL"
	GuestKey   Name = "BUZZ_HERMES_GUEST_API_KEY"
	GuestTurns Name = "BUZZ_HERMES_GUEST_TURNS"
)

// Guests holds the settings of the restricted Hermes that answers people who are not members.
type Guests struct {
	URL   string // "" if there are no guests
	Key   string
	Turns int // a day, for each guest
}

// Guests reads the guests' settings alone. Its error is [Problems].
func (s Source) Guests() (Guests, error) {
	r := s.reader()
	return s.guests(r), r.err()
}

func (s Source) guests(r *reader) Guests {
	g := Guests{Turns: r.number(GuestTurns, 1)}
	address, key := s.service(r, GuestURL, GuestKey)
	if address == "" {
		return g
	}
	g.URL, _ = hermes.NormalizeURL(address) // service has reported a bad one
	g.Key = key
	main, _ := s.Core() // its problems are reported by whoever needs it
	guests, members := placeOf(g.URL), placeOf(main.HermesURL)
	if g.URL == "" || guests.host != members.host {
		return g
	}
	if guests == members {
		r.fail(GuestURL, "is the main Hermes, whose shell and memory guests must not have; give a restricted profile's URL, which `%s init --guests` makes", Program)
	}
	g.Key = cmp.Or(g.Key, main.HermesKey)
	return g
}

// place is where a Hermes's URL leads, however that is spelt.
type place struct{ host, port, path string }

func placeOf(address string) place {
	u, err := url.Parse(strings.ToLower(address))
	if err != nil {
		return place{}
	}
	defaultPort := "80"
	if u.Scheme == "https" {
		defaultPort = "443"
	}
	p := place{strings.TrimSuffix(u.Hostname(), "."), cmp.Or(u.Port(), defaultPort), strings.TrimSuffix(u.Path, "/p/default")}
	if slices.Contains([]string{"127.0.0.1", "::1", "0.0.0.0"}, p.host) {
		p.host = "localhost"
	}
	return p
}

// SameGateway reports whether two URLs of Hermes lead to one host and port.
func SameGateway(a, b string) bool {
	first, second := placeOf(a), placeOf(b)
	return first.host == second.host && first.port == second.port
}
