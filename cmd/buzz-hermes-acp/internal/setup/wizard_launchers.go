package setup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strconv"
	"strings"
	"unicode"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// writeLaunchers writes or prints the entries with which systemd, Buzz Desktop and editors start this program.
func (w *wizard) writeLaunchers(b settings.Buzz, inBuzz bool) error {
	binary, err := os.Executable()
	if err == nil && w.Systemd != "" {
		err = w.writeUnit(binary, b)
	}
	if err == nil && w.Desktop {
		err = w.writeDesktopHarness(binary)
	}
	if err == nil && (w.Editors || !inBuzz && !w.Desktop) {
		entry, _ := json.Marshal(launcher{Command: binary, Args: w.arguments("acp")})
		fields := strings.Trim(string(entry), "{}")
		fmt.Fprintf(w.out, "\nFor Zed, in settings.json:\n\n    {\"agent_servers\": {\"Hermes\": {\"type\":\"custom\",%s}}}\n", fields)
		fmt.Fprintf(w.out, "\nFor JetBrains, in ~/.jetbrains/acp.json:\n\n    {\"agent_servers\": {\"Hermes\": {%s}}}\n\n", fields)
	}
	return err
}

type launcher struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

// credentialsDir spells out %d, which systemd knows only from version 251.
const credentialsDir = "%t/credentials/%n"

// writeUnit has systemd hand the secrets to a user that exists only for this service.
func (w *wizard) writeUnit(binary string, b settings.Buzz) error {
	saved, err := settings.ReadFile(w.app.Source.File)
	if err != nil {
		return err
	}
	// systemctl finds a unit outside its own directories only by an absolute path.
	if w.Systemd, err = filepath.Abs(w.Systemd); err != nil {
		return err
	}
	literal := strings.NewReplacer("%", "%%")
	credentials, paths := fmt.Sprintf("LoadCredential=env:%s\n", literal.Replace(w.app.Source.File)), binary+w.app.Source.File
	for _, v := range settings.Variables() {
		name := v.Name
		if v.Secret {
			name += "_FILE"
		}
		if path := saved[name]; path != "" && (v.Secret || name == settings.KeyFile && path == b.File) {
			paths += path
			credentials += fmt.Sprintf("LoadCredential=%s:%s\nEnvironment=%[1]s=%[3]s/%[1]s\n", name, literal.Replace(path), credentialsDir)
		}
	}
	if dir := saved[settings.FilesDir]; dir != "" { // a dynamic user can write nowhere else but to its state
		paths += dir
		credentials += "ReadWritePaths=" + strconv.Quote(strings.ReplaceAll(dir, "%", "%%")) + "\n"
	}
	if strings.ContainsFunc(paths, unicode.IsControl) {
		return errors.New("a path with a control character cannot be written to a systemd unit")
	}
	unit := fmt.Sprintf(`[Unit]
Description=Hermes Agent in Buzz
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=%s relay --env-file %[5]s/env
User=buzz-hermes
DynamicUser=yes
StateDirectory=%[2]s
StateDirectoryMode=0700
Environment=%s=%%S/%[2]s
%[4]sRestart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
`, strconv.Quote(literal.Replace(binary)), settings.Program, settings.StateDir, credentials, credentialsDir)
	if old, err := os.ReadFile(w.Systemd); err == nil && string(old) != unit {
		return fmt.Errorf("%s exists and differs from what would be written; move it away first", w.Systemd)
	}
	if err := os.WriteFile(w.Systemd, []byte(unit), 0o644); err != nil {
		return err
	}
	fmt.Fprintf(w.out, "Wrote %s.\n", w.Systemd)
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(binary, home+string(filepath.Separator)) {
		fmt.Fprintln(w.out, "The service's user may be unable to run a program in your home directory; /usr/local/bin is safe.")
	}
	return nil
}

func (w *wizard) writeDesktopHarness(binary string) error {
	base, err := os.UserConfigDir()
	if goruntime.GOOS == "linux" {
		base = w.app.Source.Env["XDG_DATA_HOME"]
		if !filepath.IsAbs(base) {
			base, err = os.UserHomeDir()
			base = filepath.Join(base, ".local", "share")
		}
	}
	if err != nil {
		return err
	}
	if strings.Contains(strings.Join(w.arguments("acp"), ""), ",") {
		return errors.New("a settings file whose path has a comma cannot be given to Buzz Desktop")
	}
	path := filepath.Join(base, "xyz.block.buzz.app", "custom_harnesses", settings.Program+".json")
	harness := map[string]json.RawMessage{"id": json.RawMessage(`"` + settings.Program + `"`), "label": json.RawMessage(`"Hermes (remote)"`), "env": json.RawMessage("{}")}
	// What the user added to an earlier file is kept.
	if old, err := settings.ReadText(path); err == nil && (json.Unmarshal([]byte(old), &harness) != nil || harness == nil) {
		return fmt.Errorf("%s exists and is not a JSON object; move it away first", path)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	harness["command"], _ = json.Marshal(binary)
	harness["args"], _ = json.Marshal(w.arguments("acp"))
	text, _ := json.MarshalIndent(harness, "", "  ")
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, append(text, '\n'), 0o600)); err != nil {
		return err
	}
	fmt.Fprintf(w.out, "Wrote %s. Restart Buzz Desktop, and choose this harness for an agent.\n", path)
	return nil
}
