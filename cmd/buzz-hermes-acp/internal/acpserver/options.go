// Package acpserver sets up the ACP server: its options, and the agent that answers under buzz-acp.
package acpserver

import (
	"errors"
	"log/slog"
	"maps"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/tools"
)

// Local returns the ACP server's options for a client on this machine.
func Local(a *app.App) acp.Options {
	opts := options(a)
	opts.StartMCP = func(servers []tools.Server) (runtime.Toolbox, func()) {
		clients := tools.NewClients(servers, a.Log)
		return app.Toolbox(clients.Tools), clients.Close
	}
	opts.Reload = func() (*acp.Options, error) {
		// A second App, since turns that are running still use this one.
		next := &app.App{Version: a.Version, EnvFile: a.EnvFile, AgentFlag: a.AgentFlag}
		if err := next.Load(); err != nil || maps.Equal(next.Source.Saved, a.Source.Saved) {
			return nil, err
		}
		if _, err := next.Source.Core(); err != nil {
			return nil, errors.New(next.Source.Secrets().Mask(err.Error()))
		}
		a.OnClose(next.Close)
		if err := next.Configure(slog.LevelWarn); err != nil {
			return nil, err
		}
		fresh := Local(next)
		return &fresh, nil
	}
	return opts
}

// Remote returns the ACP server's options for a client that connects to /acp.
func Remote(a *app.App) acp.Options {
	opts := options(a)
	opts.Remote = true
	return opts
}

func options(a *app.App) acp.Options {
	onHermes := a.Core.Provider == nil
	return acp.Options{
		Version: a.Version, Runtime: a.SessionRuntime(), MissingKey: onHermes && a.Core.HermesKey == "", RemoteTools: onHermes,
		Projects: new(a.ProjectRoute()), Mask: a.Secrets.Mask, Wire: a.Wire, Log: a.Log,
	}
}
