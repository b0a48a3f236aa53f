package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"buzz-hermes-acp/runtime"
)

// untilSignal returns a context that the first of the signals ends with [runtime.ErrShutdown].
// A second one kills the process.
func untilSignal(signals ...os.Signal) context.Context {
	ctx, end := context.WithCancelCause(context.Background())
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, signals...)
	go func() {
		<-caught
		signal.Reset(signals...)
		end(runtime.ErrShutdown)
	}()
	return ctx
}

func untilStopped() context.Context { return untilSignal(os.Interrupt, syscall.SIGTERM) }

// untilHangUp leaves Ctrl-C to the terminal front end, where it stops only the turn.
func untilHangUp() context.Context { return untilSignal(syscall.SIGTERM, syscall.SIGHUP) }
