package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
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

// rpcError returns an error whose message is the whole explanation, since the harness discards data. Its
// data repeats that, since Toad shows only data.details.
func rpcError(code int, format string, args ...any) *sdk.RequestError {
	message := fmt.Sprintf(format, args...)
	return sdk.NewRequestError(code, message, struct {
		Details string `json:"details"`
	}{message})
}

func invalidParams(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return rpcError(codeInvalidParams, "%s cannot be a JSON %s.", strings.TrimSuffix("params."+wrong.Field, "."), wrong.Value)
	}
	return rpcError(codeInvalidParams, "The params are not valid: %v.", err)
}

// toRPCError turns any error into the one that the client gets. It logs unexpected errors in full,
// since the client gets only a summary.
func (s *server) toRPCError(method string, err error) *sdk.RequestError {
	code, message := codeInternal, runtime.Explain(err)
	ready, isRPCError := errors.AsType[*sdk.RequestError](err)
	switch {
	case isRPCError:
		code, message = ready.Code, ready.Message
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
	return rpcError(code, "%s", update.Truncate(message, maxErrorMessage))
}
