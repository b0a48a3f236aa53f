package localhermes

import (
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/proc"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/followup"
)

// IsGateway reports whether the process of a Hermes gateway was found.
func (h Hermes) IsGateway() bool { return SeesListeners && h.process != 0 && isGateway(h.process) }

// HasStarted reports whether [Hermes.Started] finds a program.
func (h Hermes) HasStarted(args []string) (started, known bool) {
	environments, known := h.Started(args)
	return len(environments) > 0, known
}

// Started returns the environment of each program that Hermes is running with these arguments, as it does for an
// MCP server on stdio. That of another user's program is empty. Known is false if its processes cannot be seen.
func (h Hermes) Started(args []string) (environments []settings.Values, known bool) {
	if !h.IsGateway() {
		return nil, false
	}
	for _, p := range proc.All() {
		if own := p.Args(); len(own) == 0 || !slices.Equal(own[1:], args) {
			continue
		}
		for parent := p.Parent(); parent != 0; parent = parent.Parent() {
			if parent == h.process {
				environments = append(environments, settings.FromEnviron(p.Environ()))
			}
		}
	}
	return environments, true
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
