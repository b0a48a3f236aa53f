package profile

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// OpenOwnerDM opens a direct message with the owner, who cannot start one in Buzz 1.0, unless the agent's
// channels include it. They do even if the owner has hidden it. Nothing is said in it. After the relay has
// agreed or has refused for good, this process does not ask again.
func (pub *Publisher) OpenOwnerDM(ctx context.Context, owner nostr.PubKey, channels []directory.Channel) {
	exists := slices.ContainsFunc(channels, func(c directory.Channel) bool {
		return c.DM && len(c.Members) == 2 && slices.Contains(c.Members, owner)
	})
	if exists || pub.askedForDM.Swap(true) {
		return
	}
	_, err := pub.Directory.OpenDM(ctx, pub.Signer, owner, publishRetry)
	if err != nil && ctx.Err() == nil {
		pub.askedForDM.Store(relay.IsFinal(err))
		pub.Log.Info("cannot open a direct message with the owner", "err", err)
	}
}
