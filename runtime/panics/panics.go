// Package panics turns a panic into an error, so that a bug ends one piece of work and not the process.
package panics

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
)

// Error is a recovered panic. Its text has the stack, so it is for the log and not for users.
type Error struct {
	Value any
	Stack []byte
}

func (e *Error) Error() string { return fmt.Sprintf("panic: %v\n%s", e.Value, e.Stack) }

// Is reports whether err stems from a panic.
func Is(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}

// Catch returns what f returns, or an [*Error] if f panics.
func Catch[T any](f func() (T, error)) (result T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = &Error{Value: p, Stack: debug.Stack()}
		}
	}()
	return f()
}

// Recover passes a panic to report as an [*Error]. It must be deferred.
func Recover(report func(error)) {
	if p := recover(); p != nil {
		report(&Error{Value: p, Stack: debug.Stack()})
	}
}

type handlerKey struct{}

// WithHandler returns a context under which [Contain] passes panics to handle.
func WithHandler(ctx context.Context, handle func(error)) context.Context {
	return context.WithValue(ctx, handlerKey{}, handle)
}

// Contain is deferred at the top of a goroutine. It passes a panic to the handler of ctx, so that one agent's
// bug does not end a process that runs others. Under a context with no handler, the panic goes on.
func Contain(ctx context.Context) {
	handle, ok := ctx.Value(handlerKey{}).(func(error))
	if !ok {
		return
	}
	if p := recover(); p != nil {
		handle(&Error{Value: p, Stack: debug.Stack()})
	}
}

// Contained returns f with [Contain] at its top.
func Contained(ctx context.Context, f func()) func() {
	return func() {
		defer Contain(ctx)
		f()
	}
}

// Start runs work in a [Contained] goroutine. Stop ends its context and waits for it, and may be called twice.
func Start(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var working sync.WaitGroup
	working.Go(Contained(ctx, func() { work(ctx) }))
	return func() {
		cancel()
		working.Wait()
	}
}
