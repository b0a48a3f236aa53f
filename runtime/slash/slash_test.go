package slash

import (
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func refusal(text string, complete bool) string {
	line, ok := Parse(text)
	if !ok {
		return ""
	}
	return line.Refusal(Known{
		Commands: strings.Fields("stop new retry model reasoning status usage skills help"),
		Skills:   []string{"deploy-check", "models", "tools"}, Complete: complete,
	})
}

func TestPathsAndSkillsAreRequests(t *testing.T) {
	for _, text := range []string{
		"/etc/hosts is wrong", "/tmp is full", "/tmp", "/var voll", "/api/users returns 500", "/index.html", "/.env leaked", "/Users",
		"/config is broken", "/profile page looks odd", "/stats returns nothing", "/login 500s", "/debug isn’t protected", "/healthz is down",
		"/news loads very slowly today", "/checkout ne marche plus", "// a comment", "/", "/ 2", "/404", "/* why */", "/^a+$/ matches what?",
		"/deploy-check", "/Deploy_Check staging", "/models", "/tools", "see /compress", "/" + strings.Repeat("a", 1000),
	} {
		for _, complete := range []bool{true, false} {
			check.Equal(t, "the refusal of "+text, refusal(text, complete), "")
		}
	}
}

func TestCommandsOfHermesAndTyposAreRefusedWithASuggestion(t *testing.T) {
	for text, want := range map[string]string{
		"/compress": "`/new`", "/COMPACT the part about billing": "`/new`", "/reset.": "`/new`", "/reload_mcp": "`/help`", "/yolo": "approval",
		"/modle fast": "`/model`?", "/stpo": "`/stop`?", "/stats": "`/status`?", "/hlep": "`/help`?", "/resoning high": "`/reasoning`?",
		"/rerty": "`/retry`?", "/nwe let us talk about cats": "`/new`?", "/skill": "`/skills`?",
	} {
		for _, complete := range []bool{true, false} {
			check.Contains(t, refusal(text, complete), want)
		}
	}
}

func TestAnUnknownNameIsRefusedOnlyIfEverySkillIsKnown(t *testing.T) {
	for text, want := range map[string]string{
		"/frobnicate": "`/help`", "/frobnicate now": "`/skills`", "/deploy-chek the staging cluster": "`/deploy-check`?", "/compres": "`/compress`",
	} {
		check.Contains(t, refusal(text, true), want)
		check.Equal(t, "the refusal of "+text, refusal(text, false), "")
	}
}

func TestNameIsWhatHermesWouldHaveTyped(t *testing.T) {
	check.Equal(t, "name", Name(" Deploy_Check  (v2.1) "), "deploy-check-v21")
}
