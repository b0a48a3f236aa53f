package hermes

import (
	"context"
	"encoding/json"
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

// Restriction makes a backend the guests' Hermes. See [Backend.Verify].
type Restriction struct {
	// Inspect, if set, looks for what the API does not show. It returns nil if it finds nothing.
	Inspect func() *UnsafeError
	// TripFile is written when a run starts a tool outside the safe list. While it exists, Verify fails.
	TripFile string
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

// Verify asks a backend that has a [Restriction] what its model can do, and fails unless that is shown to
// be safe. It caches nothing. If Hermes is down or busy the error wraps [runtime.ErrUnavailable], and
// otherwise an [*UnsafeError].
func (b *Backend) Verify(ctx context.Context) error {
	if tripped := b.tripwire.tripped(); tripped != nil {
		return refusal(tripped)
	}
	unsafe, err := retry.Do(ctx, retryFor(serverErrorTimeout), func() (*UnsafeError, error) { return unlessQueued(ctx, b, true, b.inspectAPI) })
	switch {
	case err != nil && (isDown(err) || isBusy(err) || ctx.Err() != nil):
		return b.explainOutage(err)
	case err != nil:
		unsafe = b.unproven(err)
	case unsafe == nil && b.inspect != nil:
		unsafe = b.inspect()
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

// restrict applies a restriction to a new backend.
func (b *Backend) restrict(r Restriction) {
	b.endpoint.URLSetting, b.endpoint.KeySetting = "BUZZ_HERMES_GUEST_URL", "BUZZ_HERMES_GUEST_API_KEY"
	b.inspect, b.tripwire, b.client.verify = r.Inspect, &tripwire{file: r.TripFile, log: b.client.log}, b.Verify
}

const multiplexFix = "set `gateway.multiplex_profiles: true` in the main config.yaml of Hermes, and restart it"

func (b *Backend) inspectAPI(ctx context.Context) (*UnsafeError, error) {
	toolsets, err := b.client.toolsets(ctx, "toolsets")
	if err != nil {
		return nil, err
	}
	ignored, err := b.ignoresPrefix(ctx)
	if ignored {
		return &UnsafeError{"multiplexing is off, so Hermes ignores /p/" + b.profile + " and its main profile would answer", multiplexFix}, nil
	}
	return checkToolsets(toolsets), err
}

// ignoresPrefix reports whether another profile answers than the one that the URL names. That one may have
// safe toolsets too, and would still bring its memory. A profile lists its name as its first model. Where the name
// differs, the prefix is ignored if a profile that cannot exist has the same toolsets.
func (b *Backend) ignoresPrefix(ctx context.Context) (bool, error) {
	if b.profile == "" {
		return false, nil
	}
	models, err := get[modelsReply](ctx, b.client, "models")
	if err != nil || len(models.Data) > 0 && strings.EqualFold(models.Data[0].ID, b.profile) {
		return false, err
	}
	others, err := b.client.toolsets(ctx, "../../no.such.profile/v1/toolsets")
	if llmapi.Status(err) == http.StatusNotFound {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	own, err := b.client.toolsets(ctx, "toolsets")
	return err == nil && slices.Equal(enabledNames(others), enabledNames(own)), err
}

// unproven explains a reply that does not tell what the model can do.
func (b *Backend) unproven(err error) *UnsafeError {
	switch reply, _ := errors.AsType[*llmapi.StatusError](err); {
	case reply != nil && reply.Status == http.StatusUnauthorized:
		return &UnsafeError{"their Hermes refuses the API key", "set " + b.endpoint.KeySetting + " to the API_SERVER_KEY in the profile's own .env"}
	case reply != nil && strings.Contains(reply.Body, noProfileWords):
		return &UnsafeError{"Hermes does not serve the profile " + b.profile, "make the profile with `init --guests`, or " + multiplexFix}
	}
	return &UnsafeError{
		fmt.Sprintf("their Hermes does not say which tools it has (%v)", err),
		"see that " + b.endpoint.URLSetting + " leads to a Hermes that answers GET /v1/toolsets and GET /v1/models",
	}
}

// toolset is one entry of the answer to GET /v1/toolsets.
type toolset struct {
	Name    string   `json:"name"`
	Enabled *bool    `json:"enabled"`
	Tools   []string `json:"tools"`
}

var errNoToolsets = errors.New("its list of toolsets is empty or malformed")

// toolsets decodes strictly, unlike every other call: whatever a tolerant reader skipped could be the shell.
func (c *client) toolsets(ctx context.Context, path string) ([]toolset, error) {
	raw, err := get[json.RawMessage](ctx, c, path)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Data []toolset `json:"data"`
	}
	incomplete := func(t toolset) bool { return t.Name == "" || t.Enabled == nil }
	if json.Unmarshal(raw, &reply) != nil || len(reply.Data) == 0 || slices.ContainsFunc(reply.Data, incomplete) {
		return nil, errNoToolsets
	}
	return reply.Data, nil
}

// Toolsets returns the name of every toolset that the server lists, enabled or not.
func (b *Backend) Toolsets(ctx context.Context) ([]string, error) {
	toolsets, err := b.client.toolsets(ctx, "toolsets")
	var names []string
	for _, t := range toolsets {
		names = append(names, t.Name)
	}
	return names, b.endpoint.Explain(err)
}

// EnabledToolsets lists the toolsets that a run has.
func (b *Backend) EnabledToolsets(ctx context.Context) ([]string, error) {
	toolsets, err := b.client.toolsets(ctx, "toolsets")
	return enabledNames(toolsets), b.endpoint.Explain(err)
}

func enabledNames(toolsets []toolset) (names []string) {
	for _, t := range toolsets {
		if *t.Enabled {
			names = append(names, t.Name)
		}
	}
	return names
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
