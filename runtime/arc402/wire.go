package arc402

import (
	"strings"
	"time"
	"unicode"

	"buzz-hermes-acp/runtime/textutil"
)

// Anybody can send the daemon a hire of a megabyte, so only so much of one is kept.
const (
	// MaxTask is how many bytes of a task are kept.
	MaxTask = 16 << 10
	// maxID is the longest id of a hire or an agreement. An id cannot be cut, so a hire with a longer one is left out.
	maxID = 512
	// maxField is how many bytes of any other text are kept.
	maxField = 1000
	// lastSecond is the end of the year 9999, after which a time cannot be stored.
	lastSecond = 253402300799
)

// hireRow is a hire as the socket gives it.
type hireRow struct {
	ID         string  `json:"id"`
	Agreement  string  `json:"agreement_id"`
	Hirer      string  `json:"hirer_address"`
	Capability string  `json:"capability"`
	Price      string  `json:"price_eth"`
	Deadline   float64 `json:"deadline_unix"`
	Task       string  `json:"task_description"`
	Status     Status  `json:"status"`
	Reason     string  `json:"reject_reason"`
	CreatedMs  float64 `json:"created_at"`
	UpdatedMs  float64 `json:"updated_at"`
}

func (r hireRow) hire() (_ Hire, usable bool) {
	// The daemon records 0 for a hire that gives its price in another field, as those of ARC-402's own command do.
	if strings.Trim(r.Price, "0.") == "" {
		r.Price = ""
	}
	h := Hire{
		ID: r.ID, Agreement: r.Agreement, Hirer: cut(r.Hirer, maxField), Capability: cut(r.Capability, maxField), Price: cut(r.Price, maxField),
		Deadline: fromMillis(r.Deadline * 1000), Task: cut(r.Task, MaxTask),
		Status: r.Status, Reason: cut(r.Reason, maxField), Created: fromMillis(r.CreatedMs), Updated: fromMillis(r.UpdatedMs),
	}
	return h, isUsableID(h.ID) && len(h.Agreement) <= maxID
}

// isUsableID reports whether the daemon's commands take an id. They refuse an empty one, and
// one that was not valid Unicode comes back with replacement characters, under which it is not found.
func isUsableID(id string) bool {
	return id != "" && len(id) <= maxID && !strings.ContainsRune(id, unicode.ReplacementChar)
}

// jobRow is a job as the socket gives it.
type jobRow struct {
	Agreement  string    `json:"agreementId"`
	Capability string    `json:"capability"`
	Status     JobStatus `json:"status"`
	Root       string    `json:"deliverableHash"`
	Error      string    `json:"error"`
	EndedMs    float64   `json:"completedAt"`
}

func (r jobRow) job() (_ Job, usable bool) {
	j := Job{Agreement: r.Agreement, Capability: cut(r.Capability, maxField), Status: r.Status, Error: cut(r.Error, maxField), Ended: fromMillis(r.EndedMs)}
	if isHash().MatchString(r.Root) {
		j.Root = r.Root
	}
	return j, j.Agreement != "" && len(j.Agreement) <= maxID
}

// cut copies the start of a text, so that the rest can be freed.
func cut(text string, limit int) string {
	head, _ := textutil.Cut(text, limit)
	return strings.Clone(head)
}

// fromMillis returns the zero time for a number that is not positive.
func fromMillis(ms float64) time.Time {
	if ms < 1 {
		return time.Time{}
	}
	return time.UnixMilli(int64(min(ms, lastSecond*1000))).UTC()
}
