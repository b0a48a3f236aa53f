// Package hermes runs turns on a Hermes Agent's API server. Each turn is one of the server's runs.
// It goes by capabilities, never by a version.
package hermes

import (
	"cmp"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/transport"
)

const (
	defaultKeepalive = 30 * time.Second
	// connectTimeout is how soon a host that drops packets is reported as down.
	connectTimeout = 3 * time.Second
	// maxCheckInterval is the longest silence before we check on a run, so that a stalled stream is
	// noticed well within the minute for which an approval waits.
	maxCheckInterval = 10 * time.Second
	// minTimeout outlasts a restart of Hermes, and the seconds for which its first turn blocks it.
	minTimeout = 8 * time.Second
	// maxNoReasoning bounds the cache of sessions without reasoning. An eviction costs one extra read.
	maxNoReasoning = 1024
	// defaultQueueTimeout is much longer than Hermes takes to begin a reply or a turn when it has a free thread.
	defaultQueueTimeout = 5 * time.Second
	// defaultFinishTimeout allows for one more round of the model.
	defaultFinishTimeout = 30 * time.Second
)

// Options configures [New].
type Options struct {
	URL       string        // as [NormalizeURL] returns it
	Key       string        // Hermes's API_SERVER_KEY
	HTTP      *http.Client  // nil is a plain client; redirects are never followed
	Keepalive time.Duration // 0 is 30 s
	Log       *slog.Logger  // nil discards
	// ApprovalTimeout, if set, returns how long Hermes waits for the answer to an approval request,
	// or zero if that is not known.
	ApprovalTimeout func() time.Duration
	// DefaultModel, if set, returns the model that Hermes is configured with, or "" if that is not known.
	DefaultModel func() string
	// ContextLength, if set, returns how many tokens the context of that model holds, or 0 if that is not known.
	ContextLength func() int
	// OwnProfile refuses turns while Hermes ignores the /p/NAME of the URL.
	OwnProfile bool
}

// Backend runs turns on one Hermes server. What its sessions have used is told by [sessionHost],
// what turns leave behind by [FollowUps], and how the server is set up by [Inspector].
type Backend struct {
	*connection
	sessionHost
	checkInterval time.Duration // the silence after which we check on a run
	finishTimeout time.Duration // how long an abandoned run may store nothing before it counts as dead

	approvalTimeout approvalTimeout
	profileGuard    *profileGuard // nil without [Options.OwnProfile]
	// readsSessions says that the latest read of a history found /api/sessions, which a proxy may leave out.
	readsSessions atomic.Bool
	// noReasoning holds the sessions whose last turn had no reasoning, so that it need not be looked for.
	noReasoning *lru.Cache[modelKey, struct{}]
}

var _ runtime.Backend = (*Backend)(nil)

// New does no I/O.
func New(opts Options) *Backend {
	opts.Keepalive = cmp.Or(opts.Keepalive, defaultKeepalive)
	conn := newConnection(opts)
	noReasoning, _ := lru.New[modelKey, struct{}](maxNoReasoning) // fails only for a size below one
	b := &Backend{
		connection:      conn,
		sessionHost:     sessionHost{conn: conn, configuredModel: opts.DefaultModel, contextLength: opts.ContextLength},
		checkInterval:   min(opts.Keepalive, maxCheckInterval),
		finishTimeout:   defaultFinishTimeout,
		approvalTimeout: approvalTimeout{configured: opts.ApprovalTimeout},
		noReasoning:     noReasoning,
	}
	if opts.OwnProfile && conn.hasNamedProfile() {
		b.profileGuard = &profileGuard{}
	}
	return b
}

// NormalizeURL returns the server's address without /v1 or a trailing slash, keeping any other
// path. Its errors never repeat raw, which may hold a password.
func NormalizeURL(raw string) (string, error) {
	u, err := transport.ParseAddress(raw)
	if err != nil {
		return "", err
	}
	return u.Scheme + "://" + u.Host + trimAPIPath(u.EscapedPath()), nil
}

func trimAPIPath(address string) string {
	return strings.TrimRight(strings.TrimSuffix(strings.TrimRight(address, "/"), "/v1"), "/")
}
