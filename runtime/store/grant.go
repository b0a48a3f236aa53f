package store

// Grant is an approver's yes to all commands of one kind, for the rest of a turn.
type Grant struct {
	Kind    string
	By      string // who gave it
	Request string // names the request for approval that it answered; may be ""
}

func (g *Grant) columns() []any { return []any{&g.Kind, &g.By, &g.Request} }

// Grants are the grants of one conversation's open turn. They are deleted with the turn.
type Grants struct {
	tx *Tx
	id ConversationID
}

// GrantsOf returns the grants of a conversation's open turn.
func GrantsOf(tx *Tx, id ConversationID) Grants { return Grants{tx, id} }

// Add stores a grant, unless the turn has one for that kind or no turn is open.
func (g Grants) Add(grant Grant) {
	g.tx.exec(`INSERT OR IGNORE INTO grants SELECT key, ?, ?, ? FROM turns WHERE conversation = ?`, append(grant.columns(), g.id)...)
}

// All returns the grants.
func (g Grants) All() []Grant {
	return all(g.tx, (*Grant).columns, `SELECT kind, approver, grants.request FROM grants JOIN turns ON turn = key WHERE conversation = ?`, g.id)
}

// CoveredCommands is the table of the commands that a grant has covered, and that their conversation has yet to be shown.
type CoveredCommands struct{ tx *Tx }

// CoveredCommandsIn returns the [CoveredCommands] of a transaction.
func CoveredCommandsIn(tx *Tx) CoveredCommands { return CoveredCommands{tx} }

// Add keeps a command.
func (c CoveredCommands) Add(id ConversationID, body []byte) {
	c.tx.exec(`INSERT INTO covered_commands (conversation, body) VALUES (?, ?)`, id, body)
}

// Take removes and returns a conversation's commands, oldest first.
func (c CoveredCommands) Take(id ConversationID) [][]byte {
	bodies := column[[]byte](c.tx, `SELECT body FROM covered_commands WHERE conversation = ? ORDER BY seq`, id)
	c.tx.exec(`DELETE FROM covered_commands WHERE conversation = ?`, id)
	return bodies
}
