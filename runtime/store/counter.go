package store

import (
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

// CounterKind is something that is counted for each person. The numbers are part of the file's format.
type CounterKind int

// The things that are counted. Those from 1 to 9 are forgotten after a day.
const (
	GuestRequests  CounterKind = 1
	GuestCommands  CounterKind = 2
	Refusals       CounterKind = 3 // notices that somebody may not ask
	BudgetNotices  CounterKind = 4 // notices that a guest's budget is spent
	OutsiderHints  CounterKind = 5 // hints about approvals for people outside the team
	PostingNotices CounterKind = 6 // notices that the agent may not post where somebody asked
	OwnerCommands  CounterKind = 7 // control frames that have been carried out
	HireThreads    CounterKind = 8 // threads that were opened for ARC-402 hires
	HireNotices    CounterKind = 9 // notices that hires come faster than they are shown
	MemoryNotices  CounterKind = 10
	OwnerNotices   CounterKind = 14 // notices that the owner gets once; the entry is for their subject
)

// CounterLife is how long an entry counts.
const CounterLife = 24 * time.Hour

// Counter counts one kind of thing. It has an entry for each message that caused one.
type Counter struct {
	tx   *Tx
	kind CounterKind
}

// CounterIn returns a counter as a transaction sees it.
func CounterIn(tx *Tx, kind CounterKind) Counter { return Counter{tx, kind} }

// Count is a number of entries, and the time of the oldest.
type Count struct {
	N      int
	Oldest Millis
}

// Since counts a person's entries since a time or, for "", everybody's.
func (c Counter) Since(person nostr.PubKey, since time.Time) Count {
	count, _ := first(c.tx, func(n *Count) []any { return []any{&n.N, &n.Oldest} },
		`SELECT count(*), coalesce(min(added_at), 0) FROM counters WHERE kind = ?1 AND ?2 IN (person, '') AND added_at > ?3`, c.kind, person, MillisOf(since))
	return count
}

// Has reports whether a message has an entry.
func (c Counter) Has(message nostr.ID) bool {
	return value[bool](c.tx, `SELECT 1 FROM counters WHERE kind = ? AND event = ?`, c.kind, message)
}

// Add gives a message its entry.
func (c Counter) Add(message nostr.ID, person nostr.PubKey) {
	c.tx.exec(`INSERT OR IGNORE INTO counters VALUES (?, ?, ?, ?)`, c.kind, message, person, now())
}
