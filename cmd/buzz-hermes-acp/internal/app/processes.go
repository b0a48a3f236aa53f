package app

import (
	"context"
	"net/http"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/followup"
)

// processTable returns how Hermes's background processes can be seen.
func processTable(s settings.Files, client *http.Client, find func() localhermes.Hermes) followup.ProcessTable {
	if s.ServeURL != "" {
		return followup.RemoteTable(client, s.ServeURL, s.ServeToken)
	}
	return LocalProcesses(find)
}

// LocalProcesses returns the processes of the Hermes that find sees on this machine.
func LocalProcesses(find func() localhermes.Hermes) followup.ProcessTable {
	return func(_ context.Context, pids []int) ([]followup.Sighting, error) { return find().Processes(pids) }
}
