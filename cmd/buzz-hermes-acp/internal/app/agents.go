package app

import (
	"errors"
	"log/slog"
	"os"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/secret"
)

// sharedCachePages is each state's cache in a process that runs several agents. SQLite's own would grow
// to 4 MB for each, and the system caches the file anyway.
const sharedCachePages = 12

// Installation returns the settings files of the process, and its environment.
func (a *App) Installation() settings.Installation {
	return settings.Installation{EnvFile: a.EnvFile, Environ: os.Environ()}
}

// AgentName returns the agent that --agent names.
func (a *App) AgentName() (settings.AgentName, error) {
	if a.AgentFlag == nil {
		return settings.DefaultAgent, nil
	}
	name, err := settings.ParseAgentName(*a.AgentFlag)
	if err != nil {
		return name, Usagef("--agent: %w", err)
	}
	return name, nil
}

// StartAgent returns the App of one agent, in a process that runs several. It shares the connections
// and the secrets of a, and the caller closes it, even after an error. Check is as in [App.Start].
func (a *App) StartAgent(name settings.AgentName, check func(settings.Source) error) (*App, error) {
	member := &App{Version: a.Version, EnvFile: a.EnvFile, parent: a}
	var err error
	member.Source, err = a.Installation().LoadOneOfAll(name)
	problems := member.Configure(slog.LevelInfo)
	if err != nil {
		return member, err
	}
	return member, errors.Join(problems, check(member.Source))
}

// share gives the App what all agents of the process have in common.
func (a *App) share() {
	if a.parent == nil {
		a.owners, a.changing = &relay.Owners{}, &secret.Changing{}
		a.Secrets, a.roster = a.Source.AllSecrets().Following(a.changing), &settings.Roster{Installation: a.Source.Installation}
		return
	}
	a.Secrets, a.roster = a.parent.Secrets.Union(a.Source.Secrets()), a.parent.roster
	a.owners, a.changing = a.parent.owners, a.parent.changing
	if a.Core.AllowPlainText == a.parent.Core.AllowPlainText {
		a.HTTP = a.parent.HTTP
	}
}
