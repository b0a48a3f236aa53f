package app

import (
	"context"

	"buzz-hermes-acp/runtime/followup"
)

// processTable returns how Hermes's background processes can be seen.
func (a *App) processTable() followup.ProcessTable {
	return func(_ context.Context, pids []int) ([]followup.Sighting, error) {
		return a.LocalHermes().Processes(pids)
	}
}
