// Package arc402test runs ARC-402's single-process daemon for tests: a fake, or the real one with a
// stand-in for the chain. It is never linked into the shipped binary.
package arc402test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/check"
)

// Wallet is the address for which every test daemon works, and Hirer is a stranger's.
const (
	Wallet = "0x1111111111111111111111111111111111111111"
	Hirer  = "0x2222222222222222222222222222222222222222"
)

// T is what a daemon needs of a test.
type T interface {
	check.T
	Cleanup(func())
	Context() context.Context
}

// Options configure a daemon of either kind.
type Options struct {
	// AutoAccept makes the daemon accept each hire that its policy allows, and start its job.
	AutoAccept bool
	// Bundled makes a [Fake] send the events of the daemon that ARC-402's command bundles.
	Bundled bool
	// Work is the model that the worker asks. It may block until its context ends. If it is nil, each job is done at once.
	Work func(ctx context.Context, prompt string) (answer string, err error)
}

func (o Options) work(ctx context.Context, prompt string) (string, error) {
	if o.Work == nil {
		return "done", nil
	}
	return o.Work(ctx, prompt)
}

// Daemon is a [Fake] or a [Real]. It runs from its creation until the test ends.
type Daemon interface {
	// Client returns a new client of the daemon.
	Client() *arc402.Client
	// Stop kills the daemon, and Start starts it again: with its hires, without its jobs, and with a new token.
	Stop()
	Start()
	// Accepted returns the agreements that it has accepted on the chain, once for each time.
	Accepted() []string
	// Bundled reports whether it is the variant that ARC-402's command bundles, whose events differ.
	Bundled() bool
}

// Offer is what a hirer sends.
type Offer struct {
	ID         string `json:"messageId"`
	Agreement  string `json:"agreementId,omitempty"`
	Hirer      string `json:"hirerAddress"`
	Capability string `json:"capability"`
	Price      string `json:"priceEth,omitempty"`
	Deadline   int64  `json:"deadlineUnix,omitempty"`
	Task       string `json:"task"`
}

// NewOffer returns an ordinary hire for an agreement, which is a number. Its id is that number after "h".
func NewOffer(agreement, task string) Offer {
	return Offer{ID: "h" + agreement, Agreement: agreement, Hirer: Hirer, Capability: "research", Price: "0.05", Deadline: 4102444800, Task: task}
}

// Send gives a daemon a hire, and returns the status that it answers with.
func Send(t T, d Daemon, offer Offer) arc402.Status {
	t.Helper()
	return post(t, d, "/hire", check.Must(json.Marshal(offer)))
}

// ReportDelivery tells a daemon that an agreement is delivered, as anybody can.
func ReportDelivery(t T, d Daemon, agreement, rootHash string) {
	t.Helper()
	post(t, d, "/delivery", []byte(encode(object{"agreementId": agreement, "deliverableHash": rootHash})))
}

func post(t T, d Daemon, path string, body []byte) arc402.Status {
	t.Helper()
	client := d.Client()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, client.URL+path, bytes.NewReader(body))
	check.NoError(t, err)
	res, err := client.HTTP.Do(req)
	check.NoError(t, err)
	defer res.Body.Close()
	var reply struct{ Status arc402.Status }
	check.Equal(t, "the HTTP status of "+path, res.StatusCode, http.StatusOK)
	check.NoError(t, json.NewDecoder(res.Body).Decode(&reply))
	return reply.Status
}

// Connect opens a daemon's socket as its operator would, for the length of the test.
func Connect(t T, d Daemon) *arc402.Conn {
	t.Helper()
	conn, err := d.Client().Dial(t.Context())
	check.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}
