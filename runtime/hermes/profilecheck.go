package hermes

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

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
	ignored, err := b.ignoresPrefix(ctx)
	switch {
	case ignored:
		return runtime.Failf(ErrNoProfile, "Multiplexing is off, so Hermes ignores /p/%s, and its main profile would answer.", b.profile)
	case llmapi.Status(err) == http.StatusNotFound:
		return runtime.Failf(ErrNoProfile, "Hermes does not serve the profile %s.", b.profile)
	}
	return b.endpoint.Explain(err)
}

// profileGuard keeps turns off the main profile, whose memory and approvals are not those of the profile in the URL.
type profileGuard struct {
	// passed is when the capabilities were read with which the profile last answered. Those are read
	// again each minute and after any failure, and so is the profile checked.
	passed atomic.Pointer[time.Time]
}

// check fails if Hermes is shown to ignore the profile. Any other trouble is left for the turn to meet and explain.
func (g *profileGuard) check(ctx context.Context, b *Backend, caps capabilities) error {
	if passed := g.passed.Load(); passed != nil && passed.Equal(caps.readAt) {
		return nil
	}
	ignored, err := b.ignoresPrefix(ctx)
	switch {
	case ignored:
		return runtime.Failf(ErrNoProfile, "I take no requests while Hermes ignores my profile %s, since I would use its main profile's memory and approvals. "+
			"Its owner can %s. To share the main profile on purpose, end my BUZZ_HERMES_URL in /p/default. Then ask again.", b.profile, multiplexFix)
	case err == nil:
		g.passed.Store(&caps.readAt)
	case isDown(err) || isBusy(err):
		return err
	}
	return nil
}

// checkOwnProfile applies the backend's [profileGuard], if it has one, to a request that Hermes has not seen.
func checkOwnProfile(ctx context.Context, e *execution) error {
	guard := e.backend.profileGuard
	if guard == nil || e.req.Resubmit {
		return nil
	}
	_, err := fetch(ctx, e.retrier(), func(ctx context.Context) (struct{}, error) { return struct{}{}, guard.check(ctx, e.backend, e.caps) })
	return err
}
