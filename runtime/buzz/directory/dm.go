package directory

import (
	"context"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// OpenDM returns the agent's direct message with somebody, which the relay makes unless there is one.
// It tries for as long as timeout lasts.
func (d *Directory) OpenDM(ctx context.Context, signer *message.Signer, with nostr.PubKey, timeout time.Duration) (nostr.ChannelID, error) {
	dm, err := relay.Retry(ctx, timeout, func() (nostr.ChannelID, error) {
		return d.opts.Relay.OpenDM(ctx, signer.Sign(message.OpenDM(with)))
	})
	if err == nil {
		d.SetDM(dm, true)
	}
	return dm, err
}
