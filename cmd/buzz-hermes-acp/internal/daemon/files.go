package daemon

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/httpserver"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/followup"
)

// fileTransferTimeout lets the largest file through at 1.5 Mbit/s.
const fileTransferTimeout = 10 * time.Minute

// filesToken returns the token that opens /files here. It is "" for an agent that has the token
// only as the client of another serve command.
func filesToken(a *app.App, config Config) string {
	if a.Core.Files.Dir == "" && a.Core.Files.ServeURL != "" {
		return ""
	}
	return config.Endpoints.FilesToken
}

// hostRoutes returns the routes that offer this machine, as the Hermes host, to our commands elsewhere.
// BUZZ_HERMES_FILES_TOKEN opens them all.
func (d *daemon) hostRoutes() ([]httpserver.Route, error) {
	token, dir := filesToken(d.app, d.Config), d.app.Core.Files.Dir
	if token != "" && dir == "" {
		dir = filepath.Join(d.app.Core.StateDir, "files")
		if name := d.app.Source.Agent; name != settings.DefaultAgent { // one agent's token opens no other's files
			dir += "-" + string(name)
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("cannot create the directory for /files: %w", err)
		}
	}
	if token != "" {
		d.app.Log.Info("offering /files", "directory", dir)
	}
	files := httpserver.Endpoint{Token: token, Handler: exchange.Handler(exchange.NewDir(dir))}
	return []httpserver.Route{
		{Pattern: "/files", Endpoint: files},
		{Pattern: "/files/", Endpoint: files, MaxBody: exchange.MaxSize, Timeout: fileTransferTimeout},
		{Pattern: "POST /processes", Endpoint: httpserver.Endpoint{Token: token, Handler: followup.Handler(app.LocalProcesses(d.app.LocalHermes))}, MaxBody: followup.MaxLookBytes},
	}, nil
}
