package runtime

import (
	"encoding/json"
	"math"
	"slices"

	"buzz-hermes-acp/runtime/store"
)

const (
	// journalLines bounds a journal, all of which goes out with each request.
	journalLines = 200
	// journalStep is how many lines a full journal loses at once. Each loss changes the start of the
	// next request, which empties the provider's prompt cache.
	journalStep = journalLines / 4
)

// Journal is a session's requests and answers, kept in the state for a backend that neither
// remembers them nor gives them back. The zero value keeps nothing.
type Journal struct {
	db      *store.Store
	session SessionID
	mask    func(string) string // hides secrets
}

// journalLine is spelled as a direct provider spells its history, since they share a table.
type journalLine struct {
	Role string `json:"role"`
	Text string `json:"text"`
}

const journalUser, journalModel = "user", "model"

func (rt *Runtime) journal(session SessionID) Journal {
	return Journal{rt.opts.Store, session, rt.Mask}
}

// Read returns the journal as [UserText] and [Text], oldest first.
func (j Journal) Read() (events []Event, err error) {
	if j.db == nil {
		return nil, nil
	}
	err = j.db.Read(func(tx *store.Tx) { events = j.latest(tx, journalLines) })
	return events, err
}

// Ask records a request that the backend has taken.
func (j Journal) Ask(text string) error {
	return j.write(func(tx *store.Tx) {
		if kept := j.latest(tx, journalLines); len(kept) > journalLines-2 { // the turn to come needs two
			kept = kept[journalStep:]
			for len(kept) > 0 && !isUserText(kept[0]) {
				kept = kept[1:]
			}
			store.HistoryIn(tx).Trim(j.session, len(kept))
		}
		j.add(tx, journalLine{journalUser, text})
	})
}

// Answer records the answer to the last request. It does nothing if no request waits for one.
func (j Journal) Answer(text string) error {
	return j.write(func(tx *store.Tx) {
		for _, last := range j.latest(tx, 1) {
			if isUserText(last) {
				j.add(tx, journalLine{journalModel, text})
			}
		}
	})
}

func isUserText(e Event) bool {
	_, is := e.(UserText)
	return is
}

func (j Journal) write(change func(*store.Tx)) error {
	if j.db == nil {
		return nil
	}
	return j.db.Write(change)
}

func (j Journal) add(tx *store.Tx, line journalLine) {
	message, _ := json.Marshal(line) // strings always encode
	store.HistoryIn(tx).Add(j.session, message)
}

func (j Journal) latest(tx *store.Tx, limit int) (events []Event) {
	for _, row := range slices.Backward(store.HistoryIn(tx).Before(j.session, math.MaxInt64, limit)) {
		var line journalLine
		switch err := json.Unmarshal(row.Message, &line); {
		case err != nil:
		case line.Role == journalModel:
			events = append(events, Text(line.Text))
		default:
			events = append(events, UserText(line.Text))
		}
	}
	return events
}
