package relay

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"buzz-hermes-acp/runtime/nostr"
)

// OpenDM publishes a signed event of the kind [nostr.KindOpenDM], and returns the direct message between
// its author and the keys that it tags. The relay makes that unless there is one. It names the channel
// only once, so each attempt needs an event of its own.
func (c *Client) OpenDM(ctx context.Context, e nostr.Event) (nostr.ChannelID, error) {
	ack, err := c.publishForAck(ctx, e, forAnswers)
	if err != nil {
		return "", err
	}
	var opened struct {
		Channel nostr.ChannelID `json:"channel_id"`
	}
	if json.Unmarshal([]byte(strings.TrimPrefix(ack, "response:")), &opened) != nil || opened.Channel == "" {
		return "", fmt.Errorf("%w: it names no channel", errUnexpected)
	}
	return opened.Channel, nil
}
