package relay

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"
)

// identityHeader carries an assertion to a community that requires federated identity (NIP-FI).
const identityHeader = "Nostr-Federated-Identity"

// IdentitySteps says how an agent gets into a community that requires federated identity.
const IdentitySteps = "set BUZZ_HERMES_IDENTITY_URL to the address of its identity adapter, which its admin knows, and run `buzz-hermes-acp init --login` for this agent"

// Assertion is an adapter's short-lived statement that our key may use the relay.
type Assertion struct {
	// Token is a secret.
	Token string
	// RenewAt is when to get the next one. It is well before this one expires.
	RenewAt time.Time
}

// Identity supplies assertions. It is safe for concurrent use.
type Identity interface {
	// Assertion returns one that has not expired.
	Assertion(context.Context) (Assertion, error)
	// Renew returns the successor of one that is due or was rejected. It may return the same one, if that is new.
	Renew(ctx context.Context, old Assertion) (Assertion, error)
}

// Denial is one of the fixed texts with which a relay refuses a federated identity. None is final, since
// a new assertion, a new login or time may end it.
type Denial string

// The denials.
const (
	IdentityMissing     Denial = "authentication required"
	IdentityRejected    Denial = "evidence rejected"
	IdentityDenied      Denial = "authorization denied"
	IdentityUnavailable Denial = "authorization unavailable"
)

// DenialOf returns the denial that err is, or "".
func DenialOf(err error) Denial {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.denial
	}
	return ""
}

// refusal adds an explanation to the relay's words. It returns nil if d is some other text than a denial.
func (d Denial) refusal(words string) *Refusal {
	explanation, known := map[Denial]string{
		IdentityMissing:     "this community requires federated identity; " + IdentitySteps,
		IdentityRejected:    "it does not accept the agent's federated identity; check that BUZZ_HERMES_IDENTITY_URL is this community's adapter, and check the clock",
		IdentityDenied:      "the community does not admit the agent's federated identity; ask its admin",
		IdentityUnavailable: "it cannot check federated identity for now",
	}[d]
	if !known {
		return nil
	}
	return &Refusal{Cause: Transient, Reason: words + ": " + explanation, denial: d}
}

// socketDenial reads a denial in a frame. One for a missing assertion is left out: that comes in place of
// the handshake, and on an open socket the same words ask for NIP-42.
func socketDenial(words string) *Refusal {
	text, restricted := strings.CutPrefix(words, "restricted: ")
	if !restricted || Denial(text) == IdentityMissing {
		return nil
	}
	return Denial(text).refusal(words)
}

// denial returns nil unless the response is one.
func (r response) denial() *Refusal {
	if scheme := r.header.Get("WWW-Authenticate"); scheme != "" && !strings.HasPrefix(scheme, "Nostr") {
		return nil // a proxy wants a password
	}
	words := strings.TrimSpace(string(r.body))
	return Denial(words).refusal(words)
}

// withAssertion calls attempt with the assertion to send, which is empty without an [Identity]. If the
// relay rejects that, as after this machine has slept, it calls attempt again with a new one.
func (ep *endpoint) withAssertion(ctx context.Context, attempt func(Assertion) error) error {
	identity := ep.identity
	if identity == nil {
		return attempt(Assertion{})
	}
	first, err := identity.Assertion(ctx)
	if err != nil {
		return err
	}
	rejection := attempt(first)
	if DenialOf(rejection) != IdentityRejected {
		return rejection
	}
	second, err := identity.Renew(ctx, first)
	if err != nil {
		return err
	}
	if second == first {
		return rejection
	}
	return attempt(second)
}

// addTo returns a copy of header that carries the assertion, or header itself if that is empty.
func (a Assertion) addTo(header http.Header) http.Header {
	if a.Token != "" {
		header = header.Clone()
		header.Set(identityHeader, "Bearer "+a.Token)
	}
	return header
}
