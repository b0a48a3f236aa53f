package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
)

const maxRedirects = 5

// Fetch gets at most limit bytes from a URL that the operator has set, using none of our credentials and
// no proxy. The URL may name a private server, but a redirect to another server must lead to a public one.
// Its errors name only the URL's host, since the rest may hold a secret.
func Fetch(ctx context.Context, link *url.URL, limit int64) ([]byte, error) {
	client := &http.Client{
		Transport: fetchTransport{link.Host},
		CheckRedirect: func(req *http.Request, via []*http.Request) error {
			req.Header.Del("Referer") // the first URL may hold a token
			if len(via) > maxRedirects {
				return errors.New("too many redirects")
			}
			return nil
		},
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, link.String(), nil)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("cannot fetch from %s: %w", link.Host, errors.Unwrap(err)) // the outer error repeats the URL
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered with the status %d", link.Host, resp.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("the file at %s is larger than %d bytes", link.Host, limit)
	}
	return data, err
}

// fetchTransport applies [checkFetch] to the address of each request, after name resolution.
type fetchTransport struct{ namedHost string }

func (t fetchTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	once := newTransport(func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return checkFetch(target.Addr(), req.URL.Host == t.namedHost)
	})
	once.DisableKeepAlives = true
	return once.RoundTrip(req)
}

// checkFetch accepts public addresses and, for the server that the operator named, private ones. It never
// accepts link-local addresses, at which cloud machines serve their credentials.
func checkFetch(addr netip.Addr, named bool) error {
	private := CheckPlainText(addr) == nil
	switch {
	case private && !named:
		return fmt.Errorf("a redirect to the private address %s is not followed", addr)
	case !private && !addr.Unmap().IsGlobalUnicast():
		return fmt.Errorf("nothing is fetched from the address %s", addr)
	}
	return nil
}
