//go:build linux || darwin

package frontends

import (
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestTheREPLAsksTheModelsQuestion(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{Hermes: hermestest.Options{Generation: hermestest.Durable, Script: func(p hermestest.Prompt) hermestest.Reply {
		if p.Round == 0 {
			return hermestest.Clarify("Which\x1b]0;title\a regions?", true, "eu", "us", "asia")
		}
		return hermestest.Say("got " + gjson.Get(p.ToolResults[0], "user_response").Raw)
	}}})
	c := startREPL(env)
	c.Press("deploy\r", "regions?", "3. asia", "own words: ")
	c.Press("3 1\r", `got ["asia","eu"]`, ready)
	c.Press("again\r", "own words: ")
	c.Press(ctrlC, "[stopped]", ready)
	check.Lacks(t, c.Screen.String(), "\x1b]0;")
}
