package transport

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
)

// The guard is called as a function: nothing is dialled.
func TestPlainTextOnlyToNearbyAddresses(t *testing.T) {
	for address, allowed := range map[string]bool{
		"127.0.0.1:80": true, "[::1]:80": true, "0.0.0.0:80": true, "10.1.2.3:80": true, "172.31.0.1:80": true,
		"192.168.0.9:80": true, "100.64.0.1:80": true, "[fd7a:115c:a1e0::1]:80": true, "[::ffff:10.0.0.1]:80": true,
		"203.0.113.7:80": false, "172.32.0.1:80": false, "100.128.0.1:80": false, "[2001:db8::1]:80": false,
		"[::ffff:203.0.113.7]:80": false, "[fe80::1]:80": false,
	} {
		if err := checkDial("tcp", address, nil); errors.Is(err, ErrPlainText) == allowed {
			t.Errorf("%s: got %v, want allowed=%v", address, err, allowed)
		}
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	target := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer target.Close()
	first := httptest.NewServer(http.RedirectHandler(target.URL, http.StatusTemporaryRedirect))
	defer first.Close()
	resp, err := NewClient(false).Get(first.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusTemporaryRedirect {
		t.Errorf("status %d", resp.StatusCode)
	}
}
