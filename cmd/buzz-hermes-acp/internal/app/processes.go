package app

import (
	"context"

	"buzz-hermes-acp/runtime/followup"
)

// processTable returns how Hermes's background processes can be seen.
func (a *App) processTable() followup.ProcessTable {
	if s := a.Core.Files; s.ServeURL != "" {
		return followup.RemoteTable(a.http, s.ServeURL, s.ServeToken)
	}
	return a.LocalProcesses
}

// LocalProcesses is the [followup.ProcessTable] of this machine.
func (a *App) LocalProcesses(_ context.Context, pids []int) ([]followup.Sighting, error) {
	return a.LocalHermes().Processes(pids)
}
