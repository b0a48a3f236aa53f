package hermes

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/wait"
)

var (
	// errStreamStalled means that a run has moved on without its stream saying so.
	errStreamStalled = errors.New("the event stream has stalled")
	// errUnresponsive means that Hermes has given no sign of life for the whole timeout.
	errUnresponsive = errors.New("no sign of life")

	// clockOrigin lets a reading of the monotonic clock be kept in an atomic integer.
	clockOrigin = time.Now()
)

// liveness tells a run that is working quietly from a Hermes that has stopped answering.
// It is safe for concurrent use.
type liveness struct {
	obs      runtime.Observer
	isUp     func(context.Context) bool // asked when a check times out
	interval time.Duration              // the silence after which Hermes is checked
	timeout  time.Duration              // the silence after which it is given up
	last     atomic.Int64               // the last sign of life, as the time since clockOrigin
}

func (l *liveness) markAlive() { l.last.Store(int64(time.Since(clockOrigin))) }

// silence is the time since the last sign of life.
func (l *liveness) silence() time.Duration {
	return time.Since(clockOrigin) - time.Duration(l.last.Load())
}

// probe checks on Hermes once. The check gets only a part of the timeout, so that one dead
// connection cannot use all of it. The error wraps errUnresponsive once the timeout has passed.
func (l *liveness) probe(ctx context.Context, check func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, min(l.timeout/3, max(l.timeout-l.silence(), maxPause)))
	defer cancel()
	err := check(limited)
	switch {
	case err == nil || errors.Is(err, errStreamStalled):
		l.markAlive()
	case timedOut(err) && l.isUp(ctx):
		l.markAlive()
		return errBusy
	case l.silence() >= l.timeout:
		return runtime.Failf(errors.Join(errUnresponsive, err), "Hermes stopped answering in the middle of the work, which may still be going on there.")
	}
	return err
}

// watch probes Hermes in the background whenever a stream is quiet. Read the stream with the context
// that it returns, whose cause says why the stream was given up. stop ends the watch and waits for it.
func (l *liveness) watch(ctx context.Context, check func(context.Context) error) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer panics.Contain(ctx)
		defer close(done)
		for pause := l.interval - l.silence(); wait.For(ctx, pause); {
			pause = l.interval - l.silence()
			if pause > 0 {
				continue
			}
			switch err := l.probe(ctx, check); {
			case err == nil || errors.Is(err, errBusy):
				l.obs.Emit(runtime.Alive{})
			case errors.Is(err, errStreamStalled) || errors.Is(err, errUnresponsive):
				cancel(err)
			default:
				pause = min(l.interval, maxPause)
			}
		}
	}()
	return ctx, func() {
		cancel(nil)
		<-done
	}
}
