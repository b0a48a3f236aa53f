package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/hermes"
)

// checkConfig compares Hermes's configuration with what init would make of it. Up says that Hermes answers.
func (d *doctor) checkConfig(ctx context.Context, server hermes.Description, up bool) {
	if d.app.Core.Provider != nil {
		return
	}
	var toolsets []string
	if up {
		toolsets, _ = d.app.Hermes().EnabledToolsets(ctx) // a proxy may hide them
	}
	d.checkApprovals()
	config := d.local.Config()
	if config == nil {
		if slices.Contains(toolsets, string(hermesneeds.SessionSearch)) {
			d.add("config", warned, "Hermes has session_search on, which could read one person's direct messages into a channel",
				"run `"+settings.Program+" init` on Hermes's machine, as its user or with sudo")
		}
		return
	} else if config.Err != nil { // the check of approvals has said so
		return
	}
	b, _ := d.app.Source.Buzz(false) // the check of the settings has any error
	list := hermesneeds.Check(config, hermesneeds.Wants{
		ApprovalTimeout: b.ApprovalTimeout, Version: server.Version, Toolsets: toolsets, Questions: server.Questions, InChannels: d.inBuzz(),
	})
	unmet := slices.DeleteFunc(list.Unmet(), func(n hermesneeds.Need) bool { return n.Name == hermesneeds.ApprovalMode })
	for _, n := range unmet {
		d.addNeed("config", warned, config, list, n)
	}
	if len(unmet) == 0 {
		d.add("config", passed, "Hermes waits long enough for approvals, allows Markdown and has no session_search", "")
	}
	d.checkTools(config, up)
}

// addNeed reports a need that is not met, with the lines that would meet it.
func (d *doctor) addNeed(name string, status Status, config *localhermes.Config, list hermesneeds.List, n hermesneeds.Need) {
	var lines []string
	for _, edit := range list.Edits(n) {
		if edit.Key != "" {
			lines = append(lines, edit.Key+" to `"+edit.Value+"`")
		} else {
			lines = append(lines, string(edit.Variable)+" in the .env beside it to the value of "+string(settings.MCPToken))
		}
	}
	fix := d.run("init") + ", or in " + config.Path + ", set " + strings.Join(lines, " and ")
	if n.Restart {
		fix += ", and " + restartHermes
	}
	d.add(name, status, fmt.Sprintf("%s: %s. After the fix: %s", n.Name, n.Found, n.Why), fix)
}
