package store

import "buzz-hermes-acp/runtime/nostr"

// Hops is each channel's count of the turns that agents asked for.
type Hops struct{ tx *Tx }

// HopsIn returns the [Hops] of a transaction.
func HopsIn(tx *Tx) Hops { return Hops{tx} }

// Count counts a channel's turns that agents asked for, and that have not expired by now.
func (t Hops) Count(channel nostr.ChannelID, now nostr.Timestamp) int {
	t.tx.exec(`DELETE FROM hops WHERE channel = ? AND expires_at BETWEEN 1 AND ?`, channel, now)
	return value[int](t.tx, `SELECT count(*) FROM hops WHERE channel = ?`, channel)
}

// Add records a turn that an agent asked for. With an expiry of zero it counts until it is cleared.
func (t Hops) Add(channel nostr.ChannelID, expiry nostr.Timestamp) {
	t.tx.exec(`INSERT INTO hops VALUES (?, ?)`, channel, expiry)
}

// DeleteLast takes back a channel's latest hop.
func (t Hops) DeleteLast(channel nostr.ChannelID) {
	t.tx.exec(`DELETE FROM hops WHERE rowid = (SELECT max(rowid) FROM hops WHERE channel = ?)`, channel)
}

// Clear forgets a channel's hops.
func (t Hops) Clear(channel nostr.ChannelID) {
	t.tx.exec(`DELETE FROM hops WHERE channel = ?`, channel)
}

// HopChain describes a channel's present series of hops.
type HopChain struct {
	LastPerson int64 // the position of the message by a person after which the series began
	Announced  bool  // the channel has been told that the limit is reached
}

// Chain returns a channel's chain, or the zero value.
func (t Hops) Chain(channel nostr.ChannelID) HopChain {
	chain, _ := first(t.tx, func(c *HopChain) []any { return []any{&c.LastPerson, &c.Announced} },
		`SELECT last_person, announced FROM hop_chains WHERE channel = ?`, channel)
	return chain
}

// PutChain saves a channel's chain.
func (t Hops) PutChain(channel nostr.ChannelID, c HopChain) {
	t.tx.exec(`INSERT OR REPLACE INTO hop_chains VALUES (?, ?, ?)`, channel, c.LastPerson, c.Announced)
}
