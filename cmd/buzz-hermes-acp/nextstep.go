package main

import (
	"errors"
	"net/http"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/transport"
)

// nextStep returns a line to follow an error that a wrong address or key would cause, and "" for any other.
// The backend's own sentences leave its address out, since they may be posted in a channel.
func nextStep(a *app.App, err error) string {
	doctor := "`" + a.Source.Command("doctor") + "`"
	address := a.Core.HermesURL
	if a.Core.Provider != nil {
		address = a.Core.Provider.BaseURL
	}
	_, ofBackend := errors.AsType[*runtime.Failure](err)
	switch {
	case strings.Contains(err.Error(), doctor):
		return ""
	case errors.Is(err, relay.ErrNoAnswer):
		return "\nSee that the relay is up, and that " + string(settings.RelayURL) + " is right. " + doctor + " checks the set-up."
	case ofBackend && (transport.Cause(err) != "" || errors.Is(err, runtime.ErrUnauthorized) || errors.Is(err, llmapi.ErrNotAPI) || llmapi.Status(err) == http.StatusNotFound):
		return "\nThe address is " + address + ". " + doctor + " checks the set-up."
	}
	return ""
}

// explainedError is an error in the words that users are told.
type explainedError struct {
	text  string
	cause error
}

func (e explainedError) Error() string { return e.text }
func (e explainedError) Unwrap() error { return e.cause }
