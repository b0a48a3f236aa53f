package hermes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
	"buzz-hermes-acp/runtime/wait"
)

// state is a run's status as the API spells it.
type state string

const (
	waiting     state = "waiting_for_approval"
	completed   state = "completed"
	failed      state = "failed"
	cancelled   state = "cancelled"
	interrupted state = "interrupted"
	// orphaned is a run that a restart cut off, and that blocks its session until it is resolved.
	orphaned state = "unknown"
	// forgotten is our name for a run that Hermes no longer knows.
	forgotten state = "forgotten"
)

const approvalRequest = "approval.request"

// status is a run's status or its terminal event, which have the same fields.
type status struct {
	state  state
	fields gjson.Result
}

func (s status) over() bool {
	return slices.Contains([]state{completed, failed, cancelled, interrupted, orphaned, forgotten}, s.state)
}

// asking reports whether the last thing that the run did was to ask for an approval, as far as
// the status tells. The state alone stays the same after a request has timed out.
func (s status) asking() bool {
	return s.state == waiting && cmp.Or(s.lastEvent(), approvalRequest) == approvalRequest
}

func (s status) lastEvent() string { return s.fields.Get("last_event").Str }

// updated is by Hermes's clock, or 0 if the status does not say.
func (s status) updated() float64 { return s.fields.Get("updated_at").Num }

// controls returns the requests that the status names by id, and whether it names them at all.
func (s status) controls() (controls []control, named bool) {
	if list := s.fields.Get("pending_controls"); list.Exists() {
		for _, c := range list.Array() {
			controls = append(controls, readControl(c))
		}
		return controls, true
	}
	c := readControl(s.fields.Get("approval"))
	if c.id != "" && s.asking() {
		controls = append(controls, c)
	}
	return controls, c.id != ""
}

// control is a request on which a run waits: an approval, or a question of the model's.
type control struct {
	id         string          // "" on old servers
	generation json.RawMessage // on durable servers, to be echoed
	question   bool
	command    string
	reason     string
	at         float64 // by Hermes's clock
}

func readControl(c gjson.Result) control {
	return control{
		id: cmp.Or(c.Get("prompt_id").Str, c.Get("request_id").Str), generation: json.RawMessage(c.Get("execution_generation").Raw),
		question: c.Get("kind").Str == "clarify" || c.Get("event").Str == "clarify.request",
		command:  c.Get("command").Str, reason: c.Get("description").Str, at: c.Get("timestamp").Num,
	}
}

func (b *Backend) status(ctx context.Context, run runtime.RunID) (status, error) {
	reply, err := b.get(ctx, runPath(run))
	if unknown(err) {
		return status{state: forgotten}, nil
	}
	s := status{state(reply.Get("status").Str), reply}
	if err == nil && s.state == "" {
		err = provider.ErrNotAPI
	}
	if s.state == interrupted && reply.Get("admission_id").Exists() { // as the first durable servers spell it
		s.state = orphaned
	}
	return s, err
}

// Stop implements [runtime.Backend]. It also unblocks the session of a run that a restart cut off.
func (b *Backend) Stop(ctx context.Context, run runtime.RunID) error {
	going, err := b.askToStop(ctx, run)
	if going {
		err = b.awaitEnd(ctx, run)
	}
	return b.endpoint.Explain(err)
}

// askToStop reports whether there is a run to wait for.
func (b *Backend) askToStop(ctx context.Context, run runtime.RunID) (bool, error) {
	_, err := persist(ctx, repeatable, func() (gjson.Result, error) { return b.call(ctx, http.MethodPost, runPath(run)+"/stop", nil) })
	switch provider.Status(err) {
	case http.StatusNotFound:
		return false, nil
	case http.StatusConflict: // it is not being executed; its status says why
		return true, nil
	}
	return err == nil, err
}

func (b *Backend) awaitEnd(ctx context.Context, run runtime.RunID) error {
	for pace := pacing(maxPause / 10); ; {
		s, err := persist(ctx, repeatable, func() (status, error) { return b.status(ctx, run) })
		switch {
		case err != nil && ctx.Err() == nil:
			return err
		case s.over():
			return b.unblock(ctx, run, s)
		case !wait.For(ctx, pace.NextBackOff()):
			return runtime.Failf(ctx.Err(), "Hermes has not stopped the run yet.")
		}
	}
}

// unblock lets the session of an orphaned run go on. The run itself is not repeated.
func (b *Backend) unblock(ctx context.Context, run runtime.RunID, s status) error {
	if s.state != orphaned {
		return nil
	}
	body := []byte(s.fields.Get("{admission_id,execution_generation}").Raw)
	_, err := persist(ctx, repeatable, func() (gjson.Result, error) {
		return b.call(ctx, http.MethodPost, runPath(run)+"/resolve-unknown", body)
	})
	if status := provider.Status(err); status == http.StatusConflict || status == http.StatusNotFound {
		return nil // somebody else was first, or this server has no way to do it
	}
	return err
}

// Steer implements [runtime.Backend]. It is tried once, as a repeat could deliver the text twice.
func (b *Backend) Steer(ctx context.Context, run runtime.RunID, text string) error {
	c, err := b.capabilities(ctx)
	switch {
	case err != nil:
		return errors.Join(runtime.ErrCannotSteer, b.endpoint.Explain(err))
	case !c.steering || utf8.RuneCountInString(text) > maxText:
		return runtime.ErrCannotSteer
	}
	_, err = b.call(ctx, http.MethodPost, runPath(run)+"/steer", map[string]string{"input": text})
	if err != nil && !lost(err) && provider.Status(err) != http.StatusInternalServerError {
		return fmt.Errorf("%w: %w", runtime.ErrCannotSteer, err)
	}
	return b.endpoint.Explain(err)
}
