package hires

import (
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/store"
)

// Open is a hire whose thread may yet be told something.
type Open struct {
	ID    string // the daemon's, or "" if only the hire's job is known
	Place message.Place
	Text  string // says what it waits for
	Since time.Time
}

// List returns the open hires in an agent's state, as the daemon last showed them.
func List(tx *store.Tx) (list []Open) {
	text := texts{mask: func(s string) string { return s }} // the list is for the operator
	for _, row := range followup.OfKind(tx, store.Hire) {
		h := decode(row)
		list = append(list, Open{ID: h.Hire.ID, Place: h.Place, Text: "ARC-402: " + text.name(h.Hire) + " " + h.waitsFor(), Since: row.Created})
	}
	return list
}

func (h *hire) waitsFor() string {
	switch {
	case h.Place.Thread.Root == "":
		return "waits for its thread."
	case h.Answer != nil:
		return "has its answer, which waits for the daemon."
	case h.isPending():
		return "waits for approval."
	case h.isWorking():
		return "is with the daemon's worker."
	case h.isFinished():
		return "is done, and the daemon has yet to close it."
	case h.Hire.Listed():
		return "is accepted, and waits for somebody to deliver it."
	}
	return "is known only from the daemon's events."
}
