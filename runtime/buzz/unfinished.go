package buzz

import (
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/hires"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// Status is what an agent has not finished, in any of its processes.
type Status struct {
	Work        []OpenMessage        `json:"work"`
	Undelivered []outbox.Undelivered `json:"undelivered"`
	FollowUps   []FollowUp           `json:"follow_ups"`
}

// FollowUp is work that a turn has left behind, or an ARC-402 hire. It is to report to a place.
type FollowUp struct {
	ID    string        `json:"id"` // Hermes's, or the daemon's
	Place message.Place `json:"place"`
	Text  string        `json:"text"`
	Since time.Time     `json:"since"`
}

// OpenMessage is a message that waits for its answer.
type OpenMessage struct {
	Message nostr.ID      `json:"message"`
	Place   message.Place `json:"place"`
	Text    string        `json:"text"`
	Running bool          `json:"running"`
	Run     runtime.RunID `json:"run,omitempty"`
	Since   time.Time     `json:"since"`
}

// ReadStatus reads an agent's state, which needs no key. It creates nothing.
func ReadStatus(db *store.Store) (Status, error) {
	status := Status{Work: []OpenMessage{}, Undelivered: []outbox.Undelivered{}, FollowUps: []FollowUp{}}
	if !db.Exists() {
		return status, nil
	}
	err := db.Read(func(tx *store.Tx) {
		for _, u := range store.BacklogIn(tx).Conversations() {
			turn, _ := store.TurnsIn(tx).Get(u.Conversation)
			for _, c := range store.ClaimsIn(tx).Open(u.Conversation) {
				r := requestOf(c)
				w := OpenMessage{Message: r.ID, Place: r.Place, Text: r.Event.Content, Since: r.Event.CreatedAt.Time()}
				if c.State.Held() {
					w.Running, w.Run, w.Since = true, turn.Run, turn.StartedAt.Time()
				}
				status.Work = append(status.Work, w)
			}
		}
		status.Undelivered = outbox.List(tx)
		for _, f := range followup.All(tx) {
			place := message.Decode[returnAddress](f.Origin.Address).Place
			status.FollowUps = append(status.FollowUps, FollowUp{ID: f.Subject, Place: place, Text: f.Describe(), Since: f.Created})
		}
		for _, h := range hires.List(tx) {
			status.FollowUps = append(status.FollowUps, FollowUp{ID: h.ID, Place: h.Place, Text: h.Text, Since: h.Since})
		}
	})
	return status, err
}
