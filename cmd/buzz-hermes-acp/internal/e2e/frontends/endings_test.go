package frontends

import (
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestChatPrintsTheAnswerThatOnlyHousekeepingFollows(t *testing.T) {
	env := onHermes(t, func(p prompt) reply {
		if p.Round > 0 {
			return hermestest.Say("Saved.")
		}
		answer := toolCall("memory", args{"action": "add", "content": "likes herons"})
		answer.Text = []string{"Herons eat fish."}
		return answer
	})
	check.Equal(t, "answer", env.MustRun("", "chat", "what do herons eat?").Stdout, "Herons eat fish.\n\nSaved.\n")
}

func TestChatFailsOnACompletedRunThatHasNoWholeAnswer(t *testing.T) {
	replies := map[string]reply{
		"cut off":           {Text: []string{"Half of"}, CutOff: true},
		"invalid tool call": toolCall(hermestest.UnknownTool, nil),
		"empty content":     hermestest.Say(),
	}
	env := onHermes(t, func(p prompt) reply { return replies[p.Input] })
	for cause, reply := range replies {
		res := env.WantExit(1, "", "chat", cause)
		check.Contains(t, res.Stderr, cause)
		check.Equal(t, "output", strings.TrimSpace(res.Stdout), strings.Join(reply.Text, ""))
	}
}
