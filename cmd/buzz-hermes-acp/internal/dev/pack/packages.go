package main

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// recipe holds nfpm's configuration, and the scripts that run when a package is installed or removed.
//
//go:embed linux
var recipe embed.FS

// packager makes Linux packages with nfpm.
type packager struct{ nfpm, program, version string }

// writePackages writes a .deb and an .rpm beside dir, which holds the files of an archive. It adds files to dir.
func (p packager) writePackages(dir, arch string) error {
	if err := p.addFiles(dir); err != nil {
		return err
	}
	for _, format := range []string{"deb", "rpm"} {
		cmd := exec.Command(p.nfpm, "package", "--packager", format, "--target", "..")
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "PACKAGE_ARCH="+arch, "PACKAGE_VERSION="+p.version)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("nfpm: %w\n%s", err, out)
		}
	}
	return nil
}

// addFiles writes the recipe, the unit and the completion scripts.
func (p packager) addFiles(dir string) error {
	files, subErr := fs.Sub(recipe, "linux")
	unit, unitErr := service.PackagedUnit("/usr/bin/"+settings.Program, "/root/.config/"+settings.Program)
	if err := errors.Join(subErr, unitErr); err != nil {
		return err
	}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		script, err := exec.Command(p.program, "completion", shell).Output()
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, "completion."+shell), script, 0o644)
		}
		if err != nil {
			return fmt.Errorf("the completion script for %s: %w", shell, err)
		}
	}
	return errors.Join(os.CopyFS(dir, files), os.WriteFile(filepath.Join(dir, "unit.service"), []byte(unit), 0o644))
}
