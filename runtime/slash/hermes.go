package slash

import "strings"

// unserved has the commands of Hermes's terminal and gateway that we do not serve, aliases included,
// grouped by what to do instead. Hermes's API server has no commands, so it cannot be asked for them.
var unserved = [...]struct{ names, advice string }{
	{"reset clear start", "`/new` starts this conversation afresh."},
	{"compress compact", "Hermes compresses a long conversation by itself, and `/new` starts afresh."},
	{"undo rollback", "Say what should be undone, or use `/retry` or `/new`."},
	{"branch fork topic resume sessions handoff", "Each thread or session is a conversation of its own, and `/new` starts this one afresh."},
	{"approve deny approvals yolo", "A command that needs approval is asked about, and the request says how to answer."},
	{"background bg btw queue q steer goal subgoal", "Send it as an ordinary message, also while I am working."},
	{"cron heartbeat hb loop proactive", `Ask in words, as in "every morning at nine, post the backup status". ` + "`/jobs` lists and cancels jobs."},
	{"agents tasks", "`/jobs` lists the work that this conversation waits for."},
	{"whoami profile platform platforms gateway version v debug", "`/status` shows the model and what is running."},
	{"pause", "`/stop` stops the work in progress."},
	{"quit exit", "`/stop` stops the work in progress, and `/new` starts afresh."},
	{"insights context ctx subscription upgrade topup", "`/usage` shows this conversation's tokens and cost."},
	{"fast moa codex-runtime", "`/model` lists the models and chooses one."},
	{"bundles curator reload-skills", "`/skills` lists the skills."},
	{"memory learn refine journey learning memory-graph kanban diff init history save export personality", "Ask for it in words."},
	{"image paste", "Attach the file to your message."},
	{"commands", "`/help` lists my commands."},
	{
		"battery blueprint bp browser busy compose config copy egress focus footer generate-pet hatch import indicator pet plugins prompt " +
			"redraw reload reload-mcp restart sb set-home sethome skin snapshot statusbar suggest suggestions timestamps title tools toolsets " +
			"ts update verbose voice wake",
		"`/help` lists my commands.",
	},
}

func hermesCommands() (names []string) {
	for _, group := range unserved {
		names = append(names, strings.Fields(group.names)...)
	}
	return names
}

// hermesRefusal returns the reply to one of Hermes's own commands, and "" for any other name.
func hermesRefusal(name string) string {
	for _, group := range unserved {
		if listed(group.names, name) {
			return "`/" + name + "` is a command of Hermes's own chat, and is not available here. " + group.advice
		}
	}
	return ""
}
