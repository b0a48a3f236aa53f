package daemon

import (
	"context"
	"errors"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/wait"
)

// reportGuests logs once whether the guests' Hermes is safe, as soon as that is up. Each guest's turn has a check of its own.
func (d *daemon) reportGuests(ctx context.Context) {
	if d.Buzz.Guests.URL == "" || !d.takesRequests() {
		return
	}
	guests, nextPause := d.app.GuestHermes(d.Buzz.Guests), retry.Policy{First: downInterval, Longest: upInterval}.Pauses()
	err := guests.Verify(ctx)
	for errors.Is(err, runtime.ErrUnavailable) && wait.For(ctx, nextPause()) {
		err = guests.Verify(ctx)
	}
	if unsafe, ok := errors.AsType[*hermes.UnsafeError](err); ok {
		d.app.Log.Error(unsafe.Error(), "url", d.Buzz.Guests.URL)
	} else if err == nil {
		d.app.Log.Info("the guests' Hermes has only safe toolsets", "url", d.Buzz.Guests.URL)
	}
}
