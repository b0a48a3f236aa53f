package hermes

import (
	"context"
	"net/http"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

// Inspector asks a server how it is set up and what it is doing. It starts no work.
type Inspector struct{ conn *connection }

// Inspect returns the inspector of the backend's server.
func (b *Backend) Inspect() Inspector { return Inspector{b.connection} }

// Description is what a server can do.
type Description struct {
	Version                          string
	Approvals, Steering, Idempotency bool
	// Questions says that a run can ask a person something. That came with the durable queue of runs.
	Questions bool
}

// Describe asks the server afresh, and checks the key: a wrong one wraps [runtime.ErrUnauthorized].
func (i Inspector) Describe(ctx context.Context) (Description, error) {
	i.conn.cachedCaps.Store(nil)
	c, err := i.conn.capabilities(ctx)
	if err != nil {
		return Description{}, i.conn.endpoint.Explain(err)
	}
	health, err := i.conn.client.health(ctx)
	return Description{health.Version, c.approvals, c.steering, c.idempotency, c.durable}, i.conn.endpoint.Explain(err)
}

// PID returns the id of the server's process on its own machine.
func (i Inspector) PID(ctx context.Context) (int, error) {
	health, err := i.conn.client.detailedHealth(ctx)
	return health.PID, i.conn.endpoint.Explain(err)
}

// CheckProfile checks that the profile in the URL, if it has one, is the profile that answers.
func (i Inspector) CheckProfile(ctx context.Context) error {
	if !i.conn.hasNamedProfile() {
		return nil
	}
	ignored, err := i.conn.ignoresPrefix(ctx)
	switch {
	case ignored:
		return runtime.Failf(ErrNoProfile, "Multiplexing is off, so Hermes ignores /p/%s, and its main profile would answer.", i.conn.profile)
	case llmapi.Status(err) == http.StatusNotFound:
		return runtime.Failf(ErrNoProfile, "Hermes does not serve the profile %s.", i.conn.profile)
	}
	return i.conn.endpoint.Explain(err)
}

// Toolsets returns the name of every toolset that the server lists, enabled or not.
func (i Inspector) Toolsets(ctx context.Context) ([]string, error) {
	toolsets, err := i.conn.client.toolsets(ctx, "toolsets")
	var names []string
	for _, t := range toolsets {
		names = append(names, t.Name)
	}
	return names, i.conn.endpoint.Explain(err)
}

// EnabledToolsets lists the toolsets that a run has.
func (i Inspector) EnabledToolsets(ctx context.Context) ([]string, error) {
	toolsets, err := i.conn.client.toolsets(ctx, "toolsets")
	return enabledNames(toolsets), i.conn.endpoint.Explain(err)
}
