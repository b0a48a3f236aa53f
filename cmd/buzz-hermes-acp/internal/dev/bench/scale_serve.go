package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

// serve starts serve with one endpoint enabled. It returns the process, and a function that posts
// to it over a connection that is kept alive.
func serve(env *testenv.Env, tokenVariable, token string) (server *testenv.Server, post func(path, body string) string) {
	env.Vars[tokenVariable] = token
	server = env.Listen("serve")
	return server, func(path, body string) string {
		req := check.Must(http.NewRequest(http.MethodPost, "http://"+server.Address+path, strings.NewReader(body)))
		req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		resp := check.Must(http.DefaultClient.Do(req)) //nolint:bodyclose // closed on the next line
		defer resp.Body.Close()
		reply := string(check.Must(io.ReadAll(resp.Body)))
		if resp.StatusCode >= http.StatusBadRequest {
			panic(reply)
		}
		return reply
	}
}

func manyWebhooks(b *testenv.Program, count int) cost {
	env := saying(b, "pong")
	server, post := serve(env, "BUZZ_HERMES_WEBHOOK_TOKEN", testenv.WebhookToken)
	mentions := make([]nostr.Event, count)
	for i := range mentions {
		mentions[i] = env.Channel.Ask("", fmt.Sprint("ping ", i))
	}
	return costOf(server.Cmd.Process.Pid, func() {
		for _, m := range mentions {
			post("/webhook", fmt.Sprintf(`{"channel":%q,"event":%q}`, env.Channel.ID, m.ID))
		}
		check.Must(env.Posts.AwaitMessages(b.Context(), count))
	})
}

func manyToolCalls(b *testenv.Program, pairs int) cost {
	tokens := make(chan string, 1)
	env := scripted(b, func(p hermestest.Prompt) hermestest.Reply {
		tokens <- p.System[strings.Index(p.System, "bzt_"):][:36]
		return hermestest.Reply{Wait: make(chan struct{})}
	})
	server, post := serve(env, "BUZZ_HERMES_MCP_TOKEN", testenv.MCPToken)
	env.Spawn().Offer(env.Channel.Ask("", "work"))
	token := <-tokens
	call := func(tool, more, want string) {
		reply := post("/mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"token":%q%s}}}`, tool, token, more))
		if !strings.Contains(reply, want) {
			panic(reply)
		}
	}
	return costOf(server.Cmd.Process.Pid, func() {
		for range pairs {
			call("read_thread", "", "work")
			call("post_message", `,"text":"news"`, "result")
		}
		check.Must(env.Posts.AwaitMessages(b.Context(), pairs))
	})
}
