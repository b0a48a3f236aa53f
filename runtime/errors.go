package runtime

import (
	"errors"
	"fmt"

	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
)

var (
	// ErrDetached is the cause with which a [Lease] tells a backend to leave the run going, for another process.
	ErrDetached = errors.New("the run was left for another process")
	// ErrShutdown is the cause of a prompt's context that ends because the process does, and not because its client cancelled it.
	ErrShutdown = errors.New("shutting down")
	// ErrInterrupted means that work was cut off, or may have been, and was not repeated.
	ErrInterrupted = errors.New("the work was interrupted")
	// ErrUnavailable means that the backend is down, starting or busy, and that the turn should be
	// tried again later. See [Request.CanWait].
	ErrUnavailable = errors.New("the backend is not available")
	// ErrCannotSteer means that the text was not taken and should become a turn of its own.
	ErrCannotSteer = errors.New("the running turn cannot take another message")
	// ErrUnauthorized means that the backend refused our key.
	ErrUnauthorized = errors.New("the key was refused")
	// ErrBadCommand means that a slash command cannot be carried out, for the reason that the user is given.
	ErrBadCommand = errors.New("the command was not carried out")
	// ErrUnknownChoice means that a model or reasoning effort is not one that the backend offers.
	ErrUnknownChoice = errors.New("not on offer")
)

// Failure keeps the sentence that users see apart from the cause that operators need.
type Failure struct {
	Message string // one or two short sentences, safe to post in a channel
	Err     error  // for the log and for errors.Is; may be nil
}

// Failf builds a [Failure] around err.
func Failf(err error, format string, args ...any) error {
	return &Failure{Message: fmt.Sprintf(format, args...), Err: err}
}

func (f *Failure) Error() string {
	if f.Err == nil {
		return f.Message
	}
	return f.Message + " (" + f.Err.Error() + ")"
}

func (f *Failure) Unwrap() error { return f.Err }

// causeOf strips the users' sentence from a failure, which would otherwise be logged twice.
func causeOf(err error) error {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.Err
	}
	return err
}

// Explain returns what a user is told about err.
func Explain(err error) string {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.Message
	}
	if panics.Is(err) {
		return "I hit an internal error; the log has the details."
	}
	if e, ok := errors.AsType[*store.Error](err); ok {
		return "My state " + e.Problem + "."
	}
	return err.Error()
}
