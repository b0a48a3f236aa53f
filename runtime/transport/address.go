package transport

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// ErrCredentials is the error for an address with a part in which a secret could be.
var ErrCredentials = errors.New("the URL must hold no login, query or fragment")

// ParseAddress reads the base address of an HTTP service. Its errors repeat no text that may hold a password.
func ParseAddress(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		if isHostAndPort(text) {
			return nil, fmt.Errorf("expected an http or https URL, got %q", text)
		}
		return nil, errors.New("expected an http or https URL, such as http://HOST:PORT")
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return nil, ErrCredentials
	}
	return u, nil
}

// isHostAndPort reports whether text is no more than those two, after any scheme.
func isHostAndPort(text string) bool {
	if _, rest, found := strings.Cut(text, "://"); found {
		text = rest
	}
	u, err := url.Parse("//" + text)
	return err == nil && u.Host == text && u.Port() != ""
}
