package hermes

import (
	"encoding/json"
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
)

func TestARequestGivesTheTrueReasonForEachDenialOfOurs(t *testing.T) {
	var past []row
	check.NoError(t, json.Unmarshal([]byte(`[
		{"role": "user", "timestamp": 1, "content": "clean up"},
		{"role": "assistant", "timestamp": 2, "tool_calls": [{"id": "c", "function": {"name": "terminal", "arguments": "{}"}}]},
		{"role": "tool", "timestamp": 4, "tool_call_id": "c", "content": "{\"error\": \"BLOCKED: Command denied by user.\"}"},
		{"role": "assistant", "timestamp": 5, "content": "I may not."}
	]`), &past))
	denials := []runtime.Denial{{At: 3, Command: removeA, Because: reasonUnanswered}, {Command: removeB, Because: reasonStreamLost}}
	s := check.Must(requestBuilder{req: request("why not?")}.build("session", past, denials))
	check.Contains(t, string(s.body), reasonUnanswered)
	check.Lacks(t, string(s.body), wordsDenied)
	// The input tells only of the one that the history lacks.
	check.Contains(t, s.input, removeB, reasonStreamLost)
	check.Lacks(t, s.input, reasonUnanswered)
}
