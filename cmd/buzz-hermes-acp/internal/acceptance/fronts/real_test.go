//go:build e2e

package fronts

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

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// behindProxy returns the URL of a reverse proxy, and what points it at an address. Hermes needs
// the tools at its start, and serve needs Hermes's address at its own.
func behindProxy(t *testing.T) (string, func(address string)) {
	var target atomic.Pointer[url.URL]
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", target.Load().Host }})
	t.Cleanup(proxy.Close)
	return proxy.URL, func(address string) { target.Store(&url.URL{Host: address}) }
}

func TestRealHermesUsesTheBuzzTools(t *testing.T) {
	s := onHermes(t, nil)
	home, private := s.addChannel("home"), s.addChannel("private")
	secret, root := s.Post(s.Owner, rig.Message(private, "", "about salaries")), s.Post(s.Owner, rig.Message(s.Channel, "", "deploy failed"))
	s.Env["BUZZ_HERMES_HOME_CHANNEL"] = "home"
	proxy, point := behindProxy(t)
	early := s.serve()
	point(early.address)

	const mistakes = 4 // Hermes gives up on a server after three errors in a row
	hermes := rig.RealHermes(t, hermestest.RealOptions{
		ExtraConfig: fmt.Sprintf(`mcp_servers: {buzz: {url: "%s/mcp", headers: {Authorization: "Bearer %s"}}}`, proxy, mcpToken),
		Script: func(p prompt) reply {
			token := tokenPattern.FindString(p.System)
			switch {
			case token == "" && p.Round == 0:
				return use("mcp__buzz__post_message", args{"text": "All backups ran."})
			case token == "" || p.Round > mistakes+1:
				return hermestest.Say("done")
			case p.Round < mistakes:
				return use("mcp__buzz__read_thread", args{"token": token, "message_id": secret.ID, "limit": p.Round + 1})
			case p.Round == mistakes:
				return use("mcp__buzz__read_thread", args{"token": token})
			}
			return use("mcp__buzz__react", args{"token": token, "message_id": root.ID, "emoji": "👍"})
		},
	})
	s.Env["BUZZ_HERMES_URL"], s.Env["BUZZ_HERMES_API_KEY"], s.prompts = hermes.URL(), hermes.Key(), hermes.Model().Prompts
	point(s.serve().address)
	early.Kill()

	asked := s.Ask(root.ID, "why?")
	s.offer(asked)
	s.is("the answer", s.AwaitAnswer(asked.ID).Content, "done")
	results := s.lastPrompt().ToolResults
	if len(results) != mistakes+2 {
		t.Fatalf("results: %q", results)
	}
	for _, refusal := range results[:mistakes] {
		s.has("a refusal", refusal, "error", "no such message in this channel")
	}
	s.has("the thread", results[mistakes], "deploy failed", "why?")
	s.lacks("the results", strings.Join(results, ""), "salaries")
	s.is("reactions", s.posted(s.Channel, nostr.KindReaction), "[👍]")

	s.is("a turn with no token", s.Run("", "chat", "report").Stdout, "done\n")
	s.is("the home channel", s.posted(home, nostr.KindMessage), "[All backups ran.]")
}

// onRealHermes sets a stage with a real Hermes.
func onRealHermes(t *testing.T, script hermestest.Script) (*stage, *hermestest.Real) {
	t.Parallel()
	hermes := rig.RealHermes(t, hermestest.RealOptions{Script: script})
	return &stage{rig.NewStageOn(t, hermes, relaytest.Options{}), hermes.Model().Prompts}, hermes
}

func TestRealWebSocketClientCompletesATurnAndLoadsItAfterReconnecting(t *testing.T) {
	modules := os.Getenv("ACP_NODE_DIR")
	if modules == "" {
		t.Fatal("ACP_NODE_DIR is not set; run make e2e")
	}
	s, hermes := onRealHermes(t, obedient)
	s.Must(os.Mkdir(filepath.Join(hermes.WorkDir(), "old"), 0o700))
	proxy, point := behindProxy(t)
	point(s.serve().address)

	var seen strings.Builder
	node := exec.Command(filepath.Join(modules, "node_modules", ".bin", "node"), "testdata/ws-client.mjs", "ws"+strings.TrimPrefix(proxy, "http")+"/acp", acpToken)
	node.Stdout, node.Stderr = &seen, &seen
	s.is("exit code", s.Launch(node).Wait(), 0)
	s.is("what the client saw", seen.String(), `loadSession true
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
	s.is("the approved command ran", os.IsNotExist(err), true)
}

func TestRealHermesRunsAJob(t *testing.T) {
	s, _ := onRealHermes(t, says("Done.\n\n"+block("deliverable.md", "# Result\n", "table.csv", csv)))
	s.write("job/task.md", "Make a table.")
	out := s.Run("", "job", "job")
	s.is("stdout", out.Stdout, gjson.Get(s.read("job/_manifest.json"), "root_hash").Str+"\n")
	s.is("the files", s.read("job/deliverable.md")+s.read("job/table.csv"), "# Result\n"+csv)
}
