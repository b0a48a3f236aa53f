//go:build linux

package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app/apptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
)

// install writes files under a new root directory, and reads the unit from there.
func install(t *testing.T, files map[string]string) service.Unit {
	root := t.TempDir()
	for path, text := range files {
		check.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(path)), 0o700))
		check.NoError(t, os.WriteFile(filepath.Join(root, path), []byte(text), 0o600))
	}
	return service.Installed(root)
}

func TestMistakesInTheServicesUnit(t *testing.T) {
	a, _ := apptest.New(t)
	dir := filepath.Dir(a.EnvFile)
	saved := "BUZZ_RELAY_URL=ws://127.0.0.1:1\nNOSTR_KEY_FILE=" + dir + "/identity.json\n"
	check.Must(settings.CreateIdentity(dir + "/identity.json"))
	packaged := check.Must(service.PackagedUnit("/usr/bin/buzz-hermes-acp", dir))
	check.Equal(t, "a package that is not used", install(t, map[string]string{service.PackagedFile: packaged}), nil)
	exchange := "BUZZ_HERMES_FILES_DIR=" + dir + "\n"
	for _, c := range []struct{ settings, dropIn, says string }{
		{"", "", ""},
		{"", "User=root", "runs as root"},
		{"", "User=\nDynamicUser=no", "runs as root"},
		{"", "User=4242", "4242, as Hermes does"},
		{"", "LoadCredential=env:/other/env", "--env-file /other/env"},
		{exchange, "", `lacks ReadWritePaths="` + dir + `"`},
		{exchange, `ReadWritePaths="` + dir + `"`, "cannot write to " + dir},
	} {
		check.NoError(t, os.WriteFile(a.EnvFile, []byte(saved+c.settings), 0o600))
		check.NoError(t, a.Start(app.NoLog))
		d := serviceChecks{out: &results{secrets: a.Secrets}, source: a.Source, files: a.Core.Files, hermesUser: &localhermes.User{ID: 4242}}
		right := d.checkUnit(install(t, map[string]string{service.PackagedFile: packaged, service.DropInFile: "[Service]\n" + c.dropIn}))
		check.Equal(t, "right with "+c.settings+c.dropIn, right, c.says == "")
		check.Contains(t, fmt.Sprint(d.out.checks), c.says)
	}
}

func TestTheServicesState(t *testing.T) {
	for says, c := range map[string]struct {
		state   service.State
		changed bool
	}{
		"ok it is running": {service.State{Active: "running", Enabled: "enabled"}, false},
		"fail the service is not running; its state is auto-restart": {service.State{Active: "auto-restart", Enabled: "enabled"}, false},
		"warn the settings have changed":                             {service.State{Active: "running", Enabled: "enabled"}, true},
		"since it is disabled":                                       {service.State{Active: "running", Enabled: "disabled"}, false},
	} {
		d := serviceChecks{out: &results{}}
		d.checkServiceState(c.state, c.changed)
		check.Contains(t, fmt.Sprint(d.out.checks), says)
	}
}

func TestAnExchangeThatHermesCannotUse(t *testing.T) {
	dir := t.TempDir()
	check.NoError(t, os.Chmod(dir, 0o700))
	for says, local := range map[string]localhermes.Hermes{
		"fail Hermes's user, 4242, cannot enter " + dir: {Place: localhermes.Here, User: &localhermes.User{ID: 4242}},
		"warn " + dir + " is on this machine":           {Place: localhermes.Elsewhere},
		"ok " + dir + " is writable, and":               {Place: localhermes.Here, User: &localhermes.User{ID: os.Geteuid()}},
	} {
		d := serveChecks{out: &results{}, local: local}
		d.checkHermesSees("files", dir)
		check.Contains(t, fmt.Sprint(d.out.checks), says)
	}
}
