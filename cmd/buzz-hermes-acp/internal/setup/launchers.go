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

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
)

// labelled adds a named agent's name to the name of an entry, so that each agent has its own.
func labelled(agent settings.AgentName, entry string) string {
	if agent == settings.DefaultAgent {
		return entry
	}
	return entry + "-" + string(agent)
}

type launcher struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

func writeDesktopHarness(a *app.App, ui *dialog.Dialog, binary string) error {
	base, err := os.UserConfigDir()
	if goruntime.GOOS == "linux" {
		base = a.Source.Env["XDG_DATA_HOME"]
		if !filepath.IsAbs(base) {
			base, err = os.UserHomeDir()
			base = filepath.Join(base, ".local", "share")
		}
	}
	if err != nil {
		return err
	}
	if strings.Contains(strings.Join(arguments(a, "acp"), ""), ",") {
		return errors.New("a settings file whose path has a comma cannot be given to Buzz Desktop")
	}
	id, label := labelled(a.Source.Agent, settings.Program), labelled(a.Source.Agent, "Hermes")+" (remote)"
	path := filepath.Join(base, "xyz.block.buzz.app", "custom_harnesses", id+".json")
	harness := map[string]json.RawMessage{"id": json.RawMessage(`"` + id + `"`), "label": json.RawMessage(`"` + label + `"`), "env": json.RawMessage("{}")}
	// What the user added to an earlier file is kept.
	if old, err := settings.ReadText(path); err == nil && (json.Unmarshal([]byte(old), &harness) != nil || harness == nil) {
		return fmt.Errorf("%s exists and is not a JSON object; move it away first", path)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	harness["command"], _ = json.Marshal(binary)
	harness["args"], _ = json.Marshal(arguments(a, "acp"))
	text, _ := json.MarshalIndent(harness, "", "  ")
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, append(text, '\n'), 0o600)); err != nil {
		return err
	}
	ui.Printf("Wrote %s. Restart Buzz Desktop, and choose this harness for an agent.\n", path)
	ui.Printf("This is for the legacy app, \"Buzz (Legacy)\". Buzz 1.0 does not read that file: for it, run `%s --relay URL` and then `%s`.\n",
		a.Source.Command("init"), a.Source.Command("relay"))
	return nil
}

// printEditorEntries prints the settings with which editors start this program.
func printEditorEntries(a *app.App, ui *dialog.Dialog, binary string) {
	entry, _ := json.Marshal(launcher{Command: binary, Args: arguments(a, "acp")})
	fields := strings.Trim(string(entry), "{}")
	ui.Printf("\nFor Zed, in settings.json:\n\n    {\"agent_servers\": {%q: {\"type\":\"custom\",%s}}}\n", labelled(a.Source.Agent, "Hermes"), fields)
	ui.Printf("\nFor JetBrains, in ~/.jetbrains/acp.json:\n\n    {\"agent_servers\": {%q: {%s}}}\n\n", labelled(a.Source.Agent, "Hermes"), fields)
}
