package relaytest

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	maxBody    = 1 << 20
	authWindow = 60 * time.Second
)

// server answers HTTP requests and sockets, and applies the faults.
type server struct {
	state   *state
	ctx     context.Context // ends when the relay is closed
	cancel  context.CancelFunc
	serving sync.WaitGroup // sockets, which net/http does not wait for

	fault       atomic.Pointer[func(Call) Fault]
	calls, busy atomic.Int64 // of the HTTP bridge; busy is in nanoseconds
}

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

func fail(status int, reason string) *reply {
	return &reply{status, map[string]string{"error": reason}}
}

// proxyPage is the error page of a reverse proxy, which has nothing of the relay's JSON.
func proxyPage(status int) *reply {
	page := fmt.Sprintf("<!DOCTYPE html>\n<title>%d %s</title>\n<h1>%[2]s</h1>\n", status, http.StatusText(status))
	return &reply{status, blob{"text/html", []byte(page)}}
}

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.serve(0, s.info))
	if !s.state.opts.Plain {
		mux.Handle("POST /events", s.counted(s.serve(maxBody, s.authorized(s.postEvent))))
		mux.Handle("POST /query", s.counted(s.serve(maxBody, s.authorized(s.postQuery))))
		mux.Handle("POST /api/invites/claim", s.serve(maxBody, s.claimInvite))
		mux.Handle("PUT /upload", s.serve(maxFile, s.upload))
		mux.Handle("GET /media/{file}", s.serve(0, s.download))
	}
	return s.state.opts.Federation.guard(s, mux)
}

// counted adds each request to the figures of [Relay.Calls] and [Relay.Busy].
func (s *server) counted(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		s.calls.Add(1)
		defer func(start time.Time) { s.busy.Add(int64(time.Since(start))) }(time.Now())
		next.ServeHTTP(w, req)
	})
}

// serve runs a handler between the faults that can come before and after it.
func (s *server) serve(limit int64, handle func(request) *reply) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, raw *http.Request) {
		req, err := readRequest(w, raw, limit)
		fault := s.faultFor(raw.Context(), Call{Path: raw.URL.Path, Event: req.event, Filters: withoutCursors(req.filters)})
		var answer *reply
		switch {
		case fault.Drop:
			panic(http.ErrAbortHandler)
		case fault.ProxyStatus != 0:
			answer = proxyPage(fault.ProxyStatus)
		case fault.Refuse != "":
			answer = fail(cmp.Or(fault.Status, http.StatusBadRequest), fault.Refuse)
		case fault.Status != 0:
			answer = &reply{fault.Status, blob{"text/plain", []byte(http.StatusText(fault.Status))}}
		case err != nil:
			answer = fail(http.StatusRequestEntityTooLarge, "length limit exceeded")
		case raw.Host != s.state.host:
			answer = fail(http.StatusNotFound, "relay: no community is configured for this host")
		case raw.Header.Get("Upgrade") != "" && !fault.DropAck:
			s.serveSocket(w, raw)
			return
		default:
			answer = handle(req)
		}
		if fault.DropAck {
			panic(http.ErrAbortHandler)
		}
		if fault.CutBody {
			w = cuttingWriter{w}
		}
		s.write(w, answer)
	})
}

// cuttingWriter sends all but the last byte of its first write, and then cuts the connection.
type cuttingWriter struct{ http.ResponseWriter }

func (w cuttingWriter) Write(p []byte) (int, error) {
	_, _ = w.ResponseWriter.Write(p[:max(len(p)-1, 0)])
	_ = http.NewResponseController(w.ResponseWriter).Flush()
	panic(http.ErrAbortHandler)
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

func (s *server) write(w http.ResponseWriter, answer *reply) {
	content, ok := answer.body.(blob)
	if !ok {
		content = blob{"application/json", mustJSON(answer.body)}
	}
	s.setDate(w)
	w.Header().Set("Content-Type", content.mime)
	w.WriteHeader(answer.status)
	_, _ = w.Write(content.data) // a client that left has no use for an error
}

func mustJSON(v any) []byte {
	data, err := textutil.JSON(v)
	if err != nil {
		panic(err)
	}
	return data
}

func (s *server) info(request) *reply {
	name := "Buzz Relay"
	if s.state.opts.Plain {
		name = "Groups"
	}
	document := map[string]any{"name": name, "self": string(s.state.key.Public())}
	if s.state.opts.WorkflowMentions {
		document["workflow_agent_mentions"] = "any"
	}
	s.state.opts.Federation.describe(document)
	return &reply{http.StatusOK, document}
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
func (s *server) authenticate(req request) (nostr.PubKey, *reply) {
	e, problem := signedHeader(req, nostr.KindHTTPAuth), ""
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	switch {
	case e == nil:
		problem = "missing or invalid authorization event"
	case !s.state.within(e.CreatedAt, authWindow):
		problem = "event timestamp outside ±60s window"
	case e.Tags.Value("u") != s.state.httpURL()+req.URL.RequestURI():
		problem = "URL mismatch"
	case !strings.EqualFold(e.Tags.Value("method"), req.Method):
		problem = "method mismatch"
	case e.Tags.Value("payload") != "" && e.Tags.Value("payload") != textutil.Digest(req.body):
		problem = "payload tag does not match the body"
	case s.state.usedAuth[e.ID]:
		problem = "replay detected"
	default:
		s.state.usedAuth[e.ID] = true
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

// authorized lets a request through to handle if it is signed, within its quota, and from a key that may use the relay.
func (s *server) authorized(handle func(request, nostr.PubKey) *reply) func(request) *reply {
	return func(req request) *reply {
		key, refusal := s.authenticate(req)
		if refusal != nil {
			return refusal
		}
		if reason := s.state.useQuota(callQuota, key); reason != "" {
			return fail(http.StatusTooManyRequests, reason)
		}
		if !s.state.authorizeKey(key, ownerInHeader(req, key)) {
			return fail(http.StatusForbidden, "relay_membership_required")
		}
		return handle(req, key)
	}
}

func (s *server) postEvent(req request, key nostr.PubKey) *reply {
	if req.event == nil || !hasWellFormedTags(req.event) {
		return fail(http.StatusBadRequest, "invalid event JSON")
	}
	if isEphemeral(req.event.Kind) && !s.state.later().takesOverHTTP(req.event.Kind) {
		return fail(http.StatusBadRequest, "invalid: this kind is only accepted via WebSocket")
	}
	if reason := s.state.later().useEventQuotas(req.event, key); reason != "" {
		return fail(http.StatusTooManyRequests, reason)
	}
	switch res := s.state.ingest(*req.event, key); {
	case res.accepted, strings.HasPrefix(res.message, "duplicate:"):
		return &reply{http.StatusOK, map[string]any{"event_id": req.event.ID, "accepted": res.accepted, "message": res.message}}
	case res.message == internalError:
		return fail(http.StatusInternalServerError, "internal server error")
	case strings.HasPrefix(res.message, "blocked:"), strings.Contains(res.message, "timed out"), strings.Contains(res.message, "authenticated identity"):
		return fail(http.StatusForbidden, res.message)
	default:
		return fail(http.StatusBadRequest, res.message)
	}
}

func (s *server) postQuery(req request, key nostr.PubKey) *reply {
	filters := withoutCursors(req.filters)
	switch searches := countSearches(filters); {
	case req.filters == nil:
		return fail(http.StatusBadRequest, "invalid filters")
	case namesTooManyChannels(filters):
		return fail(http.StatusBadRequest, tooManyChannels)
	case readsOthersPrivate(filters, key):
		return fail(http.StatusForbidden, "restricted: p-gated kinds require #p tag matching your pubkey")
	case searches > 0 && searches < len(filters):
		return fail(http.StatusBadRequest, "mixed search and non-search filters not supported")
	}
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	return &reply{http.StatusOK, s.state.query(req.filters, key)}
}

func (s *server) claimInvite(req request) *reply {
	key, refusal := s.authenticate(req)
	if refusal != nil {
		return refusal
	}
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	var claim struct{ Code string }
	switch {
	case json.Unmarshal(req.body, &claim) != nil:
		return fail(http.StatusBadRequest, "invalid claim JSON")
	case !s.state.invites[claim.Code]:
		return fail(http.StatusForbidden, "invite_invalid")
	case s.state.opts.JoinPolicy:
		return fail(http.StatusForbidden, "join_policy_required")
	}
	s.state.account(key).admitted = true
	return &reply{http.StatusOK, map[string]string{"status": "joined", "role": roleMember}}
}

func (s *server) setDate(w http.ResponseWriter) {
	w.Header().Set("Date", s.state.clock().UTC().Format(http.TimeFormat))
}
