// Package panics turns a panic into an error, so that a bug ends one piece of work and not the process.
package panics

import (
	"errors"
	"fmt"
	"runtime/debug"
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
