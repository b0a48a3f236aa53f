// Package relay is the client for a Buzz relay: its HTTP bridge, its WebSocket and its media
// store, all paced to stay within the relay's quotas. It also speaks to plain NIP-29 relays.
//
// An error that is a [*Refusal] carries the relay's answer. After any other error the outcome is
// unknown, and a published event may have landed. Sending the same signed event again is safe.
package relay

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/transport"
)

// defaultPingInterval finds a half-dead socket within 40 s: one interval to ask, one to wait.
const defaultPingInterval = 20 * time.Second

// ErrClosed is the cause once a client, socket or subscription was closed on our side.
var ErrClosed = errors.New("the relay connection was closed")

// Options configure a [Client]. URL and Key are required.
type Options struct {
	// URL is the result of [NormalizeURL].
	URL string
	Key *nostr.SecretKey
	// Auth is the owner's attestation of Key, or nil.
	Auth *nostr.Attestation
	// Identity is nil unless the community requires federated identity.
	Identity Identity
	// HTTP must follow no redirect.
	HTTP *http.Client
	Log  *slog.Logger
	// Unpaced lifts our own pacing, for a relay whose operator raised the limits. A relay's
	// request to retry later is still honoured.
	Unpaced bool
	// Owners, which may be nil, has the quotas that the client shares with its owner's other agents.
	Owners *Owners
	// PingInterval is both the time between a socket's pings and the wait for each pong.
	PingInterval time.Duration
}

// Client acts for one key on one relay. It is safe for concurrent use.
type Client struct {
	// Media stores and fetches files.
	Media *Media

	opts     Options
	endpoint *endpoint
	router   *router
	sockets  *socketPool
	budget   budget
	owner    *ownerQuota
	verifier verifier

	life context.Context // ends with Close, and takes the sockets with it
	end  context.CancelFunc
}

// New returns a client. It does no I/O and no curve operation.
func New(opts Options) *Client {
	opts.HTTP = cmp.Or(opts.HTTP, &http.Client{CheckRedirect: transport.NoRedirects})
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	opts.PingInterval = cmp.Or(opts.PingInterval, defaultPingInterval)
	c := &Client{
		opts:     opts,
		endpoint: newEndpoint(opts),
		budget:   newBudget(opts.Unpaced),
		owner:    opts.Owners.quotaOf(opts),
		verifier: newVerifier(opts.Log),
	}
	c.sockets = &socketPool{connect: c.Connect, dialing: make(chan struct{}, 1)}
	c.router = &router{endpoint: c.endpoint, sockets: c.sockets, calls: c.budget.calls, log: opts.Log}
	c.Media = &Media{endpoint: c.endpoint, router: c.router, uploads: c.budget.uploads}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// URL returns the relay's canonical address.
func (c *Client) URL() string { return c.opts.URL }

// Close ends the client's sockets and idle connections. It may be called twice.
func (c *Client) Close() {
	c.end()
	for s := c.sockets.live(); s != nil; s = c.sockets.live() {
		s.Close()
	}
	c.opts.HTTP.CloseIdleConnections()
}
