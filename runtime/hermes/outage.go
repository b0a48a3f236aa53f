package hermes

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

// Hermes's own 404s for an address that it does not serve: a wrong path, and a wrong profile.
const (
	noRouteBody    = "404: Not Found"
	noProfileWords = "unconfigured profile"
)

// errReplyLost means that a submission was sent, and that Hermes's reply to it never came.
var errReplyLost = errors.New("the reply was lost")

// errProxyOnly means that a proxy answers 404 in Hermes's place, as many do while their target is down.
var errProxyOnly = errors.New("only a proxy answers")

// markProxyError wraps [errProxyOnly] around a 404 that is not Hermes's own. A proxy may also just leave
// a route out, so the error counts only if a route that every Hermes has gets it too.
func (c *client) markProxyError(ctx context.Context, path string, err error) error {
	reply, _ := errors.AsType[*llmapi.StatusError](err)
	if reply == nil || reply.Status != http.StatusNotFound || isNotFound(err) ||
		strings.TrimSpace(reply.Body) == noRouteBody || strings.Contains(reply.Body, noProfileWords) {
		return err
	}
	if path != "capabilities" && path != "runs" && !isDown(c.send(ctx, http.MethodGet, "capabilities", nil)) {
		return err
	}
	return fmt.Errorf("%w: %w", errProxyOnly, err)
}

// isBusy reports whether Hermes is up, but has no room for more work.
func isBusy(err error) bool {
	return llmapi.Status(err) == http.StatusTooManyRequests || hasCode(err, codeActiveTurn) || errors.Is(err, errBusy)
}

// isDown reports whether Hermes is stopped, starting, shutting down or cut off from us. Unlike a
// wrong key or a bad certificate, these pass without anyone changing our settings.
func isDown(err error) bool {
	switch llmapi.Status(err) {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	case 520, 521, 522, 523, 524, 530: // Cloudflare's words for the same
		return true
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return false
	}
	_, requestFailed := errors.AsType[*url.Error](err)
	_, readFailed := errors.AsType[*net.OpError](err)
	return requestFailed || readFailed || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, llmapi.ErrUnreachable) || errors.Is(err, errUnresponsive) || errors.Is(err, errShuttingDown) || errors.Is(err, errNeverStarted) ||
		errors.Is(err, errProxyOnly)
}

// explain turns the error with which a turn ended into a failure. If the caller can wait and a later
// attempt may do better, the failure wraps [runtime.ErrUnavailable], and never [runtime.ErrInterrupted].
func (e *execution) explain(err error) error {
	interrupted := errors.Is(err, runtime.ErrInterrupted)
	switch {
	case err == nil:
		return nil
	case e.req.CanWait && !interrupted && isBusy(err):
		return runtime.Failf(errors.Join(runtime.ErrUnavailable, err), "Hermes is busy with other work.")
	case e.req.CanWait && (!interrupted && isDown(err) || errors.Is(err, errReplyLost)):
		return runtime.Failf(errors.Join(runtime.ErrUnavailable, err), "Hermes is not reachable.")
	case errors.Is(err, errReplyLost):
		return mayHaveStarted(err)
	}
	err = e.backend.endpoint.Explain(err)
	if e.req.Resubmit && e.run == "" && e.mayBeRunning && !interrupted {
		return runtime.Failf(errors.Join(runtime.ErrInterrupted, err), "%s The work was interrupted, and may or may not have started.", runtime.Explain(err))
	}
	return err
}

// explainOutage is [llmapi.Endpoint.Explain] with the same message, and it also wraps
// [runtime.ErrUnavailable] if Hermes is down or busy.
func (conn *connection) explainOutage(err error) error {
	explained := conn.endpoint.Explain(err)
	if isDown(err) || isBusy(err) {
		return runtime.Failf(errors.Join(runtime.ErrUnavailable, err), "%s", runtime.Explain(explained))
	}
	return explained
}
