//go:build e2e

package frontends

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestRealHermesPostsWithNoTokenOnlyFromAJob(t *testing.T) {
	env := onHermes(t, nil)
	home, dm := env.AddChannel("home"), env.AddChannelWith("DM", "dm", env.Owner)
	env.Vars["BUZZ_HERMES_HOME_CHANNEL"] = "home"
	proxy, point := behindProxy(t)
	early := env.Serve()
	point(early.Address)
	const report = "All \"backups\" ran.\n✅ token=abcdef0123456789"
	held, release := make(chan struct{}, 1), make(chan struct{})
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{
		ExtraConfig: fmt.Sprintf(`mcp_servers: {buzz: {url: "%s/mcp", headers: {Authorization: "Bearer %s"}}}`, proxy, testenv.MCPToken),
		Script: func(p prompt) reply {
			switch {
			case p.Round > 0:
				t.Log("the tool said:", p.ToolResults[0])
				return hermestest.Say(p.ToolResults[0])
			case strings.Contains(p.Input, "order:report"):
				return toolCall("mcp__buzz__post_message", args{"text": report})
			case strings.Contains(p.Input, "order:hold"):
				held <- struct{}{}
				return reply{Wait: release, Text: []string{"held"}}
			}
			return toolCall("mcp__buzz__post_message", args{"text": "private"})
		},
	})
	env.UseRealHermes(hermes)
	point(env.Serve().Address)
	early.Kill()
	env.StartRelayMode()

	asked := env.Post(env.Owner, testenv.Message(dm, "", "about salaries", env.Agent.Public()))
	check.Contains(t, env.Posts.AwaitAnswer(asked).Content, onlyAJob)
	env.Vars["BUZZ_HERMES_STATE_DIR"] = t.TempDir() // as on another machine
	check.Contains(t, env.MustRun("", "chat", "about salaries").Stdout, onlyAJob)

	unrelated := env.Channel.Ask("", "order:hold")
	check.Eventually(t, "the unrelated turn", func() bool { return len(held) > 0 })
	cron := func(args ...string) string {
		cmd := exec.Command(testenv.RequireVariable(t, "HERMES_BIN"), append([]string{"cron"}, args...)...)
		cmd.Env = hermes.Env()
		out, err := cmd.CombinedOutput()
		check.NoError(t, err)
		return string(out)
	}
	job := regexp.MustCompile(`\b[0-9a-f]{12}\b`).FindString(cron("create", "0 9 * * *", "order:report"))
	t.Log(cron("run", job))
	check.Eventually(t, "the job's post", func() bool { return len(env.Posts.TextsIn(home, nostr.KindMessage)) > 0 })
	close(release)
	check.Equal(t, "the unrelated answer", env.Posts.AwaitAnswer(unrelated).Content, "held")
	check.Equal(t, "the home channel", env.Posts.TextsIn(home, nostr.KindMessage), []string{report})
}
