package service

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// Unit is the lines of the service's unit, followed by those of its drop-ins.
type Unit []string

// Installed reads the unit under a root directory. It is nil if there is none, or only that of a package which nobody has put to use.
func Installed(root string) (unit Unit) {
	exists := func(path string) bool {
		_, err := os.Lstat(filepath.Join(root, path))
		return err == nil
	}
	file := UnitFile
	if !exists(file) {
		file = PackagedFile
		if !exists(DropInFile) && !exists("/etc/systemd/system/multi-user.target.wants/"+Name) {
			return nil
		}
	}
	dropIns, _ := filepath.Glob(filepath.Join(root, UnitFile+".d", "*.conf")) // the pattern is valid
	for _, path := range append([]string{filepath.Join(root, file)}, dropIns...) {
		text, _ := os.ReadFile(path) // systemd cannot use what is not there either
		for line := range strings.Lines(string(text)) {
			unit = append(unit, strings.TrimSpace(line))
		}
	}
	return unit
}

// Value returns what follows the last line that begins with a prefix, such as "User=".
func (u Unit) Value(prefix string) (value string) {
	for _, line := range u {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			value = rest
		}
	}
	return value
}

// SettingsFile returns the default agent's settings file that the service is given, or "".
func (u Unit) SettingsFile() string {
	return strings.ReplaceAll(u.Value("LoadCredential=env:"), "%%", "%")
}

// Uses reports whether the service runs with an installation's settings.
func (u Unit) Uses(in settings.Installation) bool {
	file, _ := filepath.Abs(in.File(settings.DefaultAgent)) // a path that cannot be resolved is not the unit's
	return u.SettingsFile() == file
}

// StateDir returns the directory in which the unit tells the service to keep its state, or "".
func (u Unit) StateDir() string {
	return strings.NewReplacer("%S", "/var/lib", "%%", "%").Replace(u.Value("Environment=" + string(settings.StateDir) + "="))
}

// State is what systemd says of the service, in its own words.
type State struct{ Active, Enabled string }

// Ask returns the service's state.
func Ask(ctx context.Context) (State, error) {
	said, err := exec.CommandContext(ctx, "systemctl", "show", "--property=SubState,UnitFileState", Name).Output()
	lines := Unit(strings.Fields(string(said)))
	return State{lines.Value("SubState="), lines.Value("UnitFileState=")}, err
}

// LoadedSettings returns the settings file as it was when the running service started. Only root can read that.
func LoadedSettings() ([]byte, error) { return os.ReadFile("/run/credentials/" + Name + "/env") }
