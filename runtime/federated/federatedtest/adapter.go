// Package federatedtest is an identity adapter in memory, as strict as NIP-FA, with controls for tests.
package federatedtest

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/textutil"
)

// Config sets how an adapter behaves. [Adapter.Change] edits it later.
type Config struct {
	// Owner is the person who signs in. With "" the sign-in fails.
	Owner nostr.PubKey
	// Relay is the one relay that it serves, as wss://host.
	Relay string
	// AssertionLife is 300 s if zero, and GrantLife eight days.
	AssertionLife, GrantLife time.Duration
	// Ahead is how far its clock is ahead of the real one.
	Ahead time.Duration
	// Fault, if set, answers every request in its place.
	Fault http.HandlerFunc
}

// Adapter is an [http.Handler] that serves its routes under any path prefix. It is safe for concurrent use.
type Adapter struct {
	mu         sync.Mutex
	config     Config
	requests   int
	secrets    []string
	challenges map[string]string    // by login code
	sessions   map[string]time.Time // when each expires, by its token
	grants     map[nostr.PubKey]grant
	assertions map[string]relaytest.Claims
	usedProofs map[nostr.ID]bool
}

type grant struct {
	token   string
	expires time.Time
}

// New returns an adapter.
func New(config Config) *Adapter {
	return &Adapter{
		config: config, challenges: map[string]string{}, sessions: map[string]time.Time{}, grants: map[nostr.PubKey]grant{},
		assertions: map[string]relaytest.Claims{}, usedProofs: map[nostr.ID]bool{},
	}
}

// Change edits the configuration.
func (a *Adapter) Change(edit func(*Config)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	edit(&a.config)
}

// EndGrants ends every grant.
func (a *Adapter) EndGrants() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.grants)
}

// Requests counts the requests so far, whatever became of them.
func (a *Adapter) Requests() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.requests
}

// Secrets returns every session token, grant and assertion that it has issued, in order.
func (a *Adapter) Secrets() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.secrets)
}

// Verify stands in for the check of an assertion's signature. It is for [relaytest.Federation].
func (a *Adapter) Verify(assertion string) (relaytest.Claims, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	claims, issued := a.assertions[assertion]
	return claims, issued
}

// RoundTrip serves a request without a socket, so that a client can run under testing/synctest.
func (a *Adapter) RoundTrip(req *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	a.ServeHTTP(recorder, req)
	return recorder.Result(), nil
}

// denial is an answer other than success.
type denial struct {
	status int
	Error  string `json:"error"`
}

var invalidRequest = denial{http.StatusBadRequest, "invalid_request"}

type request struct {
	*http.Request
	body []byte
}

func (a *Adapter) ServeHTTP(w http.ResponseWriter, raw *http.Request) {
	body, _ := io.ReadAll(cmp.Or[io.Reader](raw.Body, http.NoBody)) // a body that breaks off is refused below
	a.mu.Lock()
	a.requests++
	fault := a.config.Fault
	a.mu.Unlock()
	if fault != nil {
		fault(w, raw)
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	w.Header().Set("Date", a.now().UTC().Format(http.TimeFormat))
	req := request{raw, body}
	var answer any = denial{http.StatusNotFound, "not_found"}
	switch _, route, _ := strings.Cut(raw.URL.Path, "/v1/"); raw.Method + " " + route {
	case "GET login/start":
		answer = a.startLogin(raw.URL.Query())
	case "POST login/exchange":
		answer = a.exchange(req)
	case "GET session":
		answer = a.session(req)
	case "POST nip-fi/agent-grant":
		answer = a.issueGrant(req)
	case "POST nip-fi/agent-assertion":
		answer = a.issueAssertion(req)
	}
	switch answer := answer.(type) {
	case *url.URL:
		http.Redirect(w, raw, answer.String(), http.StatusFound)
		return
	case denial:
		w.WriteHeader(answer.status)
	}
	_ = json.NewEncoder(w).Encode(answer) // a client that left has no use for an error
}

func (a *Adapter) now() time.Time { return time.Now().Add(a.config.Ahead) }

func (a *Adapter) newSecret() string {
	a.secrets = append(a.secrets, rand.Text()+rand.Text())
	return a.secrets[len(a.secrets)-1]
}

// startLogin signs the owner in at once.
func (a *Adapter) startLogin(query url.Values) any {
	back, err := url.Parse(query.Get("return_to"))
	if err != nil || back.Scheme != "http" || back.Hostname() != "127.0.0.1" && back.Hostname() != "::1" || query.Get("handoff_challenge_method") != "S256" {
		return invalidRequest
	}
	back.RawQuery = "error=access_denied&error_description=No+such+account"
	if a.config.Owner != "" {
		code := rand.Text()
		a.challenges[code], back.RawQuery = query.Get("handoff_challenge"), "code="+code
	}
	return back
}

// fields returns a JSON body's members, or nil unless it has exactly the named ones.
func (r request) fields(names ...string) map[string]string {
	var fields map[string]string
	if r.Header.Get("Content-Type") != "application/json" || len(r.body) > 4096 || json.Unmarshal(r.body, &fields) != nil ||
		!slices.Equal(slices.Sorted(maps.Keys(fields)), slices.Sorted(slices.Values(names))) {
		return nil
	}
	return fields
}

// bearer returns the request's bearer token, or "".
func (r request) bearer() string {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return token
	}
	return ""
}

func (a *Adapter) exchange(req request) any {
	fields := req.fields("code", "handoff_secret")
	challenge, sum := a.challenges[fields["code"]], sha256.Sum256([]byte(fields["handoff_secret"]))
	delete(a.challenges, fields["code"])
	if challenge != base64.RawURLEncoding.EncodeToString(sum[:]) {
		return invalidRequest
	}
	token := a.newSecret()
	a.sessions[token] = a.now().Add(time.Hour).Truncate(time.Second)
	return map[string]any{"session_token": token, "expires_at": a.sessions[token].UTC()}
}

func (a *Adapter) session(req request) any {
	end := a.sessions[req.bearer()]
	if !end.After(a.now()) {
		return denial{http.StatusUnauthorized, "session_required"}
	}
	return map[string]any{"expires_at": end.In(time.FixedZone("", 3600))} // the instant that the exchange gave, in another time zone
}

// signer returns the key that signed a request's proof, or "". Each proof is good once.
func (a *Adapter) signer(req request) nostr.PubKey {
	encoded, ok := strings.CutPrefix(req.Header.Get("Nostr-Authorization"), "Nostr ")
	data, err := base64.StdEncoding.DecodeString(encoded)
	var e nostr.Event
	if !ok || err != nil || json.Unmarshal(data, &e) != nil || e.Kind != nostr.KindHTTPAuth || e.Verify() != nil || a.usedProofs[e.ID] {
		return ""
	}
	a.usedProofs[e.ID] = true
	for name, want := range map[string]string{"u": "http://" + req.Host + req.URL.Path, "method": req.Method, "payload": textutil.Digest(req.body)} {
		if len(e.Tags.Named(name)) != 1 || e.Tags.Value(name) != want {
			return ""
		}
	}
	if age := a.now().Sub(e.CreatedAt.Time()); age > time.Minute || age < -5*time.Second {
		return ""
	}
	return e.PubKey
}

func (a *Adapter) issueGrant(req request) any {
	form, err := url.ParseQuery(string(req.body))
	agent := a.signer(req)
	want := url.Values{
		"grant_type":           {"urn:ietf:params:oauth:grant-type:token-exchange"},
		"subject_token_type":   {"urn:nostr:params:oauth:token-type:nip-fa-session"},
		"requested_token_type": {"urn:nostr:params:oauth:token-type:nip-fi-agent-grant"},
		"subject_token":        {form.Get("subject_token")}, "owner_attestation": {form.Get("owner_attestation")}, "agent_pubkey": {string(agent)},
	}
	if err != nil || agent == "" || len(req.body) > 8192 || form.Encode() != want.Encode() || req.Header.Get("Authorization") != "" ||
		req.Header.Get("Content-Type") != "application/x-www-form-urlencoded" || !a.sessions[form.Get("subject_token")].After(a.now()) {
		return invalidRequest
	}
	auth, err := nostr.ParseAttestation(form.Get("owner_attestation"))
	if err != nil || auth.Verify(agent) != nil || auth.Owner != a.config.Owner || auth.Conditions != "" {
		return denial{http.StatusBadRequest, "invalid_grant"}
	}
	life := cmp.Or(a.config.GrantLife, 8*24*time.Hour)
	a.grants[agent] = grant{a.newSecret(), a.now().Add(life)}
	return map[string]any{"access_token": a.grants[agent].token, "token_type": "N_A", "expires_in": life / time.Second, "nostr_owner_pubkey": auth.Owner}
}

func (a *Adapter) issueAssertion(req request) any {
	fields := req.fields("relay_url", "nostr_pubkey")
	agent := nostr.PubKey(fields["nostr_pubkey"])
	held := a.grants[agent]
	switch {
	case fields == nil:
		return invalidRequest
	case held.token != req.bearer() || !held.expires.After(a.now()):
		return denial{http.StatusUnauthorized, "invalid_grant"}
	case a.signer(req) != agent:
		return denial{http.StatusForbidden, "invalid_proof"}
	case fields["relay_url"] != a.config.Relay:
		return denial{http.StatusForbidden, "authorization_denied"}
	}
	token, expires := a.newSecret(), min(a.now().Add(cmp.Or(a.config.AssertionLife, 300*time.Second)).Unix(), held.expires.Unix())
	a.assertions[token] = relaytest.Claims{Key: agent, Audience: "https" + strings.TrimPrefix(a.config.Relay, "wss"), Expires: time.Unix(expires, 0)}
	return map[string]any{"assertion": token, "nostr_pubkey": agent, "expires_at": expires}
}
