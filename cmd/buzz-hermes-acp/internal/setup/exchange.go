package setup

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
)

// makeExchange makes the directory through which files pass between this program and Hermes, unless another is named.
func makeExchange(ctx context.Context, a *app.App, ui *dialog.Dialog, gateway *localhermes.Gateway, forService bool) error {
	s, local := a.Source, a.LocalHermes()
	dir, hermesUser := s.Get(settings.FilesDir), gateway.Owner().ID
	if !ui.MayAct() || s.Get(settings.ServeURL) != "" || dir != "" && dir != service.Exchange {
		return nil
	}
	config := gateway.Config()
	if backend := config.Backend(); backend != localhermes.LocalBackend && backend != localhermes.DockerBackend {
		ui.Printf("To do: Hermes's commands run elsewhere, so no files pass yet. Run `%s serve` there, as docs/files.md shows.\n", settings.Program)
		return nil
	}
	var err error
	if isNew := dir == ""; os.Geteuid() == 0 && (hermesUser != 0 || forService) {
		dir, err = service.Exchange, service.MakeExchange(ctx, hermesUser, forService)
	} else if isNew {
		if dir, err = os.UserHomeDir(); err == nil {
			dir = filepath.Join(dir, "hermes-files")
			err = os.MkdirAll(dir, 0o700)
		}
	}
	if err != nil {
		return fmt.Errorf("the file exchange was not made: %w", err)
	}
	if s.Get(settings.FilesDir) == "" {
		ui.Printf("Files pass between people and Hermes through %s.\n", dir)
		s.Env[settings.FilesDir] = dir
		if fix := MountFix(config, local, dir); fix != "" {
			ui.Printf("To do: Hermes's commands run in a container, which must have that directory too: %s.\n", fix)
		}
	}
	return reconfigure(a)
}
