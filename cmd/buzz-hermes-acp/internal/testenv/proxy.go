package testenv

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"

	"buzz-hermes-acp/runtime/check"
)

// Proxy returns a reverse proxy that reads each request whole before it passes it on. Otherwise a quick
// reply closes the body while that is still being forwarded, which now and then cuts the reply off.
func Proxy(rewrite func(*httputil.ProxyRequest)) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		rewrite(r)
		if r.Out.Body == nil {
			return
		}
		body, err := io.ReadAll(r.Out.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		r.Out.Body = io.NopCloser(bytes.NewReader(body))
	}}
}

// ProxyTo is [Proxy] for one address.
func ProxyTo(address string) *httputil.ReverseProxy {
	target := check.Must(url.Parse(address))
	return Proxy(func(r *httputil.ProxyRequest) { r.SetURL(target) })
}
