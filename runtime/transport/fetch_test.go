package transport

import (
	"net/netip"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestWhatAFetchMayReach(t *testing.T) {
	type allowed struct{ named, redirected bool }
	for text, want := range map[string]allowed{
		"203.0.113.7": {true, true}, "127.0.0.1": {true, false}, "::ffff:10.0.0.1": {true, false}, "100.64.0.1": {true, false},
		"169.254.1.1": {}, "::ffff:169.254.1.1": {}, "fe80::1": {}, "224.0.0.1": {},
	} {
		addr := netip.MustParseAddr(text)
		check.Equal(t, text, allowed{checkFetch(addr, true) == nil, checkFetch(addr, false) == nil} == want, true)
	}
}
