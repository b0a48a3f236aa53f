// Package hermes runs turns on a Hermes Agent's API server. It uses runs where the server has
// them and chat completions where it does not, and goes by capabilities, never by a version.
package hermes

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
)

const (
	defaultKeepalive = 30 * time.Second
	// connectTimeout is how soon a host that drops packets is reported as down.
	connectTimeout = 3 * time.Second
	// maxQuiet is the longest silence before we check on a run, so that a frozen stream is noticed
	// well within the minute for which an approval waits.
	maxQuiet = 10 * time.Second
	// minPatience outlasts a restart of Hermes, and the seconds for which its first turn blocks it.
	minPatience = 8 * time.Second
	// maxPlainSessions bounds the memory of which sessions show no reasoning. Forgetting costs one read.
	maxPlainSessions = 1024
)

// Options configures [New].
type Options struct {
	URL       string        // as [NormalizeURL] returns it
	Key       string        // Hermes's API_SERVER_KEY
	HTTP      *http.Client  // nil is a plain client; redirects are never followed
	Keepalive time.Duration // 0 is 30 s
	Log       *slog.Logger  // nil discards
}

// Backend is one Hermes server.
type Backend struct {
	endpoint provider.Endpoint
	client   *openai.Client // based at /v1
	log      *slog.Logger
	quiet    time.Duration // silence before we check on a run
	patience time.Duration // with no sign of life for this long, Hermes has stopped answering

	cached atomic.Pointer[capabilities]
	plain  *lru.Cache[voice, struct{}] // those whose last turn had no reasoning to show
}

var _ runtime.Backend = (*Backend)(nil)

// New does no I/O.
func New(opts Options) *Backend {
	keepalive := cmp.Or(opts.Keepalive, defaultKeepalive)
	endpoint := provider.Endpoint{
		Name: "Hermes", URL: root(opts.URL) + "/v1/", Key: opts.Key, HTTP: opts.HTTP, ConnectTimeout: connectTimeout,
		URLSetting: "BUZZ_HERMES_URL", KeySetting: "BUZZ_HERMES_API_KEY",
	}
	plain, _ := lru.New[voice, struct{}](maxPlainSessions) // fails only for a size below one
	return &Backend{
		endpoint: endpoint, client: endpoint.Client(), log: cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		quiet: min(keepalive, maxQuiet), patience: max(3*keepalive, minPatience), plain: plain,
	}
}

// NormalizeURL returns the server's address without /v1 or a trailing slash, keeping any other
// path. Its errors never repeat raw, which may hold a password.
func NormalizeURL(raw string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return "", errors.New("not an http or https URL such as http://127.0.0.1:8642")
	case u.User != nil:
		return "", errors.New("a URL must not hold credentials: put the key in BUZZ_HERMES_API_KEY")
	case u.RawQuery != "" || u.Fragment != "":
		return "", errors.New("the URL must not have a query or a fragment")
	}
	return u.Scheme + "://" + u.Host + root(u.EscapedPath()), nil
}

func root(address string) string {
	return strings.TrimRight(strings.TrimSuffix(strings.TrimRight(address, "/"), "/v1"), "/")
}

// call makes one request, with a path relative to /v1/, and returns the JSON object that answers it.
// body is nil, encoded JSON as a []byte, or a value to encode.
func (b *Backend) call(ctx context.Context, method, path string, body any, opts ...option.RequestOption) (gjson.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, b.patience)
	defer cancel()
	var raw []byte
	if err := b.client.Execute(ctx, method, path, body, &raw, opts...); err != nil {
		return gjson.Result{}, err
	}
	reply := gjson.ParseBytes(raw)
	if !reply.IsObject() {
		return gjson.Result{}, provider.ErrNotAPI
	}
	return reply, nil
}

func (b *Backend) get(ctx context.Context, path string) (gjson.Result, error) {
	return b.call(ctx, http.MethodGet, path, nil)
}

func runPath(run runtime.RunID) string { return "runs/" + url.PathEscape(string(run)) }

func sessionPath(session runtime.SessionID) string {
	return "../api/sessions/" + url.PathEscape(string(session))
}

// unknown reports whether Hermes itself says that it has no such run or session, as opposed to a
// proxy, or a server without the route.
func unknown(err error) bool {
	refusal, ok := errors.AsType[*provider.StatusError](err)
	return ok && refusal.Status == http.StatusNotFound && strings.HasSuffix(refusal.Code, "not_found")
}

// lacksRoute reports whether a 404 is for the route rather than for a run or session.
func lacksRoute(err error) bool { return provider.Status(err) == http.StatusNotFound && !unknown(err) }
