package settings

import "runtime"

const (
	maxTurnsName Name = "BUZZ_HERMES_MAX_TURNS"
	// Hermes has a thread for each core and spareThreads more, and by default refuses a run beyond hermesMaxRuns.
	spareThreads, hermesMaxRuns = 4, 10
)

// maxTurns returns how many turns run at once. The default suits a Hermes on two cores, and grows with
// the cores of one that is on this machine.
func (s Source) maxTurns(r *reader) int {
	turns := r.number(maxTurnsName, 1)
	if r.given(maxTurnsName) != "" {
		return turns
	}
	core, _ := s.Core() // its problems are reported where it is read for use
	if core.Provider != nil || placeOf(core.HermesURL).host != "localhost" {
		return turns
	}
	return max(turns, min(runtime.GOMAXPROCS(0)+spareThreads, hermesMaxRuns))
}

// turnsAhead returns how many more turns than maxTurns may wait in Hermes for a thread. It leaves one of
// Hermes's runs to its other clients. A limit that the user has set is never passed.
func (s Source) turnsAhead(r *reader, maxTurns int) int {
	if core, _ := s.Core(); core.Provider != nil || r.given(maxTurnsName) != "" {
		return 0
	}
	return max(0, hermesMaxRuns-1-maxTurns)
}
