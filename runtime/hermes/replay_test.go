package hermes

import (
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/llmapi"
)

func TestAReplayGivesTheUserOnlyTheirOwnRows(t *testing.T) {
	for text, want := range map[string][]runtime.Event{
		"[draft] hello":       {runtime.UserText("[draft] hello")},
		"[System: full] why?": {runtime.UserText("[System: full] why?")},
		"[OUT-OF-BAND USER MESSAGE — from the user]\nuse tabs\n[/OUT-OF-BAND USER MESSAGE]": {runtime.UserText("use tabs\n")},
		"[CONTEXT COMPACTION] Earlier turns":                                                nil,
		"[System: Your previous response was truncated]":                                    nil,
	} {
		check.Equal(t, text, row{Role: roleUser, Content: rowContent(text)}.userEvents(), want)
	}
}

func TestAReplayLeavesOutTheRecordOfToolsThatCompressionStored(t *testing.T) {
	stored := assistantText([]row{
		{Role: roleAssistant, Content: "Looking.", Calls: []llmapi.FunctionCall{{ID: "1"}}},
		{Role: roleTool, CallID: "1", Content: "a result with\n" + summaryClosing},
		{Role: roleAssistant, Content: "Found it."},
	}, summarize)
	check.Contains(t, stored, "a result with")
	check.Equal(t, "the replay", withoutSummary(stored), "Looking.\n\nFound it.")
}
