package daemon

import (
	"context"
	"errors"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/retry"
)

// reportProfile logs an error if the agent's URL does not lead to the Hermes profile that it names.
// It waits for a Hermes that is down.
func (d *daemon) reportProfile(ctx context.Context) {
	if d.app.Core.Provider != nil {
		return
	}
	backend := d.app.Hermes()
	_ = retry.Run(ctx, retry.Policy{First: 5 * time.Second, Longest: 5 * time.Minute}, func() error { // it fails only when ctx ends
		err := backend.Inspect().CheckProfile(ctx)
		if errors.Is(err, hermes.ErrNoProfile) {
			d.app.Log.Error(runtime.Explain(err) + " `doctor` says how to fix that.")
			return nil
		}
		return err
	})
}
