package hermes

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

// errReplyLost means that a submission was sent, and that Hermes's reply to it never came.
var errReplyLost = errors.New("the reply was lost")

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
		errors.Is(err, llmapi.ErrUnreachable) || errors.Is(err, errUnresponsive) || errors.Is(err, errShuttingDown) || errors.Is(err, errNeverStarted)
}

// canHandBack reports whether the caller will try the turn again after err.
func (e *execution) canHandBack(err error) bool { return e.req.CanWait && (isDown(err) || isBusy(err)) }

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
func (b *Backend) explainOutage(err error) error {
	explained := b.endpoint.Explain(err)
	if isDown(err) || isBusy(err) {
		return runtime.Failf(errors.Join(runtime.ErrUnavailable, err), "%s", runtime.Explain(explained))
	}
	return explained
}
