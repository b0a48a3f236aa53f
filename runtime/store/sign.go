package store

// Purpose says why a [Sign] was put up. The numbers are part of the file's format.
type Purpose int

// The purposes of a sign.
const (
	ProgressSign Purpose = 1
	ApprovalSign Purpose = 2
	NoticeSign   Purpose = 3
	ReactionSign Purpose = 4
)

// Sign is a message of ours that has to be edited or removed later, by whichever copy is there.
type Sign struct {
	EventID      string
	Conversation ConversationID
	Purpose      Purpose
	At           Millis
	Body         []byte
}

func (s *Sign) columns() []any { return []any{&s.EventID, &s.Conversation, &s.Purpose, &s.At, &s.Body} }

// PutSign adds or changes a sign, and dates it now.
func (tx *Tx) PutSign(s Sign) {
	s.At = now()
	tx.exec(`INSERT OR REPLACE INTO signs VALUES (?, ?, ?, ?, ?)`, s.columns()...)
}

// Signs returns a conversation's signs.
func (tx *Tx) Signs(id ConversationID) []Sign {
	return all(tx, (*Sign).columns, `SELECT event_id, conversation, purpose, at, body FROM signs WHERE conversation = ?`, id)
}

// CountSigns counts the signs with one purpose, over all conversations.
func (tx *Tx) CountSigns(purpose Purpose) int {
	return value[int](tx, `SELECT count(*) FROM signs WHERE purpose = ?`, purpose)
}

// DeleteSign forgets a sign, and reports whether it was there.
func (tx *Tx) DeleteSign(eventID string) bool {
	return tx.exec(`DELETE FROM signs WHERE event_id = ?`, eventID) == 1
}
