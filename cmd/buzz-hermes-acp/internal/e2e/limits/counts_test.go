package limits

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

func newEnv(t *testing.T) *testenv.Env {
	t.Parallel()
	return testenv.New(t, testenv.Options{})
}

func TestALongListIsRefusedByItsLimitAndTheConnectionGoesOn(t *testing.T) {
	env, list := newEnv(t), testenv.JSONList
	for _, client := range []*testenv.RawACP{env.StartRawACP(testenv.Editor), env.DialRawACP()} {
		for _, c := range [][3]string{
			{"session/new", `{"mcpServers":` + list("{}", 100_000) + `}`, "limit of 4096 entries"},
			{"session/new", `{"mcpServers":` + list("{}", 129) + `}`, "limit of 128 servers"},
			{"session/load", `{"sessionId":"s","mcpServers":` + list("{}", 129) + `}`, "limit of 128 servers"},
			{"session/new", `{"mcpServers":` + list(`{"env":`+list("{}", 1000)+`}`, 100) + `}`, "limit of 50000 JSON values"},
			{"session/prompt", testenv.PromptParams(testenv.TextBlocks("a", 4097)), "limit of 4096 entries"},
			{"initialize", `{"_meta":` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + `}`, "limit of 200 levels"},
		} {
			reply := client.Call(c[0], c[1])
			check.Contains(t, gjson.Get(reply, "error.message").Str, c[2])
			check.Equal(t, "id", gjson.Get(reply, "id").Raw, "1")
		}
		check.Contains(t, client.Prompt(testenv.TextBlocks("a", 4096)), "end_turn")
	}
}

func TestAFloodOfPromptsIsRefusedAndCanStillBeStopped(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ sessions, prompts, size int }{{4, 2048, 1}, {1, 7, 4 << 20}} {
		env := testenv.New(t, testenv.Options{})
		env.UseProvider(func(hermestest.Prompt) hermestest.Reply { return hermestest.Reply{Wait: make(chan struct{})} })
		client := env.StartRawACP(testenv.Editor)
		for i := range c.sessions {
			client.Call("session/new", fmt.Sprintf(`{"_meta":{"sessionId":"s%d"}}`, i))
		}
		send := func(id int, text string) {
			client.Send(id, "session/prompt", fmt.Sprintf(`{"sessionId":"s%d","prompt":%s}`, id%c.sessions, testenv.TextBlocks(text, 1)))
		}
		for id := range c.prompts + 1 {
			send(id, strings.Repeat("a", c.size))
		}
		check.Contains(t, client.Await("id"), fmt.Sprintf(`"id":%d,`, c.prompts), "limit of 2048, and of 33554432 bytes")
		send(4000, "/stop")
		check.Contains(t, client.Await("result"), "stopReason")
	}
}

func TestALongMCPBatchIsRefused(t *testing.T) {
	server := newEnv(t).Serve()
	post := func(count int) (int, string) {
		var calls []string
		for id := range count {
			calls = append(calls, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"ping"}`, id))
		}
		return server.Request("POST /mcp", testenv.MCPToken, strings.NewReader("["+strings.Join(calls, ",")+"]"))
	}
	for count, limit := range map[int]string{21: "limit of 20 messages", 19_000: "limit of 256 entries"} {
		status, answer := post(count)
		check.Equal(t, "status", status, http.StatusRequestEntityTooLarge)
		check.Contains(t, gjson.Get(answer, "error.message").Str, limit)
	}
	_, answer := post(20)
	check.Equal(t, "answers", gjson.Get(answer, "#").Int(), 20)
}

func TestAnMCPServersLongListCostsOnlyItsTools(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the server is a shell script")
	}
	env := newEnv(t)
	env.UseProvider(nil)
	client := env.StartRawACP(testenv.Editor)
	server := env.ListingServer(`{"tools":` + testenv.JSONList("{}", 1_000_000) + `}`)
	client.Call("session/resume", `{"sessionId":"s","mcpServers":[`+server+`]}`)
	client.Send(1, "session/prompt", testenv.PromptParams(testenv.TextBlocks("go", 1)))
	check.Contains(t, client.Await("params.update.content"), "limit of 50000 entries")
	check.Contains(t, client.Await("id"), "end_turn")
}

func TestAProvidersEndlessCallsAreRefused(t *testing.T) {
	env := newEnv(t)
	var frames []string
	for i := range 2000 {
		frames = append(frames, llmtest.DeltaFrame(fmt.Sprintf(`{"tool_calls":[{"index":%d}]}`, i)))
	}
	env.UseProviderAt(llmtest.Frames(frames...))
	check.Contains(t, env.WantExit(1, "", "chat", "go").Stderr, "limit of 1024 tool calls")
}

func TestAPromptThatTheProviderRefusesFailsOnlyItsOwnTurn(t *testing.T) {
	env := newEnv(t)
	env.UseProvider(func(p hermestest.Prompt) hermestest.Reply {
		if p.Bytes > 50_000 {
			return hermestest.Reply{Status: http.StatusBadRequest}
		}
		return hermestest.Say(fmt.Sprint("I remember ", p.History))
	})
	client := env.StartRawACP(testenv.Editor)
	check.Contains(t, client.Prompt(testenv.TextBlocks("my name is Dana", 1)), "end_turn")
	check.Contains(t, client.Prompt(testenv.TextBlocks(strings.Repeat("long ", 20_000), 1)), "HTTP 400")
	check.Contains(t, client.Prompt(testenv.TextBlocks("hello?", 1)), "end_turn")
	client.Send(1, "session/prompt", testenv.PromptParams(testenv.TextBlocks("who am I?", 1)))
	check.Contains(t, client.Await("params.update.content"), "my name is Dana")
	check.Contains(t, client.Await("id"), "end_turn")
}
