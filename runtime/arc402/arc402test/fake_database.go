package arc402test

import (
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/arc402"
)

// Database is what a [Fake] keeps on disk and on the chain. It is safe for concurrent use.
type Database struct {
	mu        sync.Mutex
	hires     []hireRow
	roots     map[string]string // of the deliveries, by agreement
	accepted  []string
	chainDown bool
}

type hireRow struct {
	ID         string        `json:"id"`
	Agreement  *string       `json:"agreement_id"`
	Hirer      string        `json:"hirer_address"`
	Capability string        `json:"capability"`
	Price      string        `json:"price_eth"`
	Deadline   int64         `json:"deadline_unix"`
	Task       *string       `json:"task_description"`
	Status     arc402.Status `json:"status"`
	Reason     *string       `json:"reject_reason"`
	Created    int64         `json:"created_at"`
	Updated    int64         `json:"updated_at"`
}

func nullIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// SetStatus changes a hire without an event, as the daemon does when a deadline comes near or a stranger reports a delivery.
func (db *Database) SetStatus(id string, status arc402.Status, reason string) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.setStatus(id, status, reason)
}

// Lose forgets every hire.
func (db *Database) Lose() {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.hires = nil
}

// BreakChain makes every later attempt to commit a delivery fail.
func (db *Database) BreakChain() {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.chainDown = true
}

// Root returns the root hash of an agreement's delivery, or "".
func (db *Database) Root(agreement string) string {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.roots[agreement]
}

// The rest needs the lock.

func (db *Database) find(id string) *hireRow {
	if i := slices.IndexFunc(db.hires, func(h hireRow) bool { return h.ID == id }); i >= 0 {
		return &db.hires[i]
	}
	return nil
}

func (db *Database) setStatus(id string, status arc402.Status, reason string) {
	if h := db.find(id); h != nil {
		h.Status, h.Reason, h.Updated = status, nullIfEmpty(reason), time.Now().UnixMilli()
	}
}

func (db *Database) withStatus(status arc402.Status) []hireRow {
	return slices.DeleteFunc(append([]hireRow{}, db.hires...), func(h hireRow) bool { return h.Status != status })
}
