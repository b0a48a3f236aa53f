package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/connection"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime/transport"
)

// serviceTimeout is how long a service has to report that it is well.
const serviceTimeout = 30 * time.Second

// serviceInstaller sets the program up as a systemd service.
type serviceInstaller struct {
	app    *app.App
	ui     *dialog.Dialog
	hermes *hermesProbe

	file     string // the unit's, or "" if there is to be no service
	offered  bool   // the service is the default, and no flag asked for it
	packaged bool   // the service has the unit of a package
}

// offer makes the service the default where it can be installed.
func (i *serviceInstaller) offer(opts Options) {
	sameUser, _ := strconv.ParseBool(i.app.Source.Env[settings.SameUser])
	otherUse := opts.Editors || opts.Desktop || opts.Login || opts.SameUser || sameUser || i.app.EnvFile != ""
	if i.file == "" && i.ui.MayAct() && !otherUse && os.Geteuid() == 0 && service.HasSystemd() {
		i.file, i.offered = service.UnitFile, true
	}
}

// checkApprovals refuses to set up a service for a Hermes that would ask nobody. The service's
// user can seldom read Hermes's files, so it would not notice.
func (i *serviceInstaller) checkApprovals() error {
	if i.file == "" || !inBuzz(i.app) {
		return nil
	}
	local := i.app.LocalHermes()
	config := local.Config()
	if i.hermes.isAwaited(local) && localhermes.Installer(i.app.Source.Env) != nil {
		if own := localhermes.OwnConfig(i.app.Source.Env); !own.Unreadable {
			config = own
		}
	}
	if problem, fix := ApprovalsProblem(config); problem != "" {
		return fmt.Errorf("the service is not set up, because %s\nTo do: %s. Then run init again", problem, fix)
	}
	return nil
}

// checkBinary refuses a service whose program Hermes could replace with one that gives it the agent's key.
func (i *serviceInstaller) checkBinary() error {
	hermesUser := cmp.Or(i.app.LocalHermes().User, localhermes.Installer(i.app.Source.Env))
	accepted, _ := strconv.ParseBool(i.app.Source.Get(settings.SameUser))
	binary, err := InstalledBinary()
	if err != nil || i.file == "" || !inBuzz(i.app) || accepted || hermesUser == nil || hermesUser.ID == os.Geteuid() {
		return err
	}
	if path := hermesUser.CanReplace(binary); path != "" {
		return fmt.Errorf("the service is not set up, because Hermes's user can change %s, and so the program that holds the agent's key\n"+
			"To do: put this program in /usr/local/bin, run `sudo chown root: /usr/local/bin/%[2]s; sudo chmod 755 /usr/local/bin/%[2]s`, and run init from there",
			path, settings.Program)
	}
	return nil
}

// writeUnit has systemd hand the secrets of every agent to a user that exists only for this service.
func (i *serviceInstaller) writeUnit(binary string) (err error) {
	// systemctl finds a unit outside its own directories only by an absolute path.
	if i.file, err = filepath.Abs(i.file); err != nil {
		return err
	}
	unit, err := service.UnitFor(binary, i.app.Source.Installation)
	if err != nil {
		return err
	}
	path := i.file
	if _, err := os.Lstat(path); err != nil && path == service.UnitFile {
		packaged, err := os.ReadFile(service.PackagedFile)
		if dropIn, ok := service.DropIn(string(packaged), unit); err == nil && ok {
			path, unit, i.packaged = service.DropInFile, dropIn, true
		}
	}
	if old, err := os.ReadFile(path); err == nil && !service.CanReplace(string(old), unit) {
		if i.offered {
			i.ui.Printf("%s has lines of your own, and is left as it is. To have it written afresh, move it away.\n", path)
			return nil
		}
		return fmt.Errorf("%s exists and differs from what would be written; move it away first", path)
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(unit), 0o644)); err != nil {
		return err
	}
	i.ui.Printf("Wrote %s.\n", path)
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(binary, home+string(filepath.Separator)) {
		i.ui.Println("The service's user may be unable to run a program in your home directory; /usr/local/bin is safe.")
	}
	return nil
}

// start starts the service and, if that has a listener, waits until it reports that it is well.
func (i *serviceInstaller) start(ctx context.Context) error {
	if err := service.Start(ctx); err != nil {
		return err
	}
	e, _ := i.app.Source.Endpoints() // they have been checked and saved
	ctx, cancel := context.WithTimeout(ctx, serviceTimeout)
	defer cancel()
	for e.Listen != "" && !isHealthy(ctx, OwnURL(e.Listen)) {
		if ctx.Err() != nil {
			return fmt.Errorf("the service was started, but is not working after %s; `journalctl -u %s` tells why", serviceTimeout, settings.Program)
		}
		time.Sleep(pollInterval)
	}
	return nil
}

// startCommand returns what the person is to run once the set-up is complete.
func (i *serviceInstaller) startCommand() string {
	s := i.app.Source
	several := len(s.Installation.Named()) > 0
	switch {
	case i.file != "" && i.packaged:
		return "systemctl daemon-reload && systemctl enable --now " + service.Name
	case i.file != "" && several: // the service may be running without this agent
		return fmt.Sprintf("systemctl enable %s && systemctl daemon-reload && systemctl restart %s", settings.ShellWord(i.file), settings.ShellWord(filepath.Base(i.file)))
	case i.file != "":
		return "systemctl enable --now " + settings.ShellWord(i.file)
	case !inBuzz(i.app):
		return i.app.Source.Command("serve")
	case several:
		s.Agent = settings.DefaultAgent
		return s.Command("relay", "--all")
	}
	return i.app.Source.Command("relay")
}

func isHealthy(ctx context.Context, address string) bool {
	reply, _ := connection.Ask(ctx, transport.NewClient(true), address+"/healthz", "") // the request holds no secret
	return reply == connection.Healthy()
}
