package directory

import (
	"context"
	"fmt"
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

// FetchIsDM reports whether a channel is a direct message. If the relay does not answer it fails,
// since a wrong guess would split a conversation's memory.
func (d *Directory) FetchIsDM(ctx context.Context, id nostr.ChannelID) (bool, error) {
	if dm, ok := d.dms.Get(id); ok || d.Offline() {
		return dm, nil
	}
	c, err := d.FetchChannel(ctx, id)
	if err != nil {
		return false, fmt.Errorf("cannot ask the relay what kind of channel this is: %w", err)
	}
	return c.DM, nil
}
