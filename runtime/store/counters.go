package store

// Hops counts a channel's agent-triggered turns that have not expired by now, in Unix seconds.
func (tx *Tx) Hops(channel string, now int64) int {
	tx.exec(`DELETE FROM hops WHERE channel = ? AND expires_at BETWEEN 1 AND ?`, channel, now)
	return value[int](tx, `SELECT count(*) FROM hops WHERE channel = ?`, channel)
}

// AddHop records an agent-triggered turn. With an expiry of zero it counts until it is cleared.
func (tx *Tx) AddHop(channel string, expiresAt int64) {
	tx.exec(`INSERT INTO hops VALUES (?, ?)`, channel, expiresAt)
}

// ClearHops forgets a channel's hops.
func (tx *Tx) ClearHops(channel string) { tx.exec(`DELETE FROM hops WHERE channel = ?`, channel) }

// Mark returns a named number, such as a cursor, or zero.
func (tx *Tx) Mark(name string) int64 {
	return value[int64](tx, `SELECT value FROM marks WHERE name = ?`, name)
}

// SetMark saves a named number. Zero removes it.
func (tx *Tx) SetMark(name string, n int64) {
	if n == 0 {
		tx.exec(`DELETE FROM marks WHERE name = ?`, name)
		return
	}
	tx.exec(`INSERT OR REPLACE INTO marks VALUES (?, ?)`, name, n)
}

// NamedMark is a mark with its name.
type NamedMark struct {
	Name  string
	Value int64
}

// Marks returns the marks whose names begin with prefix, smallest number first.
func (tx *Tx) Marks(prefix string) []NamedMark {
	return all(tx, func(m *NamedMark) []any { return []any{&m.Name, &m.Value} },
		`SELECT name, value FROM marks WHERE name >= ? AND name < ? ORDER BY value`, prefix, prefix+"\U0010FFFF")
}
