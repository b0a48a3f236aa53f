package buzz

import (
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// Status is what an agent has not finished.
type Status struct {
	Work        []Work        `json:"work"`
	Undelivered []Undelivered `json:"undelivered"`
}

// Work is a message that waits for its answer.
type Work struct {
	Message nostr.ID      `json:"message"`
	Place   Place         `json:"place"`
	Text    string        `json:"text"`
	Running bool          `json:"running"`
	Run     runtime.RunID `json:"run,omitempty"`
	Since   time.Time     `json:"since"`
}

// Undelivered is a signed message that the relay has not confirmed.
type Undelivered struct {
	Number  int64     `json:"number"`
	Place   Place     `json:"place"`
	Text    string    `json:"text"`
	Refused bool      `json:"refused"` // it is not sent again unless somebody asks
	Problem string    `json:"problem,omitempty"`
	Since   time.Time `json:"since"`
}

// Status reads the state of all of the agent's copies.
func (t *Teammate) Status() (Status, error) { return ReadStatus(t.rt.Store()) }

// ReadStatus reads an agent's state, which needs no key. It creates nothing.
func ReadStatus(db *store.Store) (Status, error) {
	status := Status{Work: []Work{}, Undelivered: []Undelivered{}}
	if !db.Exists() {
		return status, nil
	}
	err := db.Read(func(tx *store.Tx) {
		for _, id := range tx.Unfinished() {
			turn, _ := tx.Turn(id)
			for _, c := range tx.OpenClaims(id) {
				m := unpack[mention](c.Body)
				w := Work{Message: m.Message, Place: m.Place, Text: m.Event.Content, Since: m.Event.CreatedAt.Time()}
				if c.State != store.Queued {
					w.Running, w.Run, w.Since = true, turn.Run, turn.StartedAt.Time()
				}
				status.Work = append(status.Work, w)
			}
		}
		for _, row := range tx.Letters() {
			if l := unpack[letter](row.Body); !l.Upkeep {
				status.Undelivered = append(status.Undelivered, Undelivered{
					Number: row.Seq, Place: l.Place, Text: l.Event.Content, Refused: row.Refused, Problem: row.Problem, Since: row.CreatedAt.Time(),
				})
			}
		}
	})
	return status, err
}
