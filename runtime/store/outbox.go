package store

// Letter is a signed event that the relay has not confirmed.
type Letter struct {
	Seq          int64
	Conversation ConversationID
	EventID      string
	Refused      bool   // the relay said no for good; the letter is kept and blocks nothing
	Problem      string // why the last attempt failed
	Attempts     int
	RetryAt      Millis
	CreatedAt    Millis
	Body         []byte
}

const letterColumns = `seq, conversation, event_id, refused, problem, attempts, retry_at, created_at, body`

func (l *Letter) columns() []any {
	return []any{&l.Seq, &l.Conversation, &l.EventID, &l.Refused, &l.Problem, &l.Attempts, &l.RetryAt, &l.CreatedAt, &l.Body}
}

// AddLetter queues an event behind the conversation's others, and returns its number.
func (tx *Tx) AddLetter(id ConversationID, eventID string, body []byte) int64 {
	return value[int64](tx, `INSERT INTO outbox (conversation, event_id, created_at, body) VALUES (?, ?, ?, ?) RETURNING seq`, id, eventID, now(), body)
}

// Letter returns a letter by its number, unless it has been delivered.
func (tx *Tx) Letter(seq int64) (Letter, bool) {
	return first(tx, (*Letter).columns, `SELECT `+letterColumns+` FROM outbox WHERE seq = ?`, seq)
}

// NextLetter returns the conversation's oldest letter that was not refused.
func (tx *Tx) NextLetter(id ConversationID) (Letter, bool) { return tx.LetterAfter(id, 0) }

// LetterAfter is [Tx.NextLetter] among the letters with numbers above seq.
func (tx *Tx) LetterAfter(id ConversationID, seq int64) (Letter, bool) {
	return first(tx, (*Letter).columns, `SELECT `+letterColumns+` FROM outbox WHERE conversation = ? AND refused = 0 AND seq > ? ORDER BY seq LIMIT 1`, id, seq)
}

// NextLetters returns [Tx.NextLetter] of every conversation, oldest first.
func (tx *Tx) NextLetters() []Letter {
	return all(tx, (*Letter).columns, `SELECT `+letterColumns+` FROM outbox
		WHERE seq IN (SELECT min(seq) FROM outbox WHERE refused = 0 GROUP BY conversation) ORDER BY seq`)
}

// Letters returns every letter, oldest first.
func (tx *Tx) Letters() []Letter {
	return all(tx, (*Letter).columns, `SELECT `+letterColumns+` FROM outbox ORDER BY seq`)
}

// UpdateLetter saves l if the stored letter still holds the event was. Of several copies that
// sign one letter anew, only the first succeeds, so only one new event is ever sent.
func (tx *Tx) UpdateLetter(l Letter, was string) bool {
	return tx.exec(`UPDATE outbox SET event_id = ?, refused = ?, problem = ?, attempts = ?, retry_at = ?, body = ? WHERE seq = ? AND event_id = ?`,
		l.EventID, l.Refused, l.Problem, l.Attempts, l.RetryAt, l.Body, l.Seq, was) == 1
}

// DeleteLetter removes a letter that was delivered.
func (tx *Tx) DeleteLetter(seq int64) { tx.exec(`DELETE FROM outbox WHERE seq = ?`, seq) }

// RetryLetters makes every letter due now, refused ones included.
func (tx *Tx) RetryLetters() { tx.exec(`UPDATE outbox SET refused = 0, retry_at = 0`) }
