package relay

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
)

// NormalizeURL gives every spelling of a relay's address the same ws:// or wss:// form.
// Its errors never repeat the input, which may hold a password.
func NormalizeURL(raw string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Hostname() == "" {
		return "", errors.New("expected an address such as wss://relay.example")
	}
	if u.User != nil {
		return "", errors.New("the address must not hold a user name or password")
	}
	if u.RawQuery != "" || u.Fragment != "" {
		return "", errors.New("the address must not have a query or a fragment")
	}
	var scheme string
	var defaultPort uint64
	switch u.Scheme {
	case "ws", "http":
		scheme, defaultPort = "ws", 80
	case "wss", "https":
		scheme, defaultPort = "wss", 443
	default:
		return "", errors.New("the address must start with wss://, ws://, https:// or http://")
	}
	host := strings.ToLower(strings.TrimSuffix(u.Host, ":"+u.Port()))
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return "", errors.New("the port must be between 1 and 65535")
		}
		if port != defaultPort {
			host += ":" + strconv.FormatUint(port, 10)
		}
	}
	origin := url.URL{Scheme: scheme, Host: host}
	return origin.String() + strings.TrimRight(u.EscapedPath(), "/"), nil
}
