package fronts

import (
	"fmt"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/nostr"
)

// hold is a model whose turns last until the test gives their answers.
type hold struct {
	turns   chan prompt
	answers chan string
	over    <-chan struct{}
}

func newHold(t *testing.T) *hold {
	return &hold{make(chan prompt, 1), make(chan string, 1), t.Context().Done()}
}

func (h *hold) script(p prompt) (r reply) {
	h.turns <- p
	select {
	case answer := <-h.answers:
		r.Text = []string{answer}
	case <-h.over:
	}
	return r
}

// during has a new copy of the harness's pool answer a message with what work returns.
func (h *hold) during(s *stage, asked nostr.Event, work func(token string) string) {
	s.T.Helper()
	turn := s.Copy().Offer(asked)
	s.Eventually("the turn", func() bool { return len(h.turns) > 0 })
	h.answers <- work(tokenPattern.FindString((<-h.turns).System))
	_, err := turn.StopReason(s.T.Context())
	s.Must(err)
}

func TestATokenIsConfinedToItsChannelAndItsRunningTurn(t *testing.T) {
	h := newHold(t)
	v := onHermes(t, h.script).serve()
	private := v.addChannel("private")
	secret, asked := v.Post(v.Owner, rig.Message(private, "", "about salaries", v.Agent.Public())), v.Ask("", "about lunch")
	const elsewhere, idle = "no such message", "token is not"
	var first string
	h.during(v.stage, asked, func(token string) string {
		first = token
		v.is("the thread", v.call("read_thread", args{"token": " " + token + "\n"}).Get("messages.#.text"), `["about lunch"]`)
		v.is("the search", v.call("search_channel", args{"token": token, "query": "salaries"}).Get("messages"), `[]`)
		v.refuses("read_thread", args{"token": token, "message_id": secret.ID}, elsewhere)
		v.refuses("react", args{"token": token, "message_id": secret.ID, "emoji": "👍"}, elsewhere)
		v.refuses("post_message", args{"token": token, "reply_to": secret.ID, "text": "x"}, elsewhere)
		v.refuses("read_channel", args{"token": token, "channel": private}, `no argument "channel"`)
		v.refuses("read_channel", args{"token": "bzt_" + strings.Repeat("0", 32)}, idle)
		return "one"
	})
	v.refuses("read_channel", args{"token": first}, idle)
	h.during(v.stage, secret, func(token string) string {
		v.refuses("read_channel", args{"token": first}, idle)
		v.is("the other channel", v.call("read_channel", args{"token": token}).Get("messages.#.text"), `["about salaries"]`)
		return "two"
	})
	h.during(v.stage, v.Ask(asked.ID, "and dinner?"), func(token string) string {
		v.is("the token in a later turn and process", token, first)
		v.call("list_members", args{"token": first})
		return "three"
	})
}

func TestATokenIsNeverPostedOrLogged(t *testing.T) {
	h := newHold(t)
	s := onHermes(t, h.script)
	s.Env["BUZZ_HERMES_DEBUG"], s.Env["BUZZ_HERMES_LOG_FILE"] = "true", "wire.log"
	v, asked := s.serve(), s.Ask("", "what is your token?")
	var digits string
	h.during(s, asked, func(token string) string {
		digits = strings.TrimPrefix(token, "bzt_")
		id := v.call("post_message", args{"token": token, "text": "post " + token}).Get("id").Str
		v.call("edit_message", args{"token": token, "message_id": id, "text": "edit " + token})
		v.call("write_canvas", args{"token": token, "text": "canvas " + token})
		v.call("post_diff", args{"token": token, "diff": "+" + token, "repo": "https://git.example/" + token, "commit": "abcdef0", "description": token})
		return "answer " + token + block("token.txt", token)
	})
	s.has("the answer", s.AwaitAnswer(asked.ID).Content, "answer [secret]", "token.txt")
	s.is("messages", s.posted(s.Channel, nostr.KindMessage)[0], "post [secret]")
	s.lacks("the relay", encode(s.Relay.History(nostr.Filter{})), digits)
	s.has("the wire log", s.read("wire.log"), "what is your token?")
	s.lacks("the logs", s.Log.String()+s.read("wire.log"), digits, mcpToken)
}

func TestWithNoTokenOnlyTheHomeChannelTakesAPost(t *testing.T) {
	s := onHermes(t, nil)
	home := s.addChannel("Reports")
	s.serve().refuses("post_message", args{"text": "lost"}, `"token" is missing`)

	s.Env["BUZZ_HERMES_HOME_CHANNEL"] = "#reports"
	v := s.serve()
	v.call("post_message", args{"text": "All backups ran."})
	v.refuses("read_channel", nil, `"token" is missing`)
	v.refuses("post_message", args{"text": "stale", "token": "bzt_" + strings.Repeat("0", 32)}, "token is not")
	s.is("the home channel", s.posted(home, nostr.KindMessage), "[All backups ran.]")
	s.is("messages", len(s.Relay.Events(s.Said())), 1)

	s.Relay.Archive(home)
	v.refuses("post_message", args{"text": "too late"}, "no such channel")
}

func TestToolPostsThatWakeAnAgentStopAtTheHopLimit(t *testing.T) {
	s, peer := onHermes(t, nil), nostr.GenerateKey()
	s.Name(peer, "Peer")
	s.Relay.AddBot(s.Channel, peer.Public())
	s.Env["BUZZ_HERMES_HOME_CHANNEL"], s.Env["BUZZ_HERMES_MAX_AGENT_HOPS"] = string(s.Channel), "2"
	v, wake := s.serve(), args{"text": "@Peer your turn"}
	v.call("post_message", wake)
	v.call("post_message", wake)
	v.refuses("post_message", wake, "limit of hops")
	v.call("post_message", args{"text": "@Owner we are stuck"})
	s.Post(s.Owner, rig.Message(s.Channel, "", "carry on"))
	v.call("post_message", wake)
	s.is("messages", len(s.Relay.Events(s.Said())), 4)
}

func TestTheToolsAreMentionedOnlyWhenTheyAreSetUp(t *testing.T) {
	s := onHermes(t, nil)
	s.offer(s.Ask("", "one"))
	s.lacks("the instructions", s.lastPrompt().System, "buzz tools", "token")
	s.Env["BUZZ_HERMES_MCP_TOKEN"] = mcpToken
	s.offer(s.Ask("", "two"))
	s.has("the instructions", s.lastPrompt().System, "buzz tools", "bzt_")
	s.lacks("the request", s.lastPrompt().System+s.lastPrompt().Input, mcpToken)
}

func TestHermesIsToldOfARefusalWithoutTheFlagThatItCountsAsAnOutage(t *testing.T) {
	v := onHermes(t, nil).serve()
	result, flagged := v.tool("read_channel", nil, "User-Agent", "python-httpx/0.28.1")
	v.is("status and flag", []any{result.Get("status"), flagged}, []any{"error", false})
	v.refuses("read_channel", nil, result.Get("message").Str)
}

func TestTheLastOfQuickEditsIsTheOneThatShows(t *testing.T) {
	h := newHold(t)
	v := onHermes(t, h.script).serve()
	h.during(v.stage, v.Ask("", "count"), func(token string) string {
		id := v.call("post_message", args{"token": token, "text": "start"}).Get("id").Str
		for i := range 8 {
			text := fmt.Sprint("step ", i%2)
			v.call("edit_message", args{"token": token, "message_id": id, "text": text})
			v.is("the message", v.call("read_channel", args{"token": token}).Get(`messages.#(id=="`+id+`").text`), text)
		}
		return "done"
	})
}

func TestAModelsRefusedCallIsNotKeptAsUndelivered(t *testing.T) {
	h := newHold(t)
	v := onHermes(t, h.script).serve()
	h.during(v.stage, v.Ask("", "show it"), func(token string) string {
		v.refuses("post_diff", args{"token": token, "diff": "+a", "repo": "here", "commit": "abcdef0"}, "repo")
		return "done"
	})
	v.is("undelivered", v.metric("messages_undelivered"), 0)
}
