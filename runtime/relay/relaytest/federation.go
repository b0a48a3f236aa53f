package relaytest

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// Claims are what a genuine assertion says.
type Claims struct {
	Key      nostr.PubKey
	Audience string
	Expires  time.Time
}

// Federation makes a relay require federated identity (NIP-FI) of every socket and signed request.
type Federation struct {
	// Verify returns the claims of an assertion, and whether it is genuine.
	Verify func(assertion string) (Claims, bool)
	// Optional makes the relay say that it knows federated identity, and ask for none.
	Optional bool
	// Unavailable makes the relay answer 503, as when it cannot get the issuer's keys.
	Unavailable atomic.Bool
	// Sockets counts the sockets that were opened, Expired those that were closed when their assertion expired,
	// and Denied the requests that were refused.
	Sockets, Expired, Denied atomic.Int64
}

// IdentifiedClient is [Relay.PacedClient] for a key with a federated identity.
func (r *Relay) IdentifiedClient(key *nostr.SecretKey, identity relay.Identity) *relay.Client {
	return r.ClientWith(relay.Options{Key: key, Identity: identity})
}

type claimsKey struct{}

// guard passes on only the requests that have a valid assertion, and those for NIP-11. A nil Federation passes on all.
func (f *Federation) guard(s *server, next http.Handler) http.Handler {
	if f == nil || f.Optional {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/" && req.Header.Get("Upgrade") == "" {
			next.ServeHTTP(w, req)
			return
		}
		claims, status, text := f.check(s.state, req)
		if status == http.StatusOK {
			next.ServeHTTP(w, req.WithContext(context.WithValue(req.Context(), claimsKey{}, claims)))
			return
		}
		f.Denied.Add(1)
		if status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Nostr")
		}
		s.write(w, &reply{status, blob{"text/plain; charset=utf-8", []byte(text + "\n")}})
	})
}

func (f *Federation) check(st *state, req *http.Request) (claims Claims, status int, text string) {
	fields := req.Header.Values("Nostr-Federated-Identity")
	if len(fields) == 0 {
		return claims, http.StatusUnauthorized, "authentication required"
	}
	token, isBearer := strings.CutPrefix(fields[0], "Bearer ")
	claims, genuine := f.Verify(token)
	signed := request{Request: req}
	proof := cmp.Or(signedHeader(signed, nostr.KindHTTPAuth), signedHeader(signed, nostr.KindMediaAuth))
	switch {
	case f.Unavailable.Load():
		return claims, http.StatusServiceUnavailable, "authorization unavailable"
	case len(fields) > 1, !isBearer, !genuine, claims.Audience != "https://"+st.host, !st.clock().Before(claims.Expires):
		return claims, http.StatusForbidden, "evidence rejected"
	case proof != nil && proof.PubKey != claims.Key:
		return claims, http.StatusForbidden, "authorization denied"
	}
	return claims, http.StatusOK, ""
}

// bind ties a socket to the assertion of its handshake, if it had one. The caller calls release when the socket ends.
func (f *Federation) bind(c *conn, handshake *http.Request) (release func() bool) {
	claims, ok := handshake.Context().Value(claimsKey{}).(Claims)
	if !ok {
		return func() bool { return false }
	}
	f.Sockets.Add(1)
	c.asserted = claims.Key
	return time.AfterFunc(claims.Expires.Sub(c.state.clock()), func() {
		f.Expired.Add(1)
		c.cut()
	}).Stop
}

// describe adds to the relay's NIP-11 document.
func (f *Federation) describe(document map[string]any) {
	if f != nil {
		document["limitation"], document["requires_nip_fi"] = map[string]bool{"federated_identity": true}, !f.Optional
	}
}
