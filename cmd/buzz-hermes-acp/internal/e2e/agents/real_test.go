//go:build e2e

package agents

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestRealHermesOffersEachAgentOnlyTheToolsThatInitGaveIt(t *testing.T) {
	in := newInstall(t, nil)
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: func(p hermestest.Prompt) hermestest.Reply {
		tools := slices.DeleteFunc(slices.Clone(p.Tools), func(name string) bool { return !strings.HasSuffix(name, "__read_channel") })
		token := regexp.MustCompile(`bzt_[\w-]+`).FindString(p.System)
		if p.Round > 0 || token == "" || len(tools) == 0 {
			return hermestest.Say(fmt.Sprint(tools, p.ToolResults))
		}
		return hermestest.Reply{Calls: []hermestest.Call{{Name: tools[0], Args: map[string]any{"token": token}}}}
	}})
	in.UseRealHermes(hermes)
	in.Vars["BUZZ_HERMES_LISTEN"] = testenv.FreeAddress(t)
	in.addDefault("--yes", "--same-user")
	t.Log(in.add("scout", "--yes").output)
	check.NoError(t, hermes.Restart())
	check.Lacks(t, in.add("scout", "--yes").output, "need changes", "restart")

	in.openChannel()
	in.Start("relay", "--all")
	for name, tool := range map[string]string{"default": "mcp__buzz__read_channel", "scout": "mcp__buzz_scout__read_channel"} {
		in.Log.Await(t, "INF connected agent="+name)
		check.Contains(t, in.wantAnswer(in.ask(name, "what is here?"), name).Content, "["+tool+"]", "what is here?")
	}
}

func TestRealHermesGivesEachAgentItsOwnProfileAndOneAsksTheOther(t *testing.T) {
	const remembered = "The vault's word is heron."
	in := newInstall(t, nil).preferRealRelay()
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: func(p hermestest.Prompt) hermestest.Reply {
		knows := "nothing"
		if strings.Contains(p.System, remembered) {
			knows = "the word"
		}
		if strings.Contains(p.System, "You look around.") {
			return hermestest.Say("Scout knows " + knows)
		}
		return hermestest.Say("@Scout I know " + knows + ", and you?")
	}})
	in.WriteFile(filepath.Join(hermes.Home(), "memories", "MEMORY.md"), remembered)
	in.UseRealHermes(hermes)
	in.addDefault()
	scout := in.add("Scout", "--persona", "You look around.")
	check.Contains(t, scout.output, "Made the Hermes profile", "Multiplexing is turned on", "To do: restart Hermes")
	check.Contains(t, in.Run("", "doctor", "--agent", "scout").Stdout, "fail  memory      multiplexing is off in the running Hermes", "Fix: restart Hermes")
	check.Contains(t, in.WantExit(1, "hello", "chat", "--agent", "scout").Stderr, "Hermes ignores my profile scout")

	check.NoError(t, hermes.Restart())
	check.Contains(t, in.add("scout").output, "which is left as it is", "The agent's own profile answers")
	config := filepath.Join(hermes.Home(), "profiles", "scout", "config.yaml")
	check.Contains(t, in.Run("", "doctor", "--agent", "scout").Stdout, "ok    memory", "approvals.mode is manual in "+config)

	in.openChannel()
	in.startAll("default", "scout")
	question := in.wantAnswer(in.ask("default", "ask Scout"), "default")
	check.Equal(t, "the first agent's answer", question.Content, "@Scout I know the word, and you?")
	check.Equal(t, "the second agent's answer", in.wantAnswer(question, "scout").Content, "Scout knows nothing")

	// Each agent goes by the approvals of its own profile.
	in.WriteFile(config, strings.Replace(in.ReadFile(config), "approvals:", "unused:", 1))
	in.ask("scout", "and now?")
	check.Contains(t, in.owner.AwaitTagged(testenv.MessagesIn(in.Channel.ID), "notice", "failure")[0].Content, "`approvals.mode` is not set")
	check.Contains(t, in.wantAnswer(in.ask("default", "and you?"), "default").Content, "I know the word")
}
