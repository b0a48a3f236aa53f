package buzz

import (
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// Status is what an agent has not finished, in any of its processes.
type Status struct {
	Work        []Work               `json:"work"`
	Undelivered []outbox.Undelivered `json:"undelivered"`
}

// Work is a message that waits for its answer.
type Work struct {
	Message nostr.ID      `json:"message"`
	Place   message.Place `json:"place"`
	Text    string        `json:"text"`
	Running bool          `json:"running"`
	Run     runtime.RunID `json:"run,omitempty"`
	Since   time.Time     `json:"since"`
}

// ReadStatus reads an agent's state, which needs no key. It creates nothing.
func ReadStatus(db *store.Store) (Status, error) {
	status := Status{Work: []Work{}, Undelivered: []outbox.Undelivered{}}
	if !db.Exists() {
		return status, nil
	}
	err := db.Read(func(tx *store.Tx) {
		for _, u := range tx.Unfinished() {
			turn, _ := tx.Turn(u.Conversation)
			for _, c := range tx.OpenClaims(u.Conversation) {
				r := requestOf(c)
				w := Work{Message: r.ID, Place: r.Place, Text: r.Event.Content, Since: r.Event.CreatedAt.Time()}
				if c.State.Held() {
					w.Running, w.Run, w.Since = true, turn.Run, turn.StartedAt.Time()
				}
				status.Work = append(status.Work, w)
			}
		}
		status.Undelivered = outbox.List(tx)
	})
	return status, err
}
