package approval

import (
	"context"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/poll"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// vote is an approver's answer to one request. The zero value is no answer.
type vote struct {
	by      nostr.PubKey
	approve bool
	how     runtime.How
}

// Wake makes a conversation's open requests look for their answers now.
func (a *Asker) Wake(id store.ConversationID) { a.poller.Wake(id) }

// awaitVote returns no vote if ctx ends first.
func (a *Asker) awaitVote(ctx context.Context, id store.ConversationID, request *nostr.Event, code string) (v vote) {
	a.poller.Until(ctx, id, func() bool {
		v = a.fetchVote(ctx, request, code)
		return v.by != ""
	})
	if v.by != "" {
		a.opts.Log.Info("approval decided", "by", v.by, "approved", v.approve, "request", request.ID)
	}
	return v
}

// fetchVote returns the first answer to a request. Among answers that are found together, a no wins.
func (a *Asker) fetchVote(ctx context.Context, request *nostr.Event, code string) (first vote) {
	dir := a.opts.Directory
	responses, err := poll.Fetch(ctx, dir, request, a.opts.Approvers, request.CreatedAt-message.ClockSlack)
	if err != nil {
		a.opts.Log.Debug("cannot look for an approval", "err", err)
	}
	for _, r := range responses {
		approve, ok := r.Emoji == "✅", r.Emoji == "✅" || r.Emoji == "❌"
		how := runtime.ByReaction
		if r.Emoji == "" {
			how = runtime.ByReply
			decision, parsed := ParseDecision(dir.StripMentions(r.Event))
			approve, ok = decision.Approve, parsed && decision.Code == code
		}
		if ok && !approve {
			return vote{by: r.PubKey, how: how}
		} else if ok && first.by == "" {
			first = vote{by: r.PubKey, approve: true, how: how}
		}
	}
	return first
}
