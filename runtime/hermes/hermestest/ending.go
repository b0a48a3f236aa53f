package hermestest

import (
	"maps"
	"slices"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// UnknownTool is a name that no Hermes has. Hermes gives up on a model that keeps calling it, and the
// fake does so at the first call.
const UnknownTool = "no_such_tool"

// The beginnings of what Hermes writes when the model has said nothing, and at the round limit.
const (
	emptyReplyOutput = "⚠️ No reply: the model returned empty content after retries."
	summaryPrompt    = "You've reached the maximum number of tool-calling iterations allowed."
)

// keepFallback keeps the text that Hermes falls back on if the model's next message is empty.
func (a *agent) keepFallback(reply Reply, text string) {
	housekeeping := []string{"memory", "todo", "skill_manage", "session_search"}
	if slices.ContainsFunc(reply.Calls, func(c Call) bool { return !slices.Contains(housekeeping, c.Name) }) {
		a.fallback = ""
	} else if text != "" {
		a.fallback = text
	}
}

// finalStatus is how a turn ends whose last message has the given text.
func (a *agent) finalStatus(reply Reply, text string) (status string, outcome object) {
	switch {
	case reply.CutOff:
		return a.unfinished(llmtest.OrNull(text), object{"partial": true})
	case text == "" && a.fallback != "":
		text = a.fallback
		a.addRow("assistant", text)
	case text == "":
		text = emptyReplyOutput
		a.addRow("assistant", "(empty)")
	}
	if a.run.gen == Classic {
		return "completed", object{"output": text}
	}
	if a.run.gen == Durable {
		text = redact(a.withSpeech(text))
	}
	return "completed", object{"output": text, "completed": true}
}

// summarize ends a turn at the round limit, with the summary that the scripted model always gives.
func (a *agent) summarize() (status string, outcome object) {
	a.addRow("user", summaryPrompt)
	a.addRow("assistant", "ok")
	return a.unfinished("ok", object{"turn_exit_reason": "max_iterations_reached"})
}

// unfinished is how a turn ends that the model did not finish. Classic calls it completed, and gives no details.
func (a *agent) unfinished(output any, details object) (status string, outcome object) {
	outcome = object{"output": output}
	if a.run.gen == Classic {
		return "completed", outcome
	}
	outcome["completed"] = false
	maps.Copy(outcome, details)
	return "failed", outcome
}

// addRow stores a row that Hermes writes itself, which has no finish reason.
func (a *agent) addRow(role, text string) {
	a.step(func() { a.server.sessions.record(a.session, row{Role: role, Content: text}) })
}
