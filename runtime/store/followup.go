package store

// FollowUpKind is what a follow-up waits for. The numbers are part of the file's format.
type FollowUpKind int

// The kinds of follow-up.
const (
	UnreadTurn   FollowUpKind = 1 // a turn whose transcript has yet to be searched for the next three
	Job          FollowUpKind = 2
	Process      FollowUpKind = 3
	Delegation   FollowUpKind = 4
	UnreadResult FollowUpKind = 5 // what one of those has reported to a session, until its model has been told
	Hire         FollowUpKind = 6 // an ARC-402 hire, which no turn has started
)

// FollowUp is work that goes on after its turn. Package followup gives the rest of it meaning.
type FollowUp struct {
	Conversation ConversationID
	Kind         FollowUpKind
	Subject      string // the backend's id for the work
	// Revision counts the writes, so that a slow check cannot undo a later change. It is zero if there is no row.
	Revision int
	// Ended rows are kept for a while, so that reading a turn again does not bring its work back.
	Ended   bool
	Address []byte // where the front end is to report
	Body    []byte
}

const followUpColumns = `conversation, kind, subject, revision, ended, address, body`

func (f *FollowUp) columns() []any {
	return []any{&f.Conversation, &f.Kind, &f.Subject, &f.Revision, &f.Ended, &f.Address, &f.Body}
}

// FollowUps is the table of follow-ups.
type FollowUps struct{ tx *Tx }

// FollowUpsIn returns the [FollowUps] of a transaction.
func FollowUpsIn(tx *Tx) FollowUps { return FollowUps{tx} }

// Get returns one follow-up, ended or not.
func (t FollowUps) Get(id ConversationID, kind FollowUpKind, subject string) (FollowUp, bool) {
	return first(t.tx, (*FollowUp).columns,
		`SELECT `+followUpColumns+` FROM follow_ups WHERE conversation = ? AND kind = ? AND subject = ?`, id, kind, subject)
}

// OfKind returns those of a kind that have not ended, oldest first.
func (t FollowUps) OfKind(kind FollowUpKind) []FollowUp {
	return all(t.tx, (*FollowUp).columns, `SELECT `+followUpColumns+` FROM follow_ups WHERE kind = ? AND NOT ended ORDER BY seq`, kind)
}

// Has reports whether any of a kind has not ended.
func (t FollowUps) Has(kind FollowUpKind) bool {
	return value[bool](t.tx, `SELECT 1 FROM follow_ups WHERE kind = ? AND NOT ended LIMIT 1`, kind)
}

// OfConversation returns those of a conversation that have not ended, oldest first.
func (t FollowUps) OfConversation(id ConversationID) []FollowUp {
	return all(t.tx, (*FollowUp).columns, `SELECT `+followUpColumns+` FROM follow_ups WHERE conversation = ? AND NOT ended ORDER BY seq`, id)
}

// Put writes a follow-up as its next revision. It reports false, and writes nothing, if the
// stored one does not have the revision that f has.
func (t FollowUps) Put(f FollowUp) bool {
	if f.Revision == 0 {
		return t.tx.exec(`INSERT OR IGNORE INTO follow_ups (`+followUpColumns+`, updated_at) VALUES (?, ?, ?, ? + 1, ?, ?, ?, ?)`,
			append(f.columns(), now())...) > 0
	}
	return t.tx.exec(`UPDATE follow_ups SET revision = ?4 + 1, ended = ?5, address = ?6, body = ?7, updated_at = ?8
		WHERE conversation = ?1 AND kind = ?2 AND subject = ?3 AND revision = ?4`, append(f.columns(), now())...) > 0
}
