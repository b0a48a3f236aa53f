package runtime

import (
	"errors"
	"fmt"

	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
)

var (
	// ErrDetached is the cause of a turn's context that leaves the run going for another process.
	ErrDetached = errors.New("the run was left for another process")
	// ErrShutdown is the cause of a turn's context that stops the run because the process is ending.
	ErrShutdown = errors.New("shutting down")
	// ErrInterrupted means that work was cut off, or may have been, and was not repeated.
	ErrInterrupted = errors.New("the work was interrupted")
	// ErrCannotSteer means that the text was not taken and should become a turn of its own.
	ErrCannotSteer = errors.New("the running turn cannot take another message")
	// ErrUnauthorized means that the backend refused our key.
	ErrUnauthorized = errors.New("the key was refused")
	// ErrUnknownChoice means that a model or reasoning effort is not one that the backend offers.
	ErrUnknownChoice = errors.New("not on offer")
)

// Failure keeps the sentence that users see apart from the cause that operators need.
type Failure struct {
	Notice string // one or two short sentences, safe to post in a channel
	Err    error  // for the log and for errors.Is; may be nil
}

// Failf builds a [Failure] around err.
func Failf(err error, format string, args ...any) error {
	return &Failure{Notice: fmt.Sprintf(format, args...), Err: err}
}

func (f *Failure) Error() string {
	if f.Err == nil {
		return f.Notice
	}
	return f.Notice + " (" + f.Err.Error() + ")"
}

func (f *Failure) Unwrap() error { return f.Err }

// Explain returns what a user is told about err.
func Explain(err error) string {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.Notice
	}
	if _, ok := errors.AsType[*panics.Error](err); ok {
		return "I hit an internal error; the log has the details."
	}
	if e, ok := errors.AsType[*store.Error](err); ok {
		return "My state " + e.Problem + "."
	}
	return err.Error()
}
