package doctor

import (
	"fmt"
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/status"
	"buzz-hermes-acp/skills"
)

func checkSkills(out *results, dir string) {
	_, warnings := skills.Open(dir).List()
	for _, warning := range warnings {
		out.add("skills", warned, warning.Error(), "correct that file")
	}
}

// checkState checks that the state can be written and is sound, and finds messages that were not delivered.
func checkState(out *results, a *app.App) {
	const fix = "mend that, or choose another directory with BUZZ_HERMES_STATE_DIR"
	if err := status.CheckWritable(a.Core.StateDir); err != nil {
		out.add("state", failed, err.Error(), fix)
		return
	}
	dirs, err := status.Find(a, service.Installed("/"), true)
	if err != nil {
		out.add("state", failed, err.Error(), fix)
		return
	}
	before := len(out.checks)
	for _, dir := range slices.Concat(dirs.Agents, dirs.Sessions) {
		undelivered, err := status.Verify(dir)
		if err != nil {
			out.add("state", failed, err.Error(), fix)
		} else if undelivered > 0 {
			out.add("state", warned, fmt.Sprintf("undelivered messages in %s: %d", dir, undelivered), runAdvice(a.Source, "status", "--all")+", which shows them and why")
		}
	}
	if len(out.checks) == before {
		out.add("state", passed, "the state in "+dirs.Root+" is sound", "")
	}
}
