package hermes

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

// ErrNoProfile means that a URL which ends in /p/NAME does not lead to that profile.
var ErrNoProfile = errors.New("the URL does not lead to its profile")

// ignoresPrefix reports whether another profile answers than the one that the URL names. That one may have
// safe toolsets too, and would still bring its memory. A profile lists its name as its first model. Where the name
// differs, the prefix is ignored if a profile that cannot exist has the same toolsets.
func (conn *connection) ignoresPrefix(ctx context.Context) (bool, error) {
	if conn.profile == "" {
		return false, nil
	}
	models, err := get[modelsReply](ctx, conn.client, "models")
	if err != nil || len(models.Data) > 0 && strings.EqualFold(models.Data[0].ID, conn.profile) {
		return false, err
	}
	others, err := conn.client.toolsets(ctx, "../../no.such.profile/v1/toolsets")
	if llmapi.Status(err) == http.StatusNotFound {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	own, err := conn.client.toolsets(ctx, "toolsets")
	return err == nil && slices.Equal(enabledNames(others), enabledNames(own)), err
}

// profileGuard keeps turns off the main profile, whose memory and approvals are not those of the profile in the URL.
type profileGuard struct {
	// passed is when the capabilities were read with which the profile last answered. Those are read
	// again each minute and after any failure, and so is the profile checked.
	passed atomic.Pointer[time.Time]
}

// check fails if Hermes is shown to ignore the profile. Any other trouble is left for the turn to meet and explain.
func (g *profileGuard) check(ctx context.Context, conn *connection, caps capabilities) error {
	if passed := g.passed.Load(); passed != nil && passed.Equal(caps.readAt) {
		return nil
	}
	ignored, err := conn.ignoresPrefix(ctx)
	switch {
	case ignored:
		return runtime.Failf(ErrNoProfile, "I take no requests while Hermes ignores my profile %s, since I would use its main profile's memory and approvals. "+
			"Its owner can %s. To share the main profile on purpose, end my BUZZ_HERMES_URL in /p/default. Then ask again.", conn.profile, multiplexFix)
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
	_, err := fetch(ctx, e.retrier(), func(ctx context.Context) (struct{}, error) {
		return struct{}{}, guard.check(ctx, e.backend.connection, e.caps)
	})
	return err
}
