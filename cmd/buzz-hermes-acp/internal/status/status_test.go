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
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// newStates returns a directory with the state of an agent and of some sessions.
func newStates(t *testing.T) string {
	root := t.TempDir()
	for _, name := range []string{"agent-other", "sessions-provider", "files"} {
		check.NoError(t, os.Mkdir(filepath.Join(root, name), 0o700))
	}
	return root
}

func TestAConfiguredAgentIsShownAloneAndReadingCreatesNothing(t *testing.T) {
	root := newStates(t)
	a, other := &app.App{Core: settings.Core{StateDir: root}}, []string{filepath.Join(root, "agent-other")}
	everything := Dirs{Root: root, Agents: other, Sessions: []string{filepath.Join(root, "sessions-provider")}}
	check.Equal(t, "with no key", check.Must(Find(a, nil, false)), everything)

	a.Source.Env = settings.Values{settings.RelayURL: "wss://relay.invalid", settings.PrivateKey: nostr.GenerateKey().Hex()}
	check.Equal(t, "with all", check.Must(Find(a, nil, true)), everything)
	dirs := check.Must(Find(a, nil, false))
	check.Equal(t, "the others", dirs.OtherAgents, other)
	agents, err := Read(dirs.Agents...)
	check.NoError(t, err)
	check.Equal(t, "one idle agent", len(agents) == 1 && agents[0].Idle(), true)
	_, err = os.Stat(dirs.Agents[0])
	check.ErrorIs(t, err, fs.ErrNotExist)
}

func TestTheServicesSettingsLeadToTheServicesState(t *testing.T) {
	own, services, file := newStates(t), newStates(t), filepath.Join(t.TempDir(), "env")
	unit := service.Unit{"Environment=BUZZ_HERMES_STATE_DIR=%S/buzz-hermes-acp", "LoadCredential=env:" + file}
	check.Equal(t, "the usual place", unit.StateDir(), "/var/lib/buzz-hermes-acp")
	unit = append(unit, "Environment=BUZZ_HERMES_STATE_DIR="+services)
	find := func(file string, env settings.Values) Dirs {
		source := settings.Source{Env: env, Installation: settings.Installation{EnvFile: file}}
		return check.Must(Find(&app.App{Source: source, Core: settings.Core{StateDir: own}}, unit, true))
	}
	want := Dirs{Root: own, Agents: []string{filepath.Join(own, "agent-other")}, Sessions: []string{filepath.Join(own, "sessions-provider")}}
	check.Equal(t, "with a directory in the environment", find(file, settings.Values{settings.StateDir: own}), want)
	want.HidesService = true
	check.Equal(t, "with other settings", find(file+"2", nil), want)
	check.Equal(t, "with the service's settings", find(file, nil), Dirs{
		Root: services, Agents: []string{filepath.Join(services, "agent-other")}, Sessions: []string{filepath.Join(services, "sessions-provider"), want.Sessions[0]},
	})
}

func TestDiscardNeedsExactlyOneHolder(t *testing.T) {
	agent := Agent{t.TempDir(), buzz.Status{Undelivered: []outbox.Undelivered{{Number: 1}}}}
	for number, want := range map[int64]string{1: "2 agents here", 2: "there is no undelivered message number 2"} {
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
