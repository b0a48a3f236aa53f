package store

import "buzz-hermes-acp/runtime/nostr"

// WebhookRequest is somebody's word, not yet checked, that an event may be for the agent.
type WebhookRequest struct {
	Event      nostr.ID
	Channel    nostr.ChannelID
	ReceivedAt Millis
}

// WebhookRequests is the queue of the webhook's requests.
type WebhookRequests struct{ tx *Tx }

// WebhookRequestsIn returns the [WebhookRequests] of a transaction.
func WebhookRequestsIn(tx *Tx) WebhookRequests { return WebhookRequests{tx} }

// Add stores a request, unless the same one waits already.
func (t WebhookRequests) Add(channel nostr.ChannelID, event nostr.ID) {
	t.tx.exec(`INSERT OR IGNORE INTO webhook_requests (event, channel, received_at) VALUES (?, ?, ?)`, event, channel, now())
}

// All returns the stored requests in order of arrival.
func (t WebhookRequests) All() []WebhookRequest {
	return all(t.tx, func(r *WebhookRequest) []any { return []any{&r.Event, &r.Channel, &r.ReceivedAt} },
		`SELECT event, channel, received_at FROM webhook_requests ORDER BY seq`)
}

// Count counts the stored requests.
func (t WebhookRequests) Count() int {
	return value[int](t.tx, `SELECT count(*) FROM webhook_requests`)
}

// Delete removes a request that has been dealt with.
func (t WebhookRequests) Delete(r WebhookRequest) {
	t.tx.exec(`DELETE FROM webhook_requests WHERE event = ? AND channel = ?`, r.Event, r.Channel)
}
