package doctor

import (
	"fmt"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/runtime/hermes"
)

// configChecks compares Hermes's configuration with what init would make of it.
type configChecks struct {
	out    *results
	source settings.Source
	local  localhermes.Hermes
}

// check is told whether Hermes is up and, if so, what it says of itself and of its enabled toolsets.
func (c configChecks) check(server hermes.Description, toolsets []string, up bool) {
	c.checkApprovals()
	config := c.local.Config()
	if config == nil {
		if slices.Contains(toolsets, string(hermesneeds.SessionSearch)) {
			c.out.add("config", warned, "Hermes has session_search on, which could read one person's direct messages into a channel",
				"run `"+settings.Program+" init` on Hermes's machine, as its user or with sudo")
		}
		return
	} else if config.Err != nil { // the check of approvals has said so
		return
	}
	b, _ := c.source.Buzz(false) // the check of the settings has any error
	list := hermesneeds.Check(config, hermesneeds.Wants{
		ApprovalTimeout: b.ApprovalTimeout, Version: server.Version, Toolsets: toolsets, Questions: server.Questions, InChannels: inBuzz(c.source),
	})
	unmet := slices.DeleteFunc(list.Unmet(), func(n hermesneeds.Need) bool { return n.Name == hermesneeds.ApprovalMode })
	for _, n := range unmet {
		c.addNeed("config", warned, config, list, n)
	}
	if len(unmet) == 0 {
		c.out.add("config", passed, "Hermes waits long enough for approvals, allows Markdown and has no session_search", "")
	}
	c.checkTools(config, up)
}

func (c configChecks) checkApprovals() {
	const name = "approvals"
	config := c.local.Config()
	problem, fix := setup.ApprovalsProblem(config)
	switch {
	case config == nil:
		c.out.add(name, skipped, "Hermes's config.yaml cannot be read from here; to check approvals.mode, Markdown and the tools, run doctor on its machine, as its user or with sudo", "")
	case problem != "":
		c.out.add(name, failed, "Buzz turns and jobs are refused, because "+problem, fix)
	case config.Yolo() && config.Mode() != localhermes.Off:
		c.out.add(name, warned, "Hermes is in yolo mode, and asks about no command", "take HERMES_YOLO_MODE out of its .env and its environment, and restart it without --yolo")
	case config.Mode() != localhermes.Manual:
		c.out.add(name, warned, "approvals.mode is "+string(config.Mode())+", so dangerous commands can run without a person's yes",
			"unless you want that, set approvals.mode to `manual` in "+config.Path)
	default:
		c.out.add(name, passed, "approvals.mode is "+string(config.Mode())+" in "+config.Path, "")
	}
}

// addNeed reports a need that is not met, with the lines that would meet it.
func (c configChecks) addNeed(name string, status Status, config *localhermes.Config, list hermesneeds.List, n hermesneeds.Need) {
	var lines []string
	for _, edit := range list.Edits(n) {
		if edit.Key != "" {
			lines = append(lines, edit.Key+" to `"+edit.Value+"`")
		} else {
			lines = append(lines, string(edit.Variable)+" in the .env beside it to the value of "+string(settings.MCPToken))
		}
	}
	fix := runAdvice(c.source, "init") + ", or in " + config.Path + ", set " + strings.Join(lines, " and ")
	if n.Restart {
		fix += ", and " + restartHermes
	}
	c.out.add(name, status, fmt.Sprintf("%s: %s. After the fix: %s", n.Name, n.Found, n.Why), fix)
}
