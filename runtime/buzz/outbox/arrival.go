package outbox

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// Arrivals returns some queued messages as the relay has them. It returns nil while any of their conversation's
// messages waits, or the first of them is refused. A message that waited long has been signed anew, under another
// id, so each must have a nonce to be known by. One that the relay does not have is returned as it is.
func (o *Outbox) Arrivals(ctx context.Context, id store.ConversationID, queued ...nostr.Event) ([]nostr.Event, error) {
	isFirst := func(item store.OutboxItem) bool { return sameNonce(message.Decode[body](item.Body).Event, queued[0]) }
	var waiting bool
	if err := o.opts.Store.Read(func(tx *store.Tx) {
		items := store.OutboxIn(tx)
		_, waiting = items.First(store.Queue{Conversation: id})
		waiting = waiting || items.LastRefusal(id, 0) != "" && slices.ContainsFunc(items.All(), isFirst)
	}); err != nil || waiting {
		return nil, err
	}
	arrived := slices.Clone(queued)
	for i, e := range queued {
		filter := nostr.Filter{IDs: []nostr.ID{e.ID}, Channels: []nostr.ChannelID{e.Channel()}}
		found, err := o.opts.Relay.Query(ctx, filter)
		if err == nil && len(found) == 0 {
			filter.IDs, filter.Authors, filter.Kinds, filter.Since = nil, []nostr.PubKey{e.PubKey}, nostr.MessageKinds(), e.CreatedAt
			found, err = o.opts.Relay.QueryAll(ctx, filter)
		}
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(found, func(f nostr.Event) bool { return sameNonce(f, e) }); at >= 0 {
			arrived[i] = found[at]
		}
	}
	return arrived, nil
}

func sameNonce(a, b nostr.Event) bool { return a.Tags.Has("nonce", b.Tags.Value("nonce")) }
