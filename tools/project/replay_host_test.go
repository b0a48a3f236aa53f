package project

import (
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/tools/project/workspace"
)

func TestAReplayedCallOfHermesDoesNotPassForWorkOnTheProject(t *testing.T) {
	call := runtime.ToolCall{Name: "write_file", Title: "write_file: a.py"}
	for shared, want := range map[bool]string{false: "On the Hermes host: write_file: a.py", true: "write_file: a.py"} {
		p := Local(Route{SharesDisk: func(string) bool { return shared }}, "id", t.TempDir(), workspace.Editor{})
		shown, _ := p.Replayed(call).(runtime.ToolCall)
		check.Equal(t, "the title", shown.Title, want)
	}
}
