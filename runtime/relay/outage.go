package relay

import (
	"context"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/retry"
)

// AwaitService returns once the relay answers a query of ours, even with a refusal that is final for an
// event, or when ctx ends. It reports whether it had to wait, as it does while the relay or the identity adapter is down.
// If so, it first calls onWait with the reason.
func (c *Client) AwaitService(ctx context.Context, onWait func(error)) (waited bool) {
	_ = retry.Run(ctx, retry.Policy{First: time.Second, Longest: 15 * time.Second}, func() error { // it fails only when ctx ends
		_, err := c.Query(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindProfile}, Authors: []nostr.PubKey{c.opts.Key.Public()}, Limit: 1})
		if err == nil || RefusedFor(err, Permanent, NotMember) {
			return nil
		}
		if !waited {
			onWait(err)
		}
		waited = true
		return err
	})
	return waited
}
