package buzz

import (
	"context"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// The harness gives no reason with a cancel. It may mean the owner's !cancel, or be followed at once by
// a prompt that continues the work. Only time tells the two apart.

const (
	// continueTimeout is how long the harness has to ask for cancelled work again, before the asker is told.
	continueTimeout = time.Minute
	// oldestCancel is the age at which a cancel is no longer worth a notice.
	oldestCancel = 24 * time.Hour

	cancelledNotice = "This request was cancelled before I had finished. Please ask again if you still want it."
)

// announceCancelled tells the authors of requests that the harness has dropped, until ctx ends.
func (in *intake) announceCancelled(ctx context.Context) {
	untold := func(tx *store.Tx) []store.Claim {
		return store.ClaimsIn(tx).UntoldCancelled(store.MillisOf(time.Now().Add(-oldestCancel)), store.MillisOf(time.Now().Add(-continueTimeout)))
	}
	for wait.For(ctx, continueTimeout) {
		var claims []store.Claim
		_ = in.db.Read(func(tx *store.Tx) { claims = untold(tx) }) // the scheduler reports a store that fails
		if len(claims) == 0 {
			continue
		}
		for _, r := range message.Requests(claims) {
			loadRecipients(ctx, in.dir, []message.Request{r})
		}
		_ = in.db.Write(func(tx *store.Tx) { // another process may have been quicker, so they are read again
			for _, c := range untold(tx) {
				in.sink.postFailure(tx, c.Conversation, []message.Request{requestOf(c)}, cancelledNotice, failedWork{})
				markCancelTold(tx, c)
			}
		})
	}
}
