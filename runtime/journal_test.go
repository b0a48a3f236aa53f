package runtime

import (
	"fmt"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/store"
)

func TestAFullJournalLosesWholeTurnsInLargeSteps(t *testing.T) {
	db := store.New(t.TempDir())
	defer db.Close()
	journal, starts := Journal{db: db, session: "s"}, map[UserText]bool{}
	for i := range journalLines {
		check.NoError(t, journal.Ask(fmt.Sprint("request ", i)))
		if i%7 > 0 { // a turn that is paused has no answer
			check.NoError(t, journal.Answer("answer"))
		}
		events := check.Must(journal.Read())
		first, isRequest := events[0].(UserText)
		check.Equal(t, "it begins with a request", isRequest, true)
		check.Equal(t, "most of the room is used", len(events) >= min(i, journalLines*2/3) && len(events) <= journalLines, true)
		starts[first] = true
	}
	check.Equal(t, fmt.Sprint(len(starts), " different starts are few"), len(starts) <= 6, true)
}
