package doctor

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// serviceChecks checks the systemd service's unit and state.
type serviceChecks struct {
	out        *results
	source     settings.Source
	files      settings.Files
	hermesUser *localhermes.User // nil if that is no known user of this machine
}

// check adds nothing if no service is installed.
func (c serviceChecks) check(ctx context.Context) {
	unit := service.Installed("/")
	if unit == nil || !c.checkUnit(unit) {
		return
	}
	if !service.HasSystemd() {
		c.out.add("service", skipped, "its unit is right, but this machine does not run systemd", "")
		return
	}
	state, err := service.Ask(ctx)
	if err != nil {
		c.out.add("service", warned, "systemctl did not give its state: "+err.Error(), "run `systemctl status "+service.Name+"`")
		return
	}
	loaded, loadedErr := service.LoadedSettings()
	saved, savedErr := os.ReadFile(c.source.Installation.File(settings.DefaultAgent))
	c.checkServiceState(state, loadedErr == nil && savedErr == nil && !bytes.Equal(loaded, saved))
}

// checkUnit reports whether a unit is for these settings, and has nothing wrong.
func (c serviceChecks) checkUnit(unit service.Unit) bool {
	const name = "service"
	s := c.source
	if !unit.Uses(s.Installation) {
		c.out.add(name, skipped, "the installed service has other settings than these; to check those, run `sudo "+
			settings.ShellLine([]string{"doctor", "--env-file", cmp.Or(unit.SettingsFile(), "FILE")})+"`", "")
		return false
	}
	before, edit := len(c.out.checks), "add under [Service] with `systemctl edit "+service.Name+"`, and restart it: "
	if shared := c.sharedUser(unit); shared != "" && inBuzz(c.source) {
		c.out.add(name, failed, "the service runs as "+shared+", and not as a user of its own", edit+"User=buzz-hermes and DynamicUser=yes")
	}
	in := s.Installation
	in.EnvFile = unit.SettingsFile()
	wanted, _ := service.AgentLines(in, s.Agent) // these settings have been loaded before
	if missing := slices.DeleteFunc(wanted, func(line string) bool { return slices.Contains(unit, line) }); len(missing) > 0 {
		c.out.add(name, failed, "the service cannot reach all the files that the settings name, since its unit lacks "+strings.Join(missing, " and "),
			"run `"+app.ServiceCommand+"`, or "+edit+"those lines")
	}
	if dir := c.files.Dir; dir != "" && c.files.ServeURL == "" && unit.Value("DynamicUser=") == "yes" && service.GroupOf(dir) == "" && !isOpenToAll(dir, 0o003) {
		c.out.add(name, failed, "the service's user cannot write to "+describeDir(dir),
			"give it mode 770 and a group other than root's, and run `"+app.ServiceCommand+"`")
	}
	return len(c.out.checks) == before
}

// sharedUser names the service's user if that is root or Hermes's, and is "" otherwise.
func (c serviceChecks) sharedUser(unit service.Unit) string {
	name := unit.Value("User=")
	if name == "" && unit.Value("DynamicUser=") != "yes" {
		return "root"
	}
	id := name
	if account, err := user.Lookup(name); err == nil {
		id = account.Uid
	}
	if id == "0" {
		return "root"
	} else if c.hermesUser != nil && id == strconv.Itoa(c.hermesUser.ID) {
		return name + ", as Hermes does"
	}
	return ""
}

// checkServiceState is told whether the settings have changed since the service started.
func (c serviceChecks) checkServiceState(state service.State, changed bool) {
	const name = "service"
	switch {
	case state.Active != "running":
		c.out.add(name, failed, "the service is not running; its state is "+state.Active,
			"run `sudo systemctl enable --now "+service.Name+"`; if it stops again, `journalctl -u "+service.Name+"` tells why")
	case changed:
		c.out.add(name, warned, "the settings have changed since the service started", "run `sudo systemctl restart "+service.Name+"`")
	case state.Enabled != "enabled":
		c.out.add(name, warned, "the service will not start with the machine, since it is "+state.Enabled, "run `sudo systemctl enable "+service.Name+"`")
	default:
		c.out.add(name, passed, "it is running, and starts with the machine", "")
	}
}
