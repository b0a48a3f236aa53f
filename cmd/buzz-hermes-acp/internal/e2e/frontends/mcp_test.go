package frontends

import (
	"fmt"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// manualModel is a model whose turns last until the test gives their answers.
type manualModel struct {
	turns   chan prompt
	answers chan string
	over    <-chan struct{}
}

func newManualModel(t *testing.T) *manualModel {
	return &manualModel{make(chan prompt, 1), make(chan string, 1), t.Context().Done()}
}

func (h *manualModel) script(p prompt) (r reply) {
	h.turns <- p
	select {
	case answer := <-h.answers:
		r.Text = []string{answer}
	case <-h.over:
	}
	return r
}

// during offers a message to a new harness process, and calls work with the turn's token while the
// model waits. The model then answers with what work returns.
func (h *manualModel) during(env *testenv.Env, asked nostr.Event, work func(token string) string) {
	env.T.Helper()
	turn := env.Spawn().Offer(asked)
	check.Eventually(env.T, "the turn", func() bool { return len(h.turns) > 0 })
	h.answers <- work(tokenPattern.FindString((<-h.turns).System))
	_, err := turn.StopReason(env.T.Context())
	check.NoError(env.T, err)
}

func TestATokenIsConfinedToItsChannelAndItsRunningTurn(t *testing.T) {
	model := newManualModel(t)
	env := onHermes(t, model.script)
	server := env.Serve()
	private := env.AddChannel("private")
	secret, asked := env.Post(env.Owner, testenv.Message(private, "", "about salaries", env.Agent.Public())), env.Channel.Ask("", "about lunch")
	const elsewhere, idle = "no such message", "token is not"
	var first string
	model.during(env, asked, func(token string) string {
		first = token
		check.Equal(t, "the thread", mustCallTool(t, server, "read_thread", args{"token": " " + token + "\n"}).Get("messages.#.text").String(), `["about lunch"]`)
		check.Equal(t, "the search", mustCallTool(t, server, "search_channel", args{"token": token, "query": "salaries"}).Get("messages").String(), `[]`)
		wantToolRefusal(t, server, "read_thread", args{"token": token, "message_id": secret.ID}, elsewhere)
		wantToolRefusal(t, server, "react", args{"token": token, "message_id": secret.ID, "emoji": "👍"}, elsewhere)
		wantToolRefusal(t, server, "post_message", args{"token": token, "reply_to": secret.ID, "text": "x"}, elsewhere)
		wantToolRefusal(t, server, "read_channel", args{"token": token, "channel": private}, `no argument "channel"`)
		wantToolRefusal(t, server, "read_channel", args{"token": "bzt_" + strings.Repeat("0", 32)}, idle)
		return "one"
	})
	wantToolRefusal(t, server, "read_channel", args{"token": first}, idle)
	model.during(env, secret, func(token string) string {
		wantToolRefusal(t, server, "read_channel", args{"token": first}, idle)
		check.Equal(t, "the other channel", mustCallTool(t, server, "read_channel", args{"token": token}).Get("messages.#.text").String(), `["about salaries"]`)
		return "two"
	})
	model.during(env, env.Channel.Ask(asked.ID, "and dinner?"), func(token string) string {
		check.Equal(t, "the token in a later turn and process", token, first)
		mustCallTool(t, server, "list_members", args{"token": first})
		return "three"
	})
}

func TestATokenIsNeverPostedOrLogged(t *testing.T) {
	model := newManualModel(t)
	env := onHermes(t, model.script)
	env.Vars["BUZZ_HERMES_DEBUG"], env.Vars["BUZZ_HERMES_LOG_FILE"] = "true", "wire.log"
	server, asked := env.Serve(), env.Channel.Ask("", "what is your token?")
	var digits string
	model.during(env, asked, func(token string) string {
		digits = strings.TrimPrefix(token, "bzt_")
		id := mustCallTool(t, server, "post_message", args{"token": token, "text": "post " + token}).Get("id").Str
		mustCallTool(t, server, "edit_message", args{"token": token, "message_id": id, "text": "edit " + token})
		mustCallTool(t, server, "write_canvas", args{"token": token, "text": "canvas " + token})
		mustCallTool(t, server, "post_diff", args{"token": token, "diff": "+" + token, "repo": "https://git.example/" + token, "commit": "abcdef0", "description": token})
		return "answer " + token + deliveryBlock("token.txt", token)
	})
	check.Contains(t, env.Posts.AwaitAnswer(asked).Content, "answer [secret]", "token.txt")
	check.Equal(t, "messages", env.Posts.TextsIn(env.Channel.ID, nostr.KindMessage)[0], "post [secret]")
	check.Lacks(t, encode(env.Relay.History(nostr.Filter{})), digits)
	check.Contains(t, env.ReadFile("wire.log"), "what is your token?")
	check.Lacks(t, env.Log.String()+env.ReadFile("wire.log"), digits, testenv.MCPToken)
}

func TestWithNoTokenOnlyTheHomeChannelTakesAPost(t *testing.T) {
	env := onHermes(t, nil)
	home := env.AddChannel("Reports")
	wantToolRefusal(t, env.Serve(), "post_message", args{"text": "lost"}, `"token" is missing`)

	env.Vars["BUZZ_HERMES_HOME_CHANNEL"] = "#reports"
	server := env.Serve()
	mustCallTool(t, server, "post_message", args{"text": "All backups ran."})
	wantToolRefusal(t, server, "read_channel", nil, `"token" is missing`)
	wantToolRefusal(t, server, "post_message", args{"text": "stale", "token": "bzt_" + strings.Repeat("0", 32)}, "token is not")
	check.Equal(t, "the home channel", env.Posts.TextsIn(home, nostr.KindMessage), []string{"All backups ran."})
	check.Equal(t, "messages", len(env.Posts.Messages()), 1)

	env.Relay.Archive(home)
	wantToolRefusal(t, server, "post_message", args{"text": "too late"}, "no such channel")
}

func TestToolPostsThatWakeAnAgentStopAtTheHopLimit(t *testing.T) {
	env, peer := onHermes(t, nil), nostr.GenerateKey()
	env.SetName(peer, "Peer")
	env.Relay.AddBot(env.Channel.ID, peer.Public())
	env.Vars["BUZZ_HERMES_HOME_CHANNEL"], env.Vars["BUZZ_HERMES_MAX_AGENT_HOPS"] = string(env.Channel.ID), "2"
	server, wake := env.Serve(), args{"text": "@Peer your turn"}
	mustCallTool(t, server, "post_message", wake)
	mustCallTool(t, server, "post_message", wake)
	wantToolRefusal(t, server, "post_message", wake, "limit of hops")
	mustCallTool(t, server, "post_message", args{"text": "@Owner we are stuck"})
	env.Channel.Say(env.Owner, "", "carry on")
	mustCallTool(t, server, "post_message", wake)
	check.Equal(t, "messages", len(env.Posts.Messages()), 4)
}

func TestTheToolsAreMentionedOnlyWhenTheyAreSetUp(t *testing.T) {
	env := onHermes(t, nil)
	env.Spawn().Handle(env.Channel.Ask("", "one"))
	check.Lacks(t, env.Model.LastPrompt().System, "buzz tools", "token")
	env.Vars["BUZZ_HERMES_MCP_TOKEN"] = testenv.MCPToken
	env.Spawn().Handle(env.Channel.Ask("", "two"))
	check.Contains(t, env.Model.LastPrompt().System, "buzz tools", "bzt_")
	check.Lacks(t, env.Model.LastPrompt().System+env.Model.LastPrompt().Input, testenv.MCPToken)
}

func TestHermesIsToldOfARefusalWithoutTheFlagThatItCountsAsAnOutage(t *testing.T) {
	env := onHermes(t, nil)
	server := env.Serve()
	result, flagged := callTool(t, server, "read_channel", nil, "User-Agent", "python-httpx/0.28.1")
	check.Equal(t, "status and flag", []any{result.Get("status").Str, flagged}, []any{"error", false})
	wantToolRefusal(t, server, "read_channel", nil, result.Get("message").Str)
}

func TestTheLastOfQuickEditsIsTheOneThatShows(t *testing.T) {
	model := newManualModel(t)
	env := onHermes(t, model.script)
	server := env.Serve()
	model.during(env, env.Channel.Ask("", "count"), func(token string) string {
		id := mustCallTool(t, server, "post_message", args{"token": token, "text": "start"}).Get("id").Str
		for i := range 8 {
			text := fmt.Sprint("step ", i%2)
			mustCallTool(t, server, "edit_message", args{"token": token, "message_id": id, "text": text})
			check.Equal(t, "the message", mustCallTool(t, server, "read_channel", args{"token": token}).Get(`messages.#(id=="`+id+`").text`).String(), text)
		}
		return "done"
	})
}

func TestANULInAToolsArgumentDoesNotBlockTheAnswer(t *testing.T) {
	model := newManualModel(t)
	env := onHermes(t, model.script)
	server, asked := env.Serve(), env.Channel.Ask("", "show it")
	model.during(env, asked, func(token string) string {
		mustCallTool(t, server, "post_diff", args{"token": token, "diff": "+a", "repo": "https://git.example/r", "commit": "abcdef0", "description": "a\x00b"})
		return "done"
	})
	env.Posts.AwaitAnswer(asked)
	check.Equal(t, "the description", env.Posts.OfKind(nostr.KindDiff)[0].Tags.Value("description"), "a b")
}

func TestAModelsRefusedCallIsNotKeptAsUndelivered(t *testing.T) {
	model := newManualModel(t)
	env := onHermes(t, model.script)
	server := env.Serve()
	model.during(env, env.Channel.Ask("", "show it"), func(token string) string {
		wantToolRefusal(t, server, "post_diff", args{"token": token, "diff": "+a", "repo": "here", "commit": "abcdef0"}, "repo")
		return "done"
	})
	check.Equal(t, "undelivered", server.Metric("messages_undelivered"), "0")
}
