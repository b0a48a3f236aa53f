package relaytest

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

const (
	maxBody    = 1 << 20
	authWindow = 60 * time.Second
)

// request is an HTTP request, with its body read and parsed as far as that is possible.
type request struct {
	*http.Request
	body    []byte
	event   *nostr.Event
	filters []filter
}

// reply is a response whose body is a blob, or else something to encode as JSON.
type reply struct {
	status int
	body   any
}

func fail(status int, words string) *reply { return &reply{status, map[string]string{"error": words}} }

func (r *Relay) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", r.serve(0, r.about))
	if !r.opts.Plain {
		mux.Handle("POST /events", r.metered(r.serve(maxBody, r.bridged(r.postEvent))))
		mux.Handle("POST /query", r.metered(r.serve(maxBody, r.bridged(r.postQuery))))
		mux.Handle("POST /api/invites/claim", r.serve(maxBody, r.claimInvite))
		mux.Handle("PUT /upload", r.serve(maxFile, r.upload))
		mux.Handle("GET /media/{file}", r.serve(0, r.download))
	}
	return mux
}

func (r *Relay) metered(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.calls.Add(1)
		defer func(start time.Time) { r.busy.Add(int64(time.Since(start))) }(time.Now())
		next.ServeHTTP(w, req)
	})
}

// serve runs a handler between the faults that can come before and after it.
func (r *Relay) serve(limit int64, handle func(request) *reply) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, raw *http.Request) {
		req, err := readRequest(w, raw, limit)
		fault := r.faultFor(raw.Context(), Call{Path: raw.URL.Path, Event: req.event, Filters: standard(req.filters)})
		var answer *reply
		switch {
		case fault.Drop:
			panic(http.ErrAbortHandler)
		case fault.Refuse != "":
			answer = fail(cmp.Or(fault.Status, http.StatusBadRequest), fault.Refuse)
		case fault.Status != 0:
			answer = &reply{fault.Status, blob{"text/plain", []byte(http.StatusText(fault.Status))}}
		case err != nil:
			answer = fail(http.StatusRequestEntityTooLarge, "length limit exceeded")
		case raw.Host != r.host:
			answer = fail(http.StatusNotFound, "relay: no community is configured for this host")
		case raw.Header.Get("Upgrade") != "" && !fault.DropAck:
			r.serveSocket(w, raw)
			return
		default:
			answer = handle(req)
		}
		if fault.DropAck {
			panic(http.ErrAbortHandler)
		}
		r.write(w, answer)
	})
}

func readRequest(w http.ResponseWriter, raw *http.Request, limit int64) (request, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, raw.Body, limit))
	req := request{Request: raw, body: body}
	switch raw.URL.Path {
	case "/events":
		if json.Unmarshal(body, &req.event) != nil {
			req.event = nil
		}
	case "/query":
		if json.Unmarshal(body, &req.filters) != nil {
			req.filters = nil
		}
	}
	return req, err
}

func (r *Relay) write(w http.ResponseWriter, answer *reply) {
	content, ok := answer.body.(blob)
	if !ok {
		content = blob{"application/json", mustJSON(answer.body)}
	}
	r.date(w)
	w.Header().Set("Content-Type", content.mime)
	w.WriteHeader(answer.status)
	_, _ = w.Write(content.data) // a client that left has no use for an error
}

func mustJSON(v any) []byte {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(err)
	}
	return []byte(b.String())
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (r *Relay) about(request) *reply {
	name := "Buzz Relay"
	if r.opts.Plain {
		name = "Groups"
	}
	return &reply{http.StatusOK, map[string]string{"name": name, "self": string(r.key.Public())}}
}

// signedHeader returns the genuine event of the given kind in the Authorization header, or nil.
func signedHeader(req request, kind nostr.Kind) *nostr.Event {
	encoded, ok := strings.CutPrefix(req.Header.Get("Authorization"), "Nostr ")
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil && kind == nostr.KindMediaAuth {
		data, err = base64.RawURLEncoding.DecodeString(encoded)
	}
	var e nostr.Event
	if !ok || err != nil || json.Unmarshal(data, &e) != nil || e.Kind != kind || e.Verify() != nil {
		return nil
	}
	return &e
}

// authenticate applies NIP-98.
func (r *Relay) authenticate(req request) (nostr.PubKey, *reply) {
	e, problem := signedHeader(req, nostr.KindHTTPAuth), ""
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case e == nil:
		problem = "missing or invalid authorization event"
	case !r.within(e.CreatedAt, authWindow):
		problem = "event timestamp outside ±60s window"
	case e.Tags.Value("u") != r.server.URL+req.URL.RequestURI():
		problem = "URL mismatch"
	case !strings.EqualFold(e.Tags.Value("method"), req.Method):
		problem = "method mismatch"
	case e.Tags.Value("payload") != "" && e.Tags.Value("payload") != hashOf(req.body):
		problem = "payload tag does not match the body"
	case r.spent[e.ID]:
		problem = "replay detected"
	default:
		r.spent[e.ID] = true
		return e.PubKey, nil
	}
	return "", fail(http.StatusUnauthorized, "NIP-98: "+problem)
}

// ownerInHeader returns the owner that a valid x-auth-tag names, or "".
func ownerInHeader(req request, key nostr.PubKey) nostr.PubKey {
	a, err := nostr.ParseAttestation(req.Header.Get("X-Auth-Tag"))
	if err != nil || a.Verify(key) != nil {
		return ""
	}
	return a.Owner
}

func (r *Relay) bridged(handle func(request, nostr.PubKey) *reply) func(request) *reply {
	return func(req request) *reply {
		key, refusal := r.authenticate(req)
		if refusal != nil {
			return refusal
		}
		if words := r.spend(callQuota, key); words != "" {
			return fail(http.StatusTooManyRequests, words)
		}
		if !r.enter(key, ownerInHeader(req, key)) {
			return fail(http.StatusForbidden, "relay_membership_required")
		}
		return handle(req, key)
	}
}

func (r *Relay) postEvent(req request, key nostr.PubKey) *reply {
	if req.event == nil || req.event.Tags == nil {
		return fail(http.StatusBadRequest, "invalid event JSON")
	}
	if isEphemeral(req.event.Kind) {
		return fail(http.StatusBadRequest, "invalid: this kind is only accepted via WebSocket")
	}
	switch v := r.ingest(*req.event, key); {
	case v.accepted, strings.HasPrefix(v.message, "duplicate:"):
		return &reply{http.StatusOK, map[string]any{"event_id": req.event.ID, "accepted": v.accepted, "message": v.message}}
	case strings.HasPrefix(v.message, "blocked:"), strings.Contains(v.message, "timed out"), strings.Contains(v.message, "authenticated identity"):
		return fail(http.StatusForbidden, v.message)
	default:
		return fail(http.StatusBadRequest, v.message)
	}
}

func (r *Relay) postQuery(req request, key nostr.PubKey) *reply {
	filters := standard(req.filters)
	switch searches := countSearches(filters); {
	case req.filters == nil:
		return fail(http.StatusBadRequest, "invalid filters")
	case pries(filters, key):
		return fail(http.StatusForbidden, "restricted: p-gated kinds require #p tag matching your pubkey")
	case searches > 0 && searches < len(filters):
		return fail(http.StatusBadRequest, "mixed search and non-search filters not supported")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return &reply{http.StatusOK, r.query(req.filters, key)}
}

func (r *Relay) claimInvite(req request) *reply {
	key, refusal := r.authenticate(req)
	if refusal != nil {
		return refusal
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var claim struct{ Code string }
	switch {
	case json.Unmarshal(req.body, &claim) != nil:
		return fail(http.StatusBadRequest, "invalid claim JSON")
	case !r.invites[claim.Code]:
		return fail(http.StatusForbidden, "invite_invalid")
	case r.opts.JoinPolicy:
		return fail(http.StatusForbidden, "join_policy_required")
	}
	r.person(key).admitted = true
	return &reply{http.StatusOK, map[string]string{"status": "joined", "role": roleMember}}
}

func (r *Relay) date(w http.ResponseWriter) {
	w.Header().Set("Date", r.clock().UTC().Format(http.TimeFormat))
}
