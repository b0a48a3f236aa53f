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
