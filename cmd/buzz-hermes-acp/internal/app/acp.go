package app

import (
	"errors"
	"log/slog"
	"maps"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/tools"
)

// LocalACP returns the ACP server's options for a client on this machine.
func (a *App) LocalACP() acp.Options {
	opts := a.acpOptions()
	opts.StartMCP = func(servers []tools.Server) (runtime.Toolbox, func()) {
		clients := tools.NewClients(servers, a.Log)
		return toolbox(clients.Tools), clients.Close
	}
	opts.Reload = func() (*acp.Options, error) {
		// A second App, since turns that are running still use this one.
		next := &App{Version: a.Version, EnvFile: a.EnvFile, AgentFlag: a.AgentFlag}
		if err := next.Load(); err != nil || maps.Equal(next.Source.Saved, a.Source.Saved) {
			return nil, err
		}
		if _, err := next.Source.Core(); err != nil {
			return nil, errors.New(next.Source.Secrets().Mask(err.Error()))
		}
		a.onClose(next.Close)
		if err := next.Configure(slog.LevelWarn); err != nil {
			return nil, err
		}
		fresh := next.LocalACP()
		return &fresh, nil
	}
	return opts
}

// RemoteACP returns the ACP server's options for a client that connects to /acp.
func (a *App) RemoteACP() acp.Options {
	opts := a.acpOptions()
	opts.Remote = true
	return opts
}

func (a *App) acpOptions() acp.Options {
	onHermes := a.Core.Provider == nil
	return acp.Options{
		Version: a.Version, Runtime: a.SessionRuntime(), MissingKey: onHermes && a.Core.HermesKey == "", RemoteTools: onHermes,
		Projects: new(a.ProjectRoute()), Mask: a.Secrets.Mask, Wire: a.wire, Log: a.Log,
	}
}
