package hermes

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

// client makes requests to one Hermes server. It keeps no state, and is safe for concurrent use.
type client struct {
	api *openai.Client // based at /v1
	log *slog.Logger
	// timeout is how long Hermes may give no sign of life before it counts as not answering.
	timeout time.Duration
	verify  func(context.Context) error // [GuestBackend.Verify] for the guests' Hermes, and otherwise nil
}

// call makes one request, with a path relative to /v1/, and decodes the JSON object that answers it.
// body is nil or encoded JSON.
func call[Reply any](ctx context.Context, c *client, method, path string, body []byte, opts ...option.RequestOption) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var params any // must stay a nil interface if there is no body
	if body != nil {
		params = body
	}
	var raw []byte
	var reply Reply
	if err := c.api.Execute(ctx, method, path, params, &raw, opts...); err != nil {
		return reply, c.markProxyError(ctx, path, err)
	}
	if !llmapi.Decode(string(raw), &reply) {
		return reply, llmapi.ErrNotAPI
	}
	return reply, nil
}

func get[Reply any](ctx context.Context, c *client, path string) (Reply, error) {
	return call[Reply](ctx, c, http.MethodGet, path, nil)
}

// send is [call] for a request whose reply has nothing that we need.
func (c *client) send(ctx context.Context, method, path string, body []byte) error {
	_, err := call[ignoredReply](ctx, c, method, path, body)
	return err
}

func (c *client) health(ctx context.Context) (healthReply, error) {
	return get[healthReply](ctx, c, "../health")
}

func (c *client) detailedHealth(ctx context.Context) (detailedHealthReply, error) {
	return get[detailedHealthReply](ctx, c, "../health/detailed")
}

func runPath(run runtime.RunID) string { return "runs/" + url.PathEscape(string(run)) }

func sessionPath(session runtime.SessionID) string {
	return "../api/sessions/" + url.PathEscape(string(session))
}

// isNotFound reports whether Hermes itself says that it has no such run or session. A 404 from a
// proxy, or from a server without the route, does not count.
func isNotFound(err error) bool {
	statusErr, ok := errors.AsType[*llmapi.StatusError](err)
	return ok && statusErr.Status == http.StatusNotFound && strings.HasSuffix(statusErr.Code, "not_found")
}

// hasCode reports whether err is a reply with one of the given error codes.
func hasCode(err error, codes ...string) bool {
	statusErr, ok := errors.AsType[*llmapi.StatusError](err)
	return ok && slices.Contains(codes, statusErr.Code)
}

// isMissingRoute reports whether a 404 is for the route rather than for a run or session.
func isMissingRoute(err error) bool {
	return llmapi.Status(err) == http.StatusNotFound && !isNotFound(err) && !errors.Is(err, errProxyOnly)
}
