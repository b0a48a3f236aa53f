package store

import "buzz-hermes-acp/runtime/nostr"

// Hops counts a channel's turns that agents asked for, and that have not expired by now.
func (tx *Tx) Hops(channel nostr.ChannelID, now nostr.Timestamp) int {
	tx.exec(`DELETE FROM hops WHERE channel = ? AND expires_at BETWEEN 1 AND ?`, channel, now)
	return value[int](tx, `SELECT count(*) FROM hops WHERE channel = ?`, channel)
}

// AddHop records a turn that an agent asked for. With an expiry of zero it counts until it is cleared.
func (tx *Tx) AddHop(channel nostr.ChannelID, expiry nostr.Timestamp) {
	tx.exec(`INSERT INTO hops VALUES (?, ?)`, channel, expiry)
}

// DeleteLastHop takes back a channel's latest hop.
func (tx *Tx) DeleteLastHop(channel nostr.ChannelID) {
	tx.exec(`DELETE FROM hops WHERE rowid = (SELECT max(rowid) FROM hops WHERE channel = ?)`, channel)
}

// ClearHops forgets a channel's hops.
func (tx *Tx) ClearHops(channel nostr.ChannelID) {
	tx.exec(`DELETE FROM hops WHERE channel = ?`, channel)
}

// HopChain describes a channel's present series of hops.
type HopChain struct {
	LastPerson int64 // the position of the message by a person after which the series began
	Announced  bool  // the channel has been told that the limit is reached
}

// HopChain returns a channel's chain, or the zero value.
func (tx *Tx) HopChain(channel nostr.ChannelID) HopChain {
	chain, _ := first(tx, func(c *HopChain) []any { return []any{&c.LastPerson, &c.Announced} },
		`SELECT last_person, announced FROM hop_chains WHERE channel = ?`, channel)
	return chain
}

// PutHopChain saves a channel's chain.
func (tx *Tx) PutHopChain(channel nostr.ChannelID, c HopChain) {
	tx.exec(`INSERT OR REPLACE INTO hop_chains VALUES (?, ?, ?)`, channel, c.LastPerson, c.Announced)
}
