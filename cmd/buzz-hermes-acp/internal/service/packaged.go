package service

import (
	"fmt"
	"path"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// PackagedUnit returns the unit of the .deb and the .rpm: the one that `init --systemd` writes for one
// agent whose settings and key are in dir, which refuses to start before those settings exist.
func PackagedUnit(binary, dir string) (string, error) {
	envFile := path.Join(dir, "env")
	unit, err := fillUnit(binary, "relay", []string{
		"LoadCredential=env:" + unitText(envFile),
		fmt.Sprintf("LoadCredential=%s:%s", settings.KeyFile, unitText(path.Join(dir, "identity.json"))),
		fmt.Sprintf("Environment=%s=%s/%[1]s", settings.KeyFile, credentialsDir),
	})
	// A start without settings would leave an empty state directory, into which init copies no earlier state.
	return unit + "\n[Unit]\nAssertPathExists=" + unitText(envFile) + "\n", err
}
