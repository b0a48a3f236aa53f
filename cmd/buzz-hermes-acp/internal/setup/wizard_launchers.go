package setup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// writeLaunchers writes or prints the entries with which systemd, Buzz Desktop and editors start this program.
func (w *wizard) writeLaunchers(b settings.Buzz, earlier earlierAgent) error {
	binary, err := InstalledBinary()
	if err == nil && w.Systemd != "" && w.inBuzz() && os.Geteuid() == 0 {
		err = w.moveState(b, earlier, serviceState)
	}
	if err == nil && w.Systemd != "" {
		err = w.writeUnit(binary)
	}
	if err == nil && w.Desktop {
		err = w.writeDesktopHarness(binary)
	}
	if err == nil && (w.Editors || !w.inBuzz() && !w.Desktop && !w.Serve) {
		entry, _ := json.Marshal(launcher{Command: binary, Args: w.arguments("acp")})
		fields := strings.Trim(string(entry), "{}")
		fmt.Fprintf(w.out, "\nFor Zed, in settings.json:\n\n    {\"agent_servers\": {%q: {\"type\":\"custom\",%s}}}\n", w.labelled("Hermes"), fields)
		fmt.Fprintf(w.out, "\nFor JetBrains, in ~/.jetbrains/acp.json:\n\n    {\"agent_servers\": {%q: {%s}}}\n\n", w.labelled("Hermes"), fields)
	}
	return err
}

// labelled adds a named agent's name to the name of an entry, so that each agent has its own.
func labelled(agent settings.AgentName, entry string) string {
	if agent == settings.DefaultAgent {
		return entry
	}
	return entry + "-" + string(agent)
}

func (w *wizard) labelled(entry string) string { return labelled(w.app.Source.Agent, entry) }

type launcher struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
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
	id, label := w.labelled(settings.Program), w.labelled("Hermes")+" (remote)"
	path := filepath.Join(base, "xyz.block.buzz.app", "custom_harnesses", id+".json")
	harness := map[string]json.RawMessage{"id": json.RawMessage(`"` + id + `"`), "label": json.RawMessage(`"` + label + `"`), "env": json.RawMessage("{}")}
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
	fmt.Fprintf(w.out, "This is for the legacy app, \"Buzz (Legacy)\". Buzz 1.0 does not read that file: for it, run `%s --relay URL` and then `%s`.\n",
		w.commandLine("init"), w.commandLine("relay"))
	return nil
}
