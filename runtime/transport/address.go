package transport

import (
	"errors"
	"net/url"
	"strings"
)

// ErrCredentials is the error for an address with a part in which a secret could be.
var ErrCredentials = errors.New("the URL must hold no login, query or fragment")

// ParseAddress reads the base address of an HTTP service. Its errors never repeat the text, which may hold a password.
func ParseAddress(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("expected an http or https URL, such as http://HOST:PORT")
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return nil, ErrCredentials
	}
	return u, nil
}
