package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
)

const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603
	codeCancelled      = -32800
	codeLoginNeeded    = -32000
	codeNotFound       = -32002
	// codeNotSteered makes the harness queue the message, where -32601 makes it cancel the turn.
	codeNotSteered = -32000

	// maxErrorMessage keeps an error short enough for the harness to quote in a channel.
	maxErrorMessage = 2000
)

// refuse returns an error whose message is the whole explanation, since the harness discards data.
func refuse(code int, format string, args ...any) *sdk.RequestError {
	return sdk.NewRequestError(code, fmt.Sprintf(format, args...), nil)
}

func invalidParams(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return refuse(codeInvalidParams, "%s cannot be a JSON %s.", strings.TrimSuffix("params."+wrong.Field, "."), wrong.Value)
	}
	return refuse(codeInvalidParams, "The params are not valid: %v.", err)
}

// explain turns any error into what the client is told, and logs the causes that this leaves out.
func (s *server) explain(method string, err error) *sdk.RequestError {
	code, message := codeInternal, runtime.Explain(err)
	refusal, refused := errors.AsType[*sdk.RequestError](err)
	switch {
	case refused:
		code, message = refusal.Code, refusal.Message
	case errors.Is(err, runtime.ErrUnauthorized):
		code = codeLoginNeeded
	case errors.Is(err, runtime.ErrUnknownChoice):
		code = codeInvalidParams
	case errors.Is(err, runtime.ErrNoSession):
		code = codeNotFound
	case errors.Is(err, context.Canceled):
		code, message = codeCancelled, "The request was cancelled."
	default:
		s.options().Log.Error("request failed", "method", method, "err", s.options().Mask(err.Error()))
	}
	// On these phrases the harness drops the message and tells its author to log in to another product.
	message = strings.NewReplacer("Re-authenticate", "Authenticate again", "API Error: 401", "HTTP 401").Replace(s.options().Mask(message))
	return refuse(code, "%s", clip(message, maxErrorMessage))
}

// guarded turns a panic into an error, so that it costs one request and not the process.
func guarded[T any](f func() (T, error)) (result T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = runtime.Failf(fmt.Errorf("panic: %v\n%s", p, debug.Stack()), "I hit an internal error; the log has the details.")
		}
	}()
	return f()
}
