package status

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestAConfiguredAgentIsShownAloneAndReadingCreatesNothing(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"agent-other", "sessions-provider"} {
		check.NoError(t, os.Mkdir(filepath.Join(root, name), 0o700))
	}
	other := []string{filepath.Join(root, "agent-other")}
	chosen, others, err := Dirs(root, settings.Buzz{})
	check.NoError(t, err)
	check.Equal(t, "with no key", [][]string{chosen, others}, [][]string{other, nil})

	chosen, others, err = Dirs(root, settings.Buzz{RelayURL: "wss://relay.invalid", Identity: settings.Identity{Key: nostr.GenerateKey()}})
	check.NoError(t, err)
	check.Equal(t, "the others", others, other)
	agents, err := Read(chosen...)
	check.NoError(t, err)
	check.Equal(t, "one idle agent", len(agents) == 1 && agents[0].Idle(), true)
	_, err = os.Stat(chosen[0])
	check.ErrorIs(t, err, fs.ErrNotExist)
}

func TestDiscardNeedsExactlyOneHolder(t *testing.T) {
	agent := Agent{t.TempDir(), buzz.Status{Undelivered: []outbox.Undelivered{{Number: 1}}}}
	for number, want := range map[int64]string{1: "2 agents here", 2: "0 agents here"} {
		usage, ok := errors.AsType[app.UsageError](Amend([]Agent{agent, agent}, []int64{number}, false))
		if !ok {
			t.Fatalf("discarding %d was no usage error", number)
		}
		check.Contains(t, usage.Error(), want)
	}
}

func TestEachEntrySaysItsStateAndAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		since, place := time.Now().Add(-90*time.Second), message.Place{Channel: "ops"}
		agent := Agent{"/state", buzz.Status{
			Work:        []buzz.OpenMessage{{Running: true, Run: "run_1", Since: since, Place: place, Text: "one\ntwo"}, {Since: since, Place: place, Text: "next"}},
			Undelivered: []outbox.Undelivered{{Number: 4, Refused: true, Problem: "archived", Since: since, Place: place, Text: "answer"}},
		}}
		check.Equal(t, "text", agent.String(), "State: /state\n"+
			"\nRunning run_1, for 1m30s, in channel ops\n    one\n    two\n"+
			"\nWaiting, for 1m30s, in channel ops\n    next\n"+
			"\nUndelivered 4 (refused: archived), for 1m30s, in channel ops\n    answer\n")
	})
}
