// Package transport builds the HTTP client through which every credential leaves the process.
package transport

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
	"time"
)

// ErrPlainText is the cause when a connection is refused for lack of TLS.
var ErrPlainText = errors.New("plain text to a public address would expose credentials: " +
	"use https or wss, or set BUZZ_HERMES_ALLOW_PLAINTEXT=true")

var tailnet = netip.MustParsePrefix("100.64.0.0/10")

// CheckPlainText accepts loopback, private and tailnet addresses.
func CheckPlainText(addr netip.Addr) error {
	addr = addr.Unmap()
	if addr.IsLoopback() || addr.IsUnspecified() || addr.IsPrivate() || tailnet.Contains(addr) {
		return nil
	}
	return fmt.Errorf("%s: %w", addr, ErrPlainText)
}

// NewClient returns a client that follows no redirect and, unless allowPlainText is set, speaks
// plain HTTP only to the addresses of [CheckPlainText]. It has no overall timeout.
func NewClient(allowPlainText bool) *http.Client {
	plain := newTransport(checkDial)
	if allowPlainText {
		plain = newTransport(nil)
	}
	// Only TLS goes through a proxy, which would otherwise see the credentials and hide the address.
	secure := newTransport(nil)
	secure.Proxy = http.ProxyFromEnvironment
	return &http.Client{
		Transport:     byScheme{plain: plain, secure: secure},
		CheckRedirect: NoRedirects,
	}
}

// NoRedirects is the CheckRedirect of a client whose credentials must not follow a redirect.
func NoRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// checkDial runs after name resolution and before connecting, so a name cannot hide its address.
func checkDial(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return CheckPlainText(target.Addr())
}

func newTransport(control func(network, address string, c syscall.RawConn) error) *http.Transport {
	dialer := &net.Dialer{Timeout: 10 * time.Second, Control: control}
	return &http.Transport{
		DialContext:         dialer.DialContext,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost: 16,
		// Shorter than servers' own idle limits, so that a POST is not written to a closing socket.
		IdleConnTimeout:     30 * time.Second,
		TLSHandshakeTimeout: 10 * time.Second,
	}
}

type byScheme struct{ plain, secure *http.Transport }

func (t byScheme) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme == "https" {
		return t.secure.RoundTrip(req)
	}
	return t.plain.RoundTrip(req)
}

func (t byScheme) CloseIdleConnections() {
	t.plain.CloseIdleConnections()
	t.secure.CloseIdleConnections()
}

// Cause returns why a request failed, without the URL and the addresses around that, or "" if it is no failure of the network.
func Cause(err error) string {
	if dial, ok := errors.AsType[*net.OpError](err); ok {
		return dial.Err.Error()
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err.Error()
	}
	return ""
}
