package acp

import (
	"fmt"
	"testing"
	"testing/synctest"

	"buzz-hermes-acp/runtime/check"
)

func TestPromptsWaitForAllAheadAndCommandsOnlyForCommands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q promptQueue
		started := make(chan string, 4)
		add := func(name string, command bool) *ticket {
			ticket, err := q.add(t.Context(), command)
			check.NoError(t, err)
			go func() { started <- fmt.Sprintf("%s past %d", name, len(ticket.wait())) }()
			return ticket
		}
		expect := func(want ...string) {
			t.Helper()
			synctest.Wait()
			var got []string
			for len(started) > 0 {
				got = append(got, <-started)
			}
			check.Equal(t, "started", got, want)
		}
		first := add("first", false)
		expect("first past 0")
		second := add("second", false)
		expect()
		help := add("help", true)
		expect("help past 2")
		status := add("status", true)
		expect()
		help.leave()
		expect("status past 2")
		status.leave()

		// A cancelled prompt keeps its place until it has been answered.
		q.cancel([]*ticket{first})
		expect()
		first.leave()
		expect("second past 0")
		check.Equal(t, "busy", q.busy(), true)
		second.leave()
		check.Equal(t, "busy", q.busy(), false)
	})
}

func TestAFullQueueRefusesPrompts(t *testing.T) {
	var q promptQueue
	for range maxQueued {
		_, err := q.add(t.Context(), false)
		check.NoError(t, err)
	}
	_, err := q.add(t.Context(), true)
	check.Contains(t, fmt.Sprint(err), "1024 prompts waiting")
}
