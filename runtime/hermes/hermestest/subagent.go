package hermestest

import (
	"strings"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// recordSubagent gives a delegated task a session of its own if its goal has lines with dangerous
// commands. Hermes blocks each, and sends no event. It needs the server's lock.
func (s *sessionStore) recordSubagent(parent, goal string) {
	child := s.newID("subagent_")
	for command := range strings.SplitSeq(goal, "\n") {
		if !dangerous.MatchString(command) {
			continue
		}
		id := s.recordCall(child, Call{Name: "terminal", Args: object{"command": command}})
		s.record(child, row{Role: "tool", ToolCallID: id, Content: llmtest.Encode(object{"exit_code": -1, "status": "pending_approval"})})
		s.session(child).delegatedBy = parent
	}
}
