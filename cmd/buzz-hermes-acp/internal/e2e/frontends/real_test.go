//go:build e2e

package frontends

import (
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

// behindProxy returns the URL of a reverse proxy, and a function that sets its target. With it, Hermes
// and serve can each be told the address of the other when they start.
func behindProxy(t *testing.T) (string, func(address string)) {
	var target atomic.Pointer[url.URL]
	proxy := httptest.NewServer(testenv.Proxy(func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", target.Load().Host }))
	t.Cleanup(proxy.Close)
	return proxy.URL, func(address string) { target.Store(&url.URL{Host: address}) }
}

func TestRealHermesUsesTheBuzzTools(t *testing.T) {
	env := onHermes(t, nil)
	home, private := env.AddChannel("home"), env.AddChannel("private")
	secret, root := env.Post(env.Owner, testenv.Message(private, "", "about salaries")), env.Channel.Say(env.Owner, "", "deploy failed")
	env.Vars["BUZZ_HERMES_HOME_CHANNEL"] = "home"
	proxy, point := behindProxy(t)
	early := env.Serve()
	point(early.Address)

	const mistakes = 4 // Hermes gives up on a server after three errors in a row
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{
		ExtraConfig: fmt.Sprintf(`mcp_servers: {buzz: {url: "%s/mcp", headers: {Authorization: "Bearer %s"}}}`, proxy, testenv.MCPToken),
		Script: func(p prompt) reply {
			token := tokenPattern.FindString(p.System)
			switch {
			case token == "" && p.Round == 0:
				return toolCall("mcp__buzz__post_message", args{"text": "All backups ran."})
			case token == "" || p.Round > mistakes+1:
				return hermestest.Say("done")
			case p.Round < mistakes:
				return toolCall("mcp__buzz__read_thread", args{"token": token, "message_id": secret.ID, "limit": p.Round + 1})
			case p.Round == mistakes:
				return toolCall("mcp__buzz__read_thread", args{"token": token})
			}
			return toolCall("mcp__buzz__react", args{"token": token, "message_id": root.ID, "emoji": "👍"})
		},
	})
	env.UseRealHermes(hermes)
	point(env.Serve().Address)
	early.Kill()

	asked := env.Channel.Ask(root.ID, "why?")
	env.Spawn().Handle(asked)
	check.Equal(t, "the answer", env.Posts.AwaitAnswer(asked).Content, "done")
	results := env.Model.LastPrompt().ToolResults
	if len(results) != mistakes+2 {
		t.Fatalf("results: %q", results)
	}
	for _, refusal := range results[:mistakes] {
		check.Contains(t, refusal, "error", "no such message in this channel")
	}
	check.Contains(t, results[mistakes], "deploy failed", "why?")
	check.Lacks(t, strings.Join(results, ""), "salaries")
	check.Equal(t, "reactions", env.Posts.TextsIn(env.Channel.ID, nostr.KindReaction), []string{"👍"})

	check.Equal(t, "a turn with no token", env.Run("", "chat", "report").Stdout, "done\n")
	check.Equal(t, "the home channel", len(env.Posts.TextsIn(home, nostr.KindMessage)), 0)
}

// onRealHermes returns an environment with a real Hermes.
func onRealHermes(t *testing.T, script hermestest.Script) (*testenv.Env, *hermestest.Real) {
	env := onHermes(t, nil)
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: script})
	env.UseRealHermes(hermes)
	return env, hermes
}

func TestRealWebSocketClientCompletesATurnAndLoadsItAfterReconnecting(t *testing.T) {
	modules := testenv.RequireVariable(t, "ACP_NODE_DIR")
	env, hermes := onRealHermes(t, runCommands)
	check.NoError(t, os.Mkdir(filepath.Join(hermes.WorkDir(), "old"), 0o700))
	proxy, point := behindProxy(t)
	point(env.Serve().Address)

	var seen strings.Builder
	node := exec.Command(filepath.Join(modules, "node_modules", ".bin", "node"), "testdata/ws-client.mjs", "ws"+strings.TrimPrefix(proxy, "http")+"/acp", testenv.ACPToken)
	node.Stdout, node.Stderr = &seen, &seen
	check.Equal(t, "exit code", env.StartCommand(node).Wait(), 0)
	check.Equal(t, "what the client saw", seen.String(), `loadSession true
permission
agent_message_chunk finished
end_turn
loadSession true
user_message_chunk run rm -rf ./old
agent_message_chunk finished
agent_message_chunk heard <again>
end_turn
`)
	_, err := os.Stat(filepath.Join(hermes.WorkDir(), "old"))
	check.Equal(t, "the approved command ran", os.IsNotExist(err), true)
}

func TestRealHermesRunsAJob(t *testing.T) {
	env, _ := onRealHermes(t, testenv.Says("Done.\n\n"+deliveryBlock("deliverable.md", "# Result\n", "table.csv", csv)))
	env.WriteFile("job/task.md", "Make a table.")
	out := env.Run("", "job", "job")
	check.Equal(t, "stdout", out.Stdout, gjson.Get(env.ReadFile("job/_manifest.json"), "root_hash").Str+"\n")
	check.Equal(t, "the files", env.ReadFile("job/deliverable.md")+env.ReadFile("job/table.csv"), "# Result\n"+csv)
}
