// Package llmapi is what both backends need in order to call an OpenAI-style API: the endpoint and
// its errors, tolerant decoding, streamed chat completions, and the way in which tool calls are shown.
package llmapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/jsonlimit"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/runtime/transport"
)

const (
	// maxErrorBody keeps a proxy's error page out of memory.
	maxErrorBody = 16 << 10
	// maxQuote is how many characters of a server's message fit in a notice.
	maxQuote = 240
	// defaultConnectTimeout allows for name resolution and TLS over a poor link.
	defaultConnectTimeout = 10 * time.Second
)

// Endpoint is a server, with the names that messages about its failures use.
type Endpoint struct {
	Name                   string // starts a sentence: "Hermes", "The model provider"
	URL, Key               string
	URLSetting, KeySetting string        // the variables that a user would correct
	HTTP                   *http.Client  // nil is a plain client
	ConnectTimeout         time.Duration // 0 is ten seconds
}

// StatusError is a reply other than 2xx. Code and Message come from a JSON body, never from a page.
type StatusError struct {
	Status        int
	Code, Message string
	RetryAfter    time.Duration // 0 if the server named none
	Body          string        // its beginning, to tell which server answered; never to be shown
}

func (e *StatusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", e.Status, e.Message), ": ")
}

// RetryDelay implements [retry.Delayed].
func (e *StatusError) RetryDelay() time.Duration { return e.RetryAfter }

// StatusOverloaded is Anthropic's word for 503.
const StatusOverloaded = 529

// Status returns the HTTP status behind err, or 0.
func Status(err error) int {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Status
	}
	return 0
}

// ErrUnreachable means that no connection was made, so the request was certainly not sent.
var ErrUnreachable = errors.New("no connection")

// Client returns a client that reads no OPENAI_* variable, follows no redirect and retries nothing.
// Its errors are a [*StatusError], wrap [ErrUnreachable], or leave open whether the request arrived.
func (e Endpoint) Client() *openai.Client {
	client := *cmp.Or(e.HTTP, &http.Client{})
	client.CheckRedirect = transport.NoRedirects
	return &openai.Client{Options: []option.RequestOption{
		option.WithBaseURL(e.URL), option.WithAPIKey(e.Key), option.WithHTTPClient(&client),
		option.WithMaxRetries(0), option.WithMiddleware(e.classify),
	}}
}

// classify is middleware that limits the time to connect and the reply, and gives failures their types.
func (e Endpoint) classify(req *http.Request, next option.MiddlewareNext) (*http.Response, error) {
	// The body is read after this call, so ctx is not cancelled here. It ends with the request's own.
	ctx, cancel := context.WithCancelCause(req.Context())
	connectTimer := time.AfterFunc(cmp.Or(e.ConnectTimeout, defaultConnectTimeout), func() { cancel(errors.New("timed out")) })
	defer connectTimer.Stop()
	var connected atomic.Bool
	res, err := next(req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		connectTimer.Stop()
		connected.Store(true)
	}})))
	switch {
	case err != nil && !connected.Load():
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	case err != nil:
		return res, err
	case res.StatusCode < http.StatusMultipleChoices:
		res.Body = limitBody(req, res.Body)
		return res, nil
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBody))
	problem := decodeErrorBody(string(body))
	retryAfter, _ := retry.AfterHeader(res.Header)
	return nil, &StatusError{Status: res.StatusCode, Code: problem.code, Message: e.Quote(problem.message), RetryAfter: retryAfter, Body: string(body)}
}

// Explain turns an error of the endpoint's client, or of [Stream], into a [*runtime.Failure] that
// names the cause and the fix. Nil, and an error that is explained already, pass through.
func (e Endpoint) Explain(err error) error {
	if _, explained := errors.AsType[*runtime.Failure](err); explained || err == nil {
		return err
	}
	if statusErr, ok := errors.AsType[*StatusError](err); ok {
		return e.explainStatus(statusErr)
	}
	if failed, ok := errors.AsType[*ModelError](err); ok {
		// The cause is left out, since providers repeat keys in their errors.
		return runtime.Failf(nil, "%s could not finish the turn: %s", e.Name, cmp.Or(e.Quote(failed.Message), "it gave no reason."))
	}
	if excess, ok := errors.AsType[*jsonlimit.Error](err); ok {
		return runtime.Failf(err, "%s sent a reply with %v.", e.Name, excess)
	}
	switch {
	case errors.Is(err, ErrUnreachable):
		return runtime.Failf(err, "%s is not reachable (%s). Check that it is running at %s.", e.Name, dialProblem(err), e.URLSetting)
	case errors.Is(err, ErrIdle), errors.Is(err, context.DeadlineExceeded):
		return runtime.Failf(err, "%s stopped answering.", e.Name)
	case errors.Is(err, ErrNotAPI):
		return runtime.Failf(err, "%s's address answers with something other than its API. Check %s.", e.Name, e.URLSetting)
	}
	return runtime.Failf(err, "%s broke the connection before it had answered.", e.Name)
}

func (e Endpoint) explainStatus(err *StatusError) error {
	switch status := err.Status; {
	case status == http.StatusUnauthorized:
		return runtime.Failf(fmt.Errorf("%w: %w", runtime.ErrUnauthorized, err), "%s refused the key (HTTP 401). Check %s.", e.Name, e.KeySetting)
	case status < http.StatusBadRequest:
		return runtime.Failf(err, "%s answered with a redirect (HTTP %d), which a key must not follow. Set %s to the final address.",
			e.Name, status, e.URLSetting)
	case status == http.StatusNotFound && err.Message == "":
		return runtime.Failf(err, "%s has no API at that address (HTTP 404). Check %s.", e.Name, e.URLSetting)
	case status == http.StatusRequestEntityTooLarge:
		return runtime.Failf(err, "%s refused the request as too large (HTTP 413). Send less, or start afresh with /new.", e.Name)
	case status == http.StatusTooManyRequests, status == StatusOverloaded:
		return runtime.Failf(err, "%s is too busy (%s). Try again later.", e.Name, err)
	case status >= http.StatusInternalServerError:
		return runtime.Failf(err, "%s is not working properly (%s). Try again later.", e.Name, err)
	}
	return runtime.Failf(err, "%s refused the request (%s).", e.Name, err)
}

// dialProblem returns the cause alone, without the URL around it.
func dialProblem(err error) string { return cmp.Or(transport.Cause(err), ErrUnreachable.Error()) }

var (
	htmlPage = textutil.Pattern(`(?is)<(!doctype|html|head|body)\b.*`)
	keyLike  = textutil.Pattern(`(?i)\bbearer\s+\S+|\b(sk|pk|rk|gsk|xai|hf|ghp|nsec1)[-_][\w*.-]{6,}|\b(key|token|secret|password)=[^\s&]+`)
	urlLogin = textutil.Pattern(`://[^\s/@]+@`)
	// tokenLike matches a run of characters that is longer than any word. One with digits is hidden.
	tokenLike = textutil.Pattern(`[A-Za-z0-9_+*=]{20,}|[0-9a-fA-F-]{32,}`)
)

// Quote makes a server's message safe to post in a channel: one short line, without HTML and
// without anything that looks like a key.
func (e Endpoint) Quote(text string) string {
	const hidden = "[hidden]"
	if len(e.Key) >= 8 { // anything shorter is a placeholder, and may be an ordinary word
		text = strings.ReplaceAll(text, e.Key, hidden)
	}
	text = htmlPage().ReplaceAllString(text[:min(len(text), maxErrorBody)], "")
	text = urlLogin().ReplaceAllString(keyLike().ReplaceAllString(text, hidden), "://")
	text = tokenLike().ReplaceAllStringFunc(text, func(run string) string {
		if strings.ContainsAny(run, "0123456789") {
			return hidden
		}
		return run
	})
	return textutil.OneLine(text, maxQuote)
}
