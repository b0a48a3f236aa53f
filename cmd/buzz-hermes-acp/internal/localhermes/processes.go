package localhermes

import (
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/proc"
	"buzz-hermes-acp/runtime/followup"
)

// HasStarted reports whether Hermes is running a program with these arguments, as it does for an MCP server
// on stdio. Known is false if its processes cannot be seen.
func (h Hermes) HasStarted(args []string) (started, known bool) {
	if !SeesListeners || h.process == 0 || !isGateway(h.process) {
		return false, false
	}
	for _, p := range proc.All() {
		if own := p.Args(); len(own) == 0 || !slices.Equal(own[1:], args) {
			continue
		}
		for parent := p.Parent(); parent != 0; parent = parent.Parent() {
			if parent == h.process {
				return true, true
			}
		}
	}
	return false, true
}

// Processes is the [followup.ProcessTable] of a Hermes that runs on this machine.
func (h Hermes) Processes(pids []int) ([]followup.Sighting, error) {
	// Behind a proxy or in a container, Hermes may number its processes as this machine does not.
	if !SeesListeners || h.Place == Elsewhere || h.contained != 0 || h.IsBehindPort() {
		return nil, followup.ErrOutOfSight
	}
	var sightings []followup.Sighting
	for _, pid := range pids {
		p := proc.Process(pid)
		if start := p.Start(); start != "" {
			parent := p.Parent()
			sightings = append(sightings, followup.Sighting{PID: pid, Start: start, OfHermes: parent != 0 && (parent == h.process || isGateway(parent))})
		}
	}
	return sightings, nil
}
