//go:build linux

package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app/apptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/runtime/arc402/arc402test"
	"buzz-hermes-acp/runtime/check"
)

func TestTheServiceNeedsItsOwnRightsToTheDaemonsSocket(t *testing.T) {
	a, _ := apptest.New(t)
	daemon := arc402test.StartFake(t, arc402test.Options{}).Client()
	for path, mode := range map[string]os.FileMode{daemon.Dir: 0o710, daemon.TokenFile(): 0o640, daemon.SocketFile(): 0o660} {
		check.NoError(t, os.Chmod(path, mode))
	}
	saved, group := "BUZZ_HERMES_ARC402_DIR="+daemon.Dir, fmt.Sprint("SupplementaryGroups=", os.Getegid())
	for _, c := range []struct{ settings, dropIn, says string }{
		{saved, group, `^\[\]$`},
		{saved, "", "the service's user cannot open " + daemon.SocketFile()},
		{"", group, "put " + saved},
	} {
		check.NoError(t, os.WriteFile(a.EnvFile, []byte(c.settings), 0o600))
		check.NoError(t, a.Load())
		unit := service.Unit{"LoadCredential=env:" + filepath.Clean(a.EnvFile), "DynamicUser=yes", c.dropIn}
		d := hireChecks{out: &results{}, source: a.Source, daemon: daemon}
		d.checkServiceReachesDaemon(unit)
		check.Matches(t, fmt.Sprint(d.out.checks), c.says)
	}
}
