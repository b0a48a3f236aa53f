package buzz

import (
	"context"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/prompt"
	"buzz-hermes-acp/runtime/store"
)

// expiredNotice answers a request that is too old to act on without asking whether it is still wanted.
const expiredNotice = "I was away when you asked, and more than 24 hours have passed, so I have not run this. Please ask again if you still want it."

// takeExpired deals with a message of an expired [Batch]. Only what stops or corrects work that is
// still open is carried out. A request gets a notice, and any other command is dropped.
func (in *intake) takeExpired(ctx context.Context, r message.Request, said parsedMessage) error {
	var state store.ClaimState
	var hasWork bool
	if err := in.db.Read(func(tx *store.Tx) { state, hasWork = store.ClaimsIn(tx).State(r.ID), in.asStop(r).hasWork(tx) }); err != nil {
		return err
	}
	switch {
	case state.Open(), said.mayStop() && hasWork:
		return in.take(ctx, r, said)
	case state != store.Unclaimed, isControl(in.dir, &r.Event):
		return nil
	}
	return in.decline(ctx, r)
}

// decline posts [expiredNotice], unless the request has an answer from a process with another state.
func (in *intake) decline(ctx context.Context, r message.Request) error {
	id, requests := in.scope.Conversation(r.Place), []message.Request{r}
	ours, err := in.dir.Query(ctx, message.DedupFilters(in.dir.Self(), r.Place, requests)...)
	if err != nil || in.fetcher.Settled(ctx, prompt.Turn{Conversation: id, Requests: requests}, ours)[r.ID] {
		return err
	}
	loadRecipients(ctx, in.dir, requests)
	return in.db.Write(func(tx *store.Tx) {
		if store.ClaimsIn(tx).State(r.ID) == store.Unclaimed {
			dismissRequest(tx, id, r)
			in.sink.postFailure(tx, id, requests, expiredNotice, failedWork{})
		}
	})
}
