package setup

import (
	"log/slog"
	"path/filepath"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime/buzz/profile"
)

// This file has the ways in which init reads and changes the settings of the agent that it sets up.

// load reads the settings of an agent that may not exist yet. Their path is absolute, since other programs are given it.
func load(a *app.App) error {
	name, err := a.AgentName()
	if err != nil {
		return err
	}
	in := a.Installation()
	if in.File(name) == "" {
		return app.Usagef("there is no home directory to save the settings in; name a file with --env-file")
	}
	if in.EnvFile, err = filepath.Abs(in.File(settings.DefaultAgent)); err != nil {
		return err
	}
	a.Source, err = in.Load(name, true)
	return err
}

// applyFlags puts the flags over the environment.
func applyFlags(a *app.App, opts Options) {
	fromFlags := settings.Values{
		settings.HermesURL: opts.HermesURL, settings.RelayURL: opts.Relay, settings.Owner: opts.Owner,
		settings.AuthTag: opts.AuthTag, settings.Handle: opts.Name, settings.Persona: opts.Persona,
	}
	for name, value := range fromFlags {
		if value != "" {
			a.Source.Env[name] = value
		}
	}
	if auth, ok := findTag(a.Source.Env[settings.AuthTag]); ok {
		a.Source.Env[settings.AuthTag] = auth.String()
	}
	if file := profile.PictureFile(a.Source.Env[settings.Picture]); file != "" {
		a.Source.Env[settings.Picture], _ = filepath.Abs(file) // the agent may be started in another directory
	}
	if opts.SameUser {
		a.Source.Env[settings.SameUser] = "true"
	}
}

func inBuzz(a *app.App) bool { return a.Source.Get(settings.RelayURL) != "" }

// hasSecret reports whether a secret is set, in either of its forms.
func hasSecret(a *app.App, name settings.Name) bool {
	return a.Source.Get(name)+a.Source.Get(name+"_FILE") != ""
}

func useKey(a *app.App, key string) {
	a.Source.Env[settings.HermesKey] = key
	delete(a.Source.Env, settings.HermesKey+"_FILE")
}

// reconfigure has the App read the settings again, after a change to them.
func reconfigure(a *app.App) error { return a.Configure(slog.LevelError) }

// arguments returns what runs a command with these settings.
func arguments(a *app.App, command string) []string {
	return a.Source.Installation.Arguments(a.Source.Agent, command)
}

// askSetting fills in a setting that nothing has set, if there is someone to ask. The answer is set while it is checked.
func askSetting(a *app.App, ui *dialog.Dialog, name settings.Name, question string, check func(string) error) {
	if a.Source.Get(name) != "" {
		return
	}
	ui.Accepted(question, func(answer string) error {
		a.Source.Env[name] = answer
		err := check(a.Source.Get(name))
		if err != nil {
			delete(a.Source.Env, name)
		}
		return err
	})
}
