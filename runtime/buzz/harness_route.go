package buzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/prompt"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/wait"
)

// guestTimeout is how long a prompt waits for guests' answers. After that their turns go on without it,
// since the harness has members' messages wait behind a prompt.
const guestTimeout = 5 * time.Second

// handle answers a prompt of the harness.
func (ro *router) handle(ctx context.Context, b Batch, emit func(runtime.Event)) (runtime.Result, error) {
	began := time.Now()
	routed, superseded, err := ro.routePrompt(ctx, &b)
	var refusals []string
	if err == nil {
		refusals, err = ro.takeOthers(ctx, routed, false)
	}
	if err != nil {
		return cancelledOr(ctx, runtime.Result{}, err)
	}
	if ro.members.sink.needsPrompt() {
		for _, refusal := range refusals {
			emit(runtime.Text(refusal + "\n\n"))
		}
	}
	members := harnessPrompt{intake: ro.members, requests: routed[rights.Member], superseded: superseded, began: began, gone: b.HarnessGone}
	res, err := members.answer(ctx, emit)
	if err == nil {
		ro.awaitOthers(ctx, slices.Concat(routed[rights.None], routed[rights.Guest]), began)
	}
	return cancelledOr(ctx, res, err)
}

// awaitOthers waits a little for the replies to requests that are no member's. None is streamed, since a
// harness that posts streamed text would post it without our tags.
func (ro *router) awaitOthers(ctx context.Context, requests []message.Request, began time.Time) {
	ctx, cancel := context.WithDeadline(ctx, began.Add(guestTimeout))
	defer cancel()
	isOpen := func(r message.Request) bool {
		state, _ := readClaimState(ro.db, r.ID) // the scheduler reports a store that fails
		return state.Open()
	}
	for slices.ContainsFunc(requests, isOpen) {
		if !wait.For(ctx, elsewherePoll) {
			return
		}
	}
	for _, id := range ro.members.conversations(requests) {
		_ = ro.members.sink.flush(ctx, id, began) // the outbox sends what is left
	}
}

// steer takes the message that the harness offers during a turn. One that is no member's is accepted
// too, or the harness would cancel a member's turn for it.
func (ro *router) steer(ctx context.Context, b Batch) error {
	if len(b.Events) != 1 {
		return runtime.ErrCannotSteer
	}
	ctx, cancel := context.WithTimeout(ctx, steerTimeout)
	defer cancel()
	routed, _, err := ro.routePrompt(ctx, &b)
	if err == nil {
		_, err = ro.takeOthers(ctx, routed, false)
	}
	if err != nil || len(routed[rights.Member]) == 0 {
		return err
	}
	return ro.members.steerRequest(ctx, routed[rights.Member][0])
}

// routePrompt routes all of a batch. The members' requests are the continued and then the current ones,
// each with what the model should see of the others. Superseded are those that the current ones replace.
// The harness cancels work for anybody's message, but only a member's replaces a member's request.
func (ro *router) routePrompt(ctx context.Context, b *Batch) (routed routes, superseded []message.Request, err error) {
	if err := ro.confirm(ctx, b); err != nil {
		return nil, nil, err
	}
	replaced, err1 := ro.route(ctx, b, b.Superseded)
	interrupted, err2 := ro.route(ctx, b, b.Continued)
	routed, err3 := ro.route(ctx, b, b.Events)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, nil, err
	}
	superseded, continued, current := replaced[rights.Member], interrupted[rights.Member], routed[rights.Member]
	if len(current) == 0 && ro.admission.Rights.Enforced() {
		superseded, continued = nil, slices.Concat(superseded, continued)
	}
	forUs := func(r message.Request) bool { return isControl(ro.dir, &r.Event) }
	excerpts := func(requests []message.Request) []nostr.Event {
		return prompt.Excerpts(slices.DeleteFunc(slices.Clone(requests), forUs))
	}
	for i := range slices.Backward(current) {
		if !forUs(current[i]) {
			current[i].Superseded = excerpts(superseded)
			break
		}
	}
	for i := range continued {
		continued[i].Resumed, continued[i].Newer = true, excerpts(current)
	}
	routed[rights.Member] = slices.Concat(continued, current)
	// A cancel ends no guest's request, but it may have come before one was claimed.
	routed[rights.Guest] = slices.Concat(replaced[rights.Guest], interrupted[rights.Guest], routed[rights.Guest])
	return routed, superseded, nil
}

// confirm checks that the relay has the events of a prompt whose text could not vouch for them.
func (ro *router) confirm(ctx context.Context, b *Batch) error {
	if !b.Unconfirmed {
		return nil
	}
	var ids []nostr.ID
	for _, e := range slices.Concat(b.Superseded, b.Continued, b.Events) {
		ids = append(ids, e.ID)
	}
	found, err := ro.dir.Query(ctx, nostr.Filter{IDs: ids})
	if err != nil {
		return fmt.Errorf("cannot confirm the prompt's events with the relay: %w", err)
	}
	for _, id := range ids {
		if !slices.ContainsFunc(found, func(e nostr.Event) bool { return e.ID == id }) {
			return fmt.Errorf("the relay does not have event %s, which the prompt names", id)
		}
	}
	return nil
}
