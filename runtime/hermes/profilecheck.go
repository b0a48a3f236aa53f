package hermes

import (
	"context"
	"errors"
	"net/http"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

// ErrNoProfile means that a URL which ends in /p/NAME does not lead to that profile.
var ErrNoProfile = errors.New("the URL does not lead to its profile")

func (b *Backend) hasNamedProfile() bool { return b.profile != "" && b.profile != "default" }

// CheckProfile checks that the profile in the backend's URL, if it has one, is the profile that answers.
func (b *Backend) CheckProfile(ctx context.Context) error {
	if !b.hasNamedProfile() {
		return nil
	}
	toolsets, err := b.client.toolsets(ctx, "toolsets")
	var ignored bool
	if err == nil {
		ignored, err = b.ignoresPrefix(ctx, toolsets)
	}
	switch {
	case ignored:
		return runtime.Failf(ErrNoProfile, "Multiplexing is off, so Hermes ignores /p/%s, and the agent uses the main profile and its memory.", b.profile)
	case llmapi.Status(err) == http.StatusNotFound:
		return runtime.Failf(ErrNoProfile, "Hermes does not serve the profile %s.", b.profile)
	}
	return b.endpoint.Explain(err)
}
