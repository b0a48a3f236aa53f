package buzz

import (
	"context"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// TakeApprovalAnswer deals with a message if it answers a request for approval or nearly does, and reports
// whether it did. It comes before every other rule, since an approver need not be someone who may ask.
func (a *Admission) TakeApprovalAnswer(ctx context.Context, e *nostr.Event, dm bool) (bool, error) {
	if a.approvals == nil {
		return false, nil
	}
	return a.approvals.Replies.Take(ctx, e, dm)
}

// takeUnknownCode deals with "approve CODE" or "deny CODE" that [Admission.TakeApprovalAnswer] has left.
func (a *Admission) takeUnknownCode(ctx context.Context, r message.Request) error {
	id := a.scope.Conversation(r.Place)
	if a.approvals == nil {
		return a.db.Write(func(tx *store.Tx) { dismissAnswer(tx, id, r) })
	}
	return a.approvals.Replies.TakeUnknownCode(ctx, id, r)
}
