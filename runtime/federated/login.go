package federated

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// enrolTimeout is how long a login waits for an adapter that is unavailable.
	enrolTimeout = 15 * time.Second
	// maxDescription bounds the adapter's reason for a failed sign-in.
	maxDescription = 200
)

// Grant lets one agent get assertions from one adapter. Its JSON is the format of the grant's file.
type Grant struct {
	// Token is a secret.
	Token   string       `json:"grant"`
	Adapter string       `json:"adapter"`
	Agent   nostr.PubKey `json:"agent"`
	// Issued and Expires are by our clock. Expires is zero if the adapter did not say.
	Issued  time.Time `json:"issued_at"`
	Expires time.Time `json:"expires_at,omitzero"`
}

// Login is one attempt of the owner to sign in.
type Login struct {
	adapter *Adapter
	// returnTo has a random path, so that no other page can hand us its own code.
	returnTo url.URL
	secret   string // without it the code is of no use
}

// NewLogin begins a login at whose end the browser goes to a loopback address, given as host:port.
func (a *Adapter) NewLogin(loopback string) *Login {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // it never fails
	returnTo := url.URL{Scheme: "http", Host: loopback, Path: "/callback/" + rand.Text()}
	return &Login{a, returnTo, base64.RawURLEncoding.EncodeToString(secret)}
}

// URL returns the page at which the owner signs in.
func (l *Login) URL() string {
	challenge := sha256.Sum256([]byte(l.secret))
	return l.adapter.URL + "/v1/login/start?" + url.Values{
		"return_to": {l.returnTo.String()}, "handoff_challenge": {base64.RawURLEncoding.EncodeToString(challenge[:])}, "handoff_challenge_method": {"S256"},
	}.Encode()
}

// ErrOtherAddress means that an address is not the one at which a login ends.
var ErrOtherAddress = errors.New("that is not the address at which this login ends")

// Code reads the address that the browser ended on, whole or as a request's path and query. An
// error other than [ErrOtherAddress] means that the sign-in has failed.
func (l *Login) Code(address string) (string, error) {
	_, rest, found := strings.Cut(strings.Trim(address, " \t\r\n\"'<>"), l.returnTo.Path)
	tail, err := url.Parse(rest)
	if found && err == nil {
		switch query := tail.Query(); {
		case query.Get("error") != "":
			reason := textutil.OneLine(query.Get("error")+" "+query.Get("error_description"), maxDescription)
			return "", fmt.Errorf("the sign-in failed: %s", reason)
		case query.Get("code") != "":
			return query.Get("code"), nil
		}
	}
	return "", fmt.Errorf("%w, which begins with %s?code=", ErrOtherAddress, &l.returnTo)
}

// Enrol trades the code for a grant, which replaces the agent's earlier one. The owner's session is not kept.
func (l *Login) Enrol(ctx context.Context, code string, auth nostr.Attestation) (Grant, error) {
	session, err := l.openSession(ctx, code)
	if err != nil {
		return Grant{}, err
	}
	agent := l.adapter.Key.Public()
	form := url.Values{
		"grant_type":           {"urn:ietf:params:oauth:grant-type:token-exchange"},
		"subject_token":        {session},
		"subject_token_type":   {"urn:nostr:params:oauth:token-type:nip-fa-session"},
		"requested_token_type": {"urn:nostr:params:oauth:token-type:nip-fi-agent-grant"},
		"agent_pubkey":         {string(agent)},
		"owner_attestation":    {auth.String()},
	}
	var answer struct {
		Token   string `json:"access_token"`
		Seconds uint32 `json:"expires_in"`
	}
	err = l.call(ctx, request{path: "/v1/nip-fi/agent-grant", contentType: "application/x-www-form-urlencoded", body: []byte(form.Encode()), signed: true}, &answer)
	switch {
	case codeOf(err) == "invalid_grant":
		return Grant{}, fmt.Errorf("%w: sign in as the owner whom BUZZ_AUTH_TAG names, %s. The tag must have no conditions, and the agent must not be revoked", err, auth.Owner.Npub())
	case err != nil:
		return Grant{}, err
	case !isToken(answer.Token):
		return Grant{}, errUnexpected
	}
	grant := Grant{Token: answer.Token, Adapter: l.adapter.URL, Agent: agent, Issued: time.Now().UTC()}
	if answer.Seconds > 0 {
		grant.Expires = grant.Issued.Add(time.Duration(answer.Seconds) * time.Second)
	}
	return grant, nil
}

// openSession returns the token of the owner's session, once the adapter has confirmed it.
func (l *Login) openSession(ctx context.Context, code string) (string, error) {
	var opened, confirmed struct {
		Token   string    `json:"session_token"`
		Expires time.Time `json:"expires_at"`
	}
	if err := l.call(ctx, jsonRequest("/v1/login/exchange", map[string]string{"code": code, "handoff_secret": l.secret}), &opened); err != nil {
		return "", fmt.Errorf("the sign-in was not completed: %w", err)
	}
	if !isToken(opened.Token) {
		return "", errUnexpected
	}
	err := l.call(ctx, request{path: "/v1/session", bearer: opened.Token}, &confirmed)
	refused, _ := errors.AsType[*refusal](err)
	switch {
	case refused != nil && refused.status == http.StatusNotFound: // asking for the grant checks the session too
	case err != nil:
		return "", fmt.Errorf("the sign-in was not confirmed: %w", err)
	case !confirmed.Expires.Equal(opened.Expires):
		return "", errors.New("the identity adapter confirmed another session than the one that it opened")
	}
	return opened.Token, nil
}

// call waits out a short outage, which would otherwise cost the owner another sign-in.
func (l *Login) call(ctx context.Context, r request, result any) error {
	policy := retry.Policy{First: firstPause, Longest: enrolTimeout / 3, Timeout: retry.Only(ErrUnavailable, enrolTimeout)}
	return retry.Run(ctx, policy, func() error { return l.adapter.call(ctx, r, result) })
}
