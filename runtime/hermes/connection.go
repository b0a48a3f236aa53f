package hermes

import (
	"cmp"
	"log/slog"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/llmapi"
)

// connection is how one Hermes server is reached, and what it was last seen to support. It is safe for concurrent use.
type connection struct {
	endpoint     llmapi.Endpoint
	client       *client
	profile      string        // the NAME of a URL that ends in /p/NAME, or ""
	queueTimeout time.Duration // the wait after which Hermes counts as busy
	cachedCaps   atomic.Pointer[capabilities]
}

func newConnection(opts Options) *connection {
	endpoint := llmapi.Endpoint{
		Name: "Hermes", URL: trimAPIPath(opts.URL) + "/v1/", Key: opts.Key, HTTP: opts.HTTP, ConnectTimeout: connectTimeout,
		URLSetting: "BUZZ_HERMES_URL", KeySetting: "BUZZ_HERMES_API_KEY",
	}
	log := cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	_, profile := SplitProfile(trimAPIPath(opts.URL))
	return &connection{
		endpoint: endpoint, profile: profile, queueTimeout: defaultQueueTimeout,
		client: &client{api: endpoint.Client(), log: log, timeout: max(3*opts.Keepalive, minTimeout)},
	}
}

func (conn *connection) hasNamedProfile() bool {
	return conn.profile != "" && conn.profile != "default"
}
