package hermes

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/wait"
)

var (
	// errFrozen means that a run has moved on without its stream saying so.
	errFrozen = errors.New("the event stream is frozen")
	errSilent = errors.New("no sign of life")

	epoch = time.Now()
)

// pulse is when Hermes last gave a sign of life. It is safe for concurrent use.
type pulse struct{ last atomic.Int64 }

func (p *pulse) beat() { p.last.Store(int64(time.Since(epoch))) }

func (p *pulse) silence() time.Duration { return time.Since(epoch) - time.Duration(p.last.Load()) }

// probe makes one check on Hermes. It has a part of the turn's patience, so that one dead
// connection cannot use all of it. The error wraps errSilent once none is left.
func (t *turn) probe(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, min(t.patience/3, max(t.patience-t.life.silence(), maxPause)))
	defer cancel()
	err := check(ctx)
	switch {
	case err == nil || errors.Is(err, errFrozen):
		t.life.beat()
	case t.life.silence() >= t.patience:
		return runtime.Failf(errors.Join(errSilent, err), "Hermes stopped answering in the middle of the work, which may still be going on there.")
	}
	return err
}

// watch checks on Hermes whenever a stream is quiet. The context that it returns is for that
// stream, and ends with the reason to give it up. stop waits for the watcher.
func (t *turn) watch(ctx context.Context, check func(context.Context) error) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for pause := t.quiet - t.life.silence(); wait.For(ctx, pause); {
			if pause = t.quiet - t.life.silence(); pause > 0 {
				continue
			}
			switch err := t.probe(ctx, check); {
			case err == nil:
				t.obs.Emit(runtime.Alive{})
			case errors.Is(err, errFrozen) || errors.Is(err, errSilent):
				cancel(err)
			default:
				pause = min(t.quiet, maxPause)
			}
		}
	}()
	return ctx, func() {
		cancel(nil)
		<-done
	}
}
