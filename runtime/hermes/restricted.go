package hermes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/retry"
)

// safeTools returns the toolsets that a guest may have, with each name that their tools have had. These
// work on the conversation alone. Every other toolset of Hermes's reaches files, the network, money, or
// what other people have said.
func safeTools() map[string][]string {
	return map[string][]string{"todo": {"todo", "todo_list"}, "clarify": {"clarify"}}
}

// IsSafeToolset reports whether the guests' Hermes may have a toolset.
func IsSafeToolset(name string) bool { return safeTools()[name] != nil }

// Restriction is what a [GuestBackend] checks beyond the server's API.
type Restriction struct {
	// Inspect, if set, looks for what the API does not show. It returns nil if it finds nothing.
	Inspect func() *UnsafeError
	// TripFile is written when a run starts a tool outside the safe list. While it exists, Verify fails.
	TripFile string
}

// GuestBackend is the Hermes that answers guests. Their text names no file or command to it, and a run that starts an unsafe tool is stopped.
type GuestBackend struct {
	*unrestricted
	inspectFiles func() *UnsafeError // may be nil
	tripwire     *tripwire
}

// unrestricted gives the embedded backend a name that other packages cannot reach, so none can go around the restriction.
type unrestricted = Backend

// NewForGuests does no I/O.
func NewForGuests(opts Options, r Restriction) *GuestBackend {
	b := New(opts)
	g := &GuestBackend{unrestricted: b, inspectFiles: r.Inspect, tripwire: &tripwire{file: r.TripFile, log: b.client.log}}
	b.endpoint.URLSetting, b.endpoint.KeySetting = "BUZZ_HERMES_GUEST_URL", "BUZZ_HERMES_GUEST_API_KEY"
	b.client.verify = g.Verify
	return g
}

// Run implements [runtime.Backend].
func (g *GuestBackend) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	req.Input.Text = escapeGuestText(req.Input.Text)
	res, err := g.run(ctx, req, obs, func(tool string) { g.tripwire.check(tool, stop) })
	if _, tripped := errors.AsType[*UnsafeError](context.Cause(ctx)); tripped {
		return runtime.Result{Lingering: res.Lingering}, context.Cause(ctx)
	}
	return res, err
}

// Steer implements [runtime.Backend].
func (g *GuestBackend) Steer(ctx context.Context, run runtime.RunID, text string) error {
	return g.unrestricted.Steer(ctx, run, escapeGuestText(text))
}

// UnsafeError tells the operator why guests get no turns.
type UnsafeError struct {
	Problem string // a clause that follows "because"
	Fix     string
}

func (e *UnsafeError) Error() string {
	return "guests are refused, because " + e.Problem + ". Fix: " + e.Fix
}

// refusal hides the cause from the guest, to whom it would show what there is to attack.
func refusal(cause *UnsafeError) error {
	return runtime.Failf(cause, "I cannot answer guests at the moment, because the restricted Hermes for them is not set up safely. "+
		"My owner can see why with `doctor`.")
}

// Verify asks the server what its model can do, and fails unless that is shown to
// be safe. It caches nothing. If Hermes is down or busy the error wraps [runtime.ErrUnavailable], and
// otherwise an [*UnsafeError].
func (g *GuestBackend) Verify(ctx context.Context) error {
	if tripped := g.tripwire.tripped(); tripped != nil {
		return refusal(tripped)
	}
	unsafe, err := retry.Do(ctx, retryFor(serverErrorTimeout), func() (*UnsafeError, error) { return unlessQueued(ctx, g.connection, true, g.inspectAPI) })
	switch {
	case err != nil && (isDown(err) || isBusy(err) || ctx.Err() != nil):
		return g.explainOutage(err)
	case err != nil:
		unsafe = g.unproven(err)
	case unsafe == nil && g.inspectFiles != nil:
		unsafe = g.inspectFiles()
	}
	if unsafe != nil {
		return refusal(unsafe)
	}
	return nil
}

// beforeRepeat comes before a request for a run is sent again, since Hermes may have restarted with other settings.
func (c *client) beforeRepeat(ctx context.Context) error {
	if c.verify == nil {
		return nil
	}
	return c.verify(ctx)
}

const multiplexFix = "set `gateway.multiplex_profiles: true` in the main config.yaml of Hermes, and restart it"

func (g *GuestBackend) inspectAPI(ctx context.Context) (*UnsafeError, error) {
	toolsets, err := g.client.toolsets(ctx, "toolsets")
	if err != nil {
		return nil, err
	}
	ignored, err := g.ignoresPrefix(ctx)
	if ignored {
		return &UnsafeError{"multiplexing is off, so Hermes ignores /p/" + g.profile + " and its main profile would answer", multiplexFix}, nil
	}
	return checkToolsets(toolsets), err
}

// unproven explains a reply that does not tell what the model can do.
func (g *GuestBackend) unproven(err error) *UnsafeError {
	switch reply, _ := errors.AsType[*llmapi.StatusError](err); {
	case reply != nil && reply.Status == http.StatusUnauthorized:
		return &UnsafeError{"their Hermes refuses the API key", "set " + g.endpoint.KeySetting + " to the API_SERVER_KEY in the profile's own .env"}
	case reply != nil && strings.Contains(reply.Body, noProfileWords):
		return &UnsafeError{"Hermes does not serve the profile " + g.profile, "make the profile with `init --guests`, or " + multiplexFix}
	}
	return &UnsafeError{
		fmt.Sprintf("their Hermes does not say which tools it has (%v)", err),
		"see that " + g.endpoint.URLSetting + " leads to a Hermes that answers GET /v1/toolsets and GET /v1/models",
	}
}

// checkToolsets also looks inside the safe toolsets, since a plugin can add a tool to any of them.
func checkToolsets(toolsets []toolset) *UnsafeError {
	safe := safeTools()
	var found, names []string
	for _, t := range toolsets {
		unknown := slices.DeleteFunc(slices.Clone(t.Tools), func(tool string) bool { return slices.Contains(safe[t.Name], tool) })
		switch {
		case !*t.Enabled:
		case safe[t.Name] == nil:
			found, names = append(found, t.Name), append(names, t.Name)
		case len(unknown) > 0:
			found, names = append(found, t.Name+" with "+strings.Join(unknown, " and ")), append(names, t.Name)
		}
	}
	if found == nil {
		return nil
	}
	return &UnsafeError{
		fmt.Sprintf("their Hermes has toolsets enabled beyond %s: %s", strings.Join(slices.Sorted(maps.Keys(safe)), " and "), strings.Join(found, ", ")),
		"in the profile's config.yaml, set `platform_toolsets: {api_server: [todo, no_mcp]}`, and list any that stay enabled, as in " +
			"`agent: {disabled_toolsets: [" + names[0] + "]}`",
	}
}
