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
	if advice := mountAdvice(gateway.Config(), local); advice != "" && dir == "" { // once it is named, it is taken to be mounted
		ui.Printf("To do: no files pass yet, since %s\n", advice)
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
	}
	return reconfigure(a)
}

// mountAdvice says how to give an exchange to a Hermes whose commands do not see this machine's files. It is "" for any other.
func mountAdvice(config *localhermes.Config, local localhermes.Hermes) string {
	const (
		volume = service.Exchange + ":" + service.Exchange
		makeIt = "Run `sudo " + string(settings.FilesDir) + "=" + service.Exchange + " " + settings.Program + " init`, and then "
	)
	switch backend := config.Backend(); {
	case backend == localhermes.DockerBackend && !local.InContainer() && !local.IsBehindPort():
		return "Hermes's commands run in a container. " + makeIt + `add "` + volume + `" to terminal.docker_volumes in ` + config.Path + "."
	case backend != localhermes.LocalBackend:
		return "Hermes's commands run elsewhere. Run `" + settings.Program + " serve` there, as docs/files.md shows."
	case local.InContainer(), local.IsBehindPort():
		return "Hermes is in a container. " + makeIt + "start the container with `--volume " + volume + "`."
	}
	return ""
}
