package daemon

import (
	"context"
	"errors"
	"fmt"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/tools/channeltools"
)

var errNotAJob = errors.New(`not posted: only a scheduled job may leave out "token". In Buzz, pass the one from your instructions; elsewhere, just answer`)

// jobCheck returns the check that a call with no token is a scheduled job's. Either Hermes shows a job
// making that very call, or no turn can be making it, as when a job is a script with no session.
func (d *daemon) jobCheck() channeltools.JobCheck {
	backend, sessions := d.app.Hermes(), d.app.SessionStore()
	return func(ctx context.Context, tool, text string) error {
		if d.app.Core.Provider == nil {
			switch caller, err := backend.Inspect().FindCaller(ctx, tool, text); {
			case err != nil:
				return fmt.Errorf("not posted: Hermes did not confirm that this call is a scheduled job's: %s", runtime.Explain(err))
			case caller == hermes.JobCaller:
				return nil
			case caller == hermes.TurnCaller:
				return errNotAJob
			}
		}
		// A turn's shell can make the call too, and no transcript shows that as a call of the tool.
		var inBuzz []store.Turn
		buzzErr := d.agent.Store.Read(func(tx *store.Tx) { inBuzz = store.TurnsIn(tx).All() })
		elsewhere, sessionsErr := hasLiveTurn(sessions)
		if len(inBuzz) > 0 || elsewhere {
			return errNotAJob
		}
		return errors.Join(buzzErr, sessionsErr)
	}
}

// hasLiveTurn reports whether a process is running a turn. A killed editor leaves its turn open, but not its lock.
func hasLiveTurn(db *store.Store) (bool, error) {
	var open []store.Turn
	if err := db.Read(func(tx *store.Tx) { open = store.TurnsIn(tx).All() }); err != nil {
		return false, err
	}
	for _, turn := range open {
		locked, err := db.TurnsLocked(turn.Conversation)
		if locked || err != nil {
			return locked, err
		}
	}
	return false, nil
}
