package relay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/runtime/transport"
)

const (
	// callTimeout ends a request that the relay never answers. Waiting for the budget is not counted.
	callTimeout = 15 * time.Second
	// maxErrorBody keeps a proxy's error page out of memory.
	maxErrorBody = 4 << 10
	// maxDocument bounds acknowledgements and descriptions, which are a few kilobytes at most.
	maxDocument = 256 << 10
)

// ErrTooLarge means that a file or a response is over its limit.
var ErrTooLarge = errors.New("larger than the limit")

// endpoint makes HTTP requests to one relay, as one key. It never changes.
type endpoint struct {
	url      string // as [Options.URL]
	base     string // the same in its http or https form
	key      *nostr.SecretKey
	auth     *nostr.Attestation // may be nil
	identity Identity           // may be nil
	http     *http.Client
}

func newEndpoint(opts Options) *endpoint {
	return &endpoint{
		url: opts.URL, base: "http" + strings.TrimPrefix(opts.URL, "ws"),
		key: opts.Key, auth: opts.Auth, identity: opts.Identity, http: opts.HTTP,
	}
}

// isOwn reports whether address, in any spelling, is this relay's.
func (ep *endpoint) isOwn(address string) bool {
	normal, err := NormalizeURL(address)
	return err == nil && normal == ep.url
}

// response is what the relay, or something in front of it, answered.
type response struct {
	status int
	header http.Header
	body   []byte
}

// request is an HTTP request to a path of the relay.
type request struct {
	method, path string
	header       http.Header
	body         requestBody // may be nil
	limit        int64       // on the body of a successful response
	timeout      time.Duration
}

// requestBody is a [bytes.Reader] or an [io.SectionReader].
type requestBody interface {
	io.Reader
	io.ReaderAt
	Size() int64
}

// do returns an error when there is no complete response, and when the relay does not accept the request's assertion.
func (ep *endpoint) do(ctx context.Context, r request) (response, error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	resp, err := ep.send(ctx, r)
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return failure(resp), nil
	}
	var body []byte
	if resp.ContentLength <= r.limit {
		if body, err = io.ReadAll(io.LimitReader(resp.Body, r.limit+1)); err != nil {
			return response{}, fmt.Errorf("%w: %w", errBrokeOff, err)
		}
	}
	if max(resp.ContentLength, int64(len(body))) > r.limit {
		return response{}, fmt.Errorf("the relay's answer is %w of %d bytes", ErrTooLarge, r.limit)
	}
	return response{resp.StatusCode, resp.Header, body}, nil
}

// send returns once a response has begun. It applies neither the request's limit nor its timeout.
func (ep *endpoint) send(ctx context.Context, r request) (resp *http.Response, err error) {
	if ep.identity == nil || r.header.Get("Authorization") == "" {
		return ep.sendOnce(ctx, r)
	}
	err = ep.withAssertion(ctx, func(a Assertion) (err error) {
		attempt := r
		attempt.header = a.addTo(r.header)
		if r.body != nil {
			attempt.body = io.NewSectionReader(r.body, 0, r.body.Size())
		}
		resp, err = ep.sendOnce(ctx, attempt) //nolint:bodyclose // the caller of send does
		if err != nil || resp.StatusCode != http.StatusForbidden {
			return err
		}
		forbidden := failure(resp)
		resp.Body.Close()
		if denied := forbidden.denial(); denied != nil {
			return denied
		}
		resp.Body = io.NopCloser(bytes.NewReader(forbidden.body))
		return nil
	})
	return resp, err
}

func (ep *endpoint) sendOnce(ctx context.Context, r request) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, ep.base+r.path, r.body)
	if err != nil {
		return nil, err
	}
	if file, ok := r.body.(*io.SectionReader); ok {
		req.ContentLength = file.Size()
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(file, 0, file.Size())), nil }
	}
	req.Header = r.header
	resp, err := ep.http.Do(req)
	if err != nil {
		return nil, &noAnswerError{ep.url, err}
	}
	return resp, nil
}

// failure reads an unsuccessful response, whose status is an answer even if its body breaks off.
func failure(resp *http.Response) response {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
	return response{resp.StatusCode, resp.Header, body}
}

// post sends JSON under a NIP-98 signature.
func (ep *endpoint) post(ctx context.Context, path string, payload any, limit int64) (response, error) {
	body, err := textutil.JSON(payload)
	if err != nil {
		return response{}, err
	}
	header := ep.authorize(PostProof(ep.base+path, body))
	header.Set("Content-Type", "application/json")
	return ep.do(ctx, request{http.MethodPost, path, header, bytes.NewReader(body), limit, callTimeout})
}

// PostProof returns the unsigned NIP-98 event for a POST. A server takes each signature once, hence the nonce.
func PostProof(url string, body []byte) nostr.Event {
	return nostr.Event{Kind: nostr.KindHTTPAuth, Tags: nostr.Tags{
		{"u", url}, {"method", http.MethodPost}, {"payload", textutil.Digest(body)}, {"nonce", rand.Text()},
	}}
}

// SignProof signs proof, and returns it as the value of a header.
func SignProof(key *nostr.SecretKey, proof nostr.Event) string {
	signed, _ := json.Marshal(key.Sign(proof)) // strings and integers always encode
	return "Nostr " + base64.StdEncoding.EncodeToString(signed)
}

// authorize signs proof and returns the headers that carry it and the owner's attestation.
func (ep *endpoint) authorize(proof nostr.Event) http.Header {
	header := http.Header{"Authorization": {SignProof(ep.key, proof)}}
	if ep.auth != nil {
		header.Set("X-Auth-Tag", ep.auth.String())
	}
	return header
}

// decode fills v from a successful response, and otherwise returns the refusal.
func (r response) decode(v any) error {
	if r.status/100 != 2 {
		return r.refusal()
	}
	if err := json.Unmarshal(r.body, v); err != nil {
		return fmt.Errorf("%w: %w", errUnexpected, err)
	}
	return nil
}

var errUnexpected = errors.New("the answer is not one that a relay gives")

// relayError returns the relay's own explanation of a failure, or "" for a proxy's page.
func (r response) relayError() string {
	var body struct{ Error string }
	if json.Unmarshal(r.body, &body) == nil {
		return body.Error
	}
	return ""
}

func (r response) refusal() *Refusal {
	if r.status/100 == 3 {
		return &Refusal{Cause: Transient, Reason: displayable(fmt.Sprintf(
			"HTTP %d: redirects are not followed, so use the relay's final address; this one leads to %s",
			r.status, r.header.Get("Location")))}
	}
	if denied := r.denial(); denied != nil {
		return denied
	}
	words := r.relayError()
	refusal := newRefusal(r.status, cmp.Or(words, fmt.Sprintf("HTTP %d %s", r.status, http.StatusText(r.status))))
	if RefusedFor(refusal, Permanent, NoParent, NotMember) && !r.isRelaysRefusal() {
		refusal.Cause, refusal.ByProxy = Transient, true
	}
	if delay, ok := retry.AfterHeader(r.header); ok && refusal.RetryAfter == 0 {
		refusal.RetryAfter = boundedWait(int64(delay / time.Second))
	}
	return refusal.withClockHint(r.header)
}

// isRelaysRefusal tells the relay's no from that of a firewall or gateway in front of it, which
// answers with a page or with JSON of another shape. Many of those also say 403 with only an
// "error", so there the words must be the relay's too.
func (r response) isRelaysRefusal() bool {
	var members map[string]json.RawMessage
	words := r.relayError()
	if words == "" || strings.EqualFold(words, http.StatusText(r.status)) || json.Unmarshal(r.body, &members) != nil {
		return false
	}
	delete(members, "message")
	prefix, _, _ := strings.Cut(words, ":")
	forbidding := []string{"restricted", "blocked", "invalid", "forbidden", "relay_membership_required", "relay membership required"}
	return len(members) == 1 && (r.status != http.StatusForbidden || slices.Contains(forbidding, prefix))
}

var errBrokeOff = errors.New("the relay's answer broke off")

// ErrNoAnswer means that a request got no reply, and so may or may not have arrived.
var ErrNoAnswer = errors.New("no answer from the relay")

// noAnswerError gives the relay's address once, and the cause without the layers that it has passed through.
type noAnswerError struct {
	url string
	err error
}

func (e *noAnswerError) Error() string {
	return fmt.Sprintf("%v at %s: %s", ErrNoAnswer, e.url, cmp.Or(transport.Cause(e.err), e.err.Error()))
}

func (e *noAnswerError) Unwrap() []error { return []error{ErrNoAnswer, e.err} }
