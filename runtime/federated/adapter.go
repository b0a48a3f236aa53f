// Package federated is the client of a community's identity adapter (NIP-FA). The owner signs in there
// once and gets a grant for the agent, which the agent then trades for the short-lived assertions that
// the relay asks for.
package federated

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
)

const (
	callTimeout = 10 * time.Second
	// maxAnswer is many times the size of any token.
	maxAnswer = 64 << 10
	// maxLead is how far ahead of its own clock the adapter accepts a proof.
	maxLead = 5 * time.Second
	// maxRetryAfter keeps a wild number from silencing the agent.
	maxRetryAfter = 2 * time.Minute
	// maxCode is longer than any code of an error, and shorter than any token.
	maxCode = 30
)

// ErrUnavailable means that the adapter is down or busy, and may answer later.
var ErrUnavailable = errors.New("the identity adapter is unavailable")

// Adapter acts for one key at one adapter. It is safe for concurrent use.
type Adapter struct {
	// URL has no slash at its end.
	URL string
	Key *nostr.SecretKey
	// HTTP must follow no redirect.
	HTTP *http.Client

	ahead atomic.Int64 // how far the adapter's clock is ahead of ours, in nanoseconds; up to a second too little
}

// refusal is an answer other than success. It holds no free text of the adapter's, which could repeat a token.
type refusal struct {
	status     int
	code       string
	retryAfter time.Duration
}

func (r *refusal) Error() string {
	answer := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.status, r.code))
	switch {
	case r.Is(ErrUnavailable):
		return fmt.Sprintf("%v (%s)", ErrUnavailable, answer)
	case r.status/100 == 3:
		return "the identity adapter redirects (" + answer + "), and redirects are not followed; set BUZZ_HERMES_IDENTITY_URL to its final address"
	}
	return "the identity adapter refused (" + answer + ")"
}

func (r *refusal) Is(target error) bool {
	return target == ErrUnavailable && (r.status == http.StatusTooManyRequests || r.status >= http.StatusInternalServerError)
}

// RetryDelay implements [retry.Delayed].
func (r *refusal) RetryDelay() time.Duration { return r.retryAfter }

// codeOf returns the adapter's name for the reason of a refusal, or "".
func codeOf(err error) string {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.code
	}
	return ""
}

// request is a POST, or a GET if it has no body.
type request struct {
	path, contentType string
	body              []byte
	bearer            string
	signed            bool // by the agent
}

func jsonRequest(path string, fields map[string]string) request {
	body, _ := json.Marshal(fields) // strings always encode
	return request{path: path, contentType: "application/json", body: body}
}

// Reach fails if nothing answers at the adapter's address, or if that may not be used without TLS. It sends no secret.
func (a *Adapter) Reach(ctx context.Context) error {
	err := a.call(ctx, request{path: "/v1/session"}, &struct{}{})
	if refused, ok := errors.AsType[*refusal](err); ok && refused.status/100 != 3 || errors.Is(err, errUnexpected) {
		return nil
	}
	return err
}

// now returns the adapter's time.
func (a *Adapter) now() time.Time { return time.Now().Add(time.Duration(a.ahead.Load())) }

// call decodes a successful answer into result. The adapter is stricter about a proof's date than the
// relay is, so a refusal that shows our clock to be off is followed by one more attempt.
func (a *Adapter) call(ctx context.Context, r request, result any) error {
	before := a.ahead.Load()
	err := a.callOnce(ctx, r, result)
	corrected := time.Duration(a.ahead.Load()-before).Abs() >= maxLead-time.Second
	if err != nil && r.signed && corrected && !errors.Is(err, ErrUnavailable) {
		return a.callOnce(ctx, r, result)
	}
	return err
}

func (a *Adapter) callOnce(ctx context.Context, r request, result any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req, err := a.newRequest(ctx, r)
	if err != nil {
		return err
	}
	resp, err := a.HTTP.Do(req)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	defer resp.Body.Close()
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		a.ahead.Store(int64(time.Until(date)))
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	switch {
	case resp.StatusCode != http.StatusOK:
		return refusalOf(resp, body)
	case err != nil:
		return fmt.Errorf("%w: its answer broke off: %w", ErrUnavailable, err)
	case json.Unmarshal(body, result) != nil:
		return errUnexpected
	}
	return nil
}

var errUnexpected = errors.New("the answer is not one that an identity adapter gives; check BUZZ_HERMES_IDENTITY_URL")

func (a *Adapter) newRequest(ctx context.Context, r request) (*http.Request, error) {
	method := http.MethodPost
	if r.body == nil {
		method = http.MethodGet
	}
	req, err := http.NewRequestWithContext(ctx, method, a.URL+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	if r.body != nil {
		req.Header.Set("Content-Type", r.contentType)
	}
	if r.bearer != "" {
		req.Header.Set("Authorization", "Bearer "+r.bearer)
	}
	if r.signed {
		proof := relay.PostProof(a.URL+r.path, r.body)
		proof.CreatedAt = nostr.Timestamp(a.now().Unix())
		req.Header.Set("Nostr-Authorization", relay.SignProof(a.Key, proof))
	}
	return req, nil
}

func refusalOf(resp *http.Response, body []byte) *refusal {
	delay, _ := retry.AfterHeader(resp.Header)
	r := &refusal{status: resp.StatusCode, retryAfter: min(delay, maxRetryAfter)}
	var denial struct{ Error string }
	if json.Unmarshal(body, &denial) == nil && isCode(denial.Error) {
		r.code = denial.Error
	}
	return r
}

func isCode(text string) bool {
	return len(text) <= maxCode && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz_") == ""
}

// isToken reports whether text can stand in a header.
func isToken(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}
