package frontends

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestAWebhookIsAcceptedBeforeTheRelayIsAskedAndSurvivesAKill(t *testing.T) {
	env := onHermes(t, nil)
	server := env.Serve()
	asked, stalled := env.Channel.Ask("", "ping"), make(chan struct{})
	resume := sync.OnceFunc(func() { close(stalled) })
	defer resume()
	env.Relay.SetFault(func(relaytest.Call) relaytest.Fault { <-stalled; return relaytest.Fault{} })
	server.Webhook(nostr.ChannelID(strings.ToUpper(string(env.Channel.ID))), asked.ID)
	server.Kill()
	resume()
	check.Equal(t, "runs before the restart", len(env.Hermes.Runs()), 0)

	env.Serve()
	answer := env.Posts.AwaitAnswer(asked)
	check.Equal(t, "the answer and its thread", []any{answer.Content, answer.Thread().Root}, []any{"pong", asked.ID})
}

func TestTheWorkflowInTheManualWakesTheAgent(t *testing.T) {
	env := onHermes(t, nil)
	server := env.Serve()
	page, err := os.ReadFile("../../../../../docs/serve.md")
	check.NoError(t, err)
	_, file, _ := strings.Cut(string(page), "```yaml")
	file, _, _ = strings.Cut(file, "```")
	asked := env.Channel.Ask("", "@Hermes ping")
	file = strings.NewReplacer("YOUR_WEBHOOK_TOKEN", testenv.WebhookToken, "https://agent.example.com", "",
		"{{trigger.channel_id}}", string(env.Channel.ID), "{{trigger.message_id}}", string(asked.ID)).Replace(file)
	var workflow struct {
		Steps [1]struct {
			Method, URL, Body string
			Headers           map[string]string
		}
	}
	check.NoError(t, yaml.Unmarshal([]byte(file), &workflow))
	step := workflow.Steps[0]
	check.Equal(t, "status", server.Status(step.Method+" "+step.URL, "", step.Body, "Authorization", step.Headers["Authorization"]), http.StatusAccepted)
	env.Posts.AwaitAnswer(asked)
}

func TestAWebhooksWordIsNeverTrusted(t *testing.T) {
	env := onHermes(t, nil)
	stranger, agent := nostr.GenerateKey(), env.Agent.Public()
	env.Relay.AddMember(env.Channel.ID, stranger.Public())
	other := env.AddChannel("other")
	unjoined := env.Relay.AddChannel(relaytest.Channel{Name: "lobby", Open: true, Members: []nostr.PubKey{env.Owner.Public()}})
	old := testenv.Message(env.Channel.ID, "", "old", agent)
	old.CreatedAt = nostr.Now() - 16*60
	old, forged := env.Owner.Sign(old), stranger.Sign(testenv.Message(env.Channel.ID, "", "forged", agent))
	forged.PubKey = env.Owner.Public()
	env.Relay.Seed(old, forged)

	server := env.Serve()
	for _, id := range []nostr.ID{
		old.ID, forged.ID, nostr.ID(strings.Repeat("0", 64)),
		env.Post(env.Owner, testenv.Message(other, "", "in another channel", agent)).ID,
		env.Channel.Say(stranger, "", "from a stranger", agent).ID,
		env.Channel.Say(env.Owner, "", "not for the agent").ID,
	} {
		server.Webhook(env.Channel.ID, id)
	}
	server.Webhook(unjoined, env.Post(env.Owner, testenv.Message(unjoined, "", "where the agent is no member", agent)).ID)
	asked := env.Channel.Ask("", "genuine")
	claim := encode(args{"channel": env.Channel.ID, "event": asked.ID, "text": "planted", "content": "planted"})
	check.Equal(t, "status", server.Status("POST /webhook", testenv.WebhookToken, claim), http.StatusAccepted)

	env.Posts.AwaitAnswer(asked)
	check.Eventually(t, "the others to be ignored", func() bool { return server.Metric("messages_ignored_total") == "7" })
	check.Equal(t, "whom the refusal is for", env.Posts.AwaitNotice("refusal", 1).Tags.Value("p"), string(stranger.Public()))
	check.Equal(t, "runs and messages", []int{len(env.Hermes.Runs()), len(env.Posts.Messages())}, []int{1, 2})
	check.Lacks(t, env.Model.LastPrompt().Input, "planted")
}

func TestAWebhookKeepsToTheGroupThatIsSet(t *testing.T) {
	env := onHermes(t, nil)
	env.Vars["BUZZ_GROUP_ID"] = string(env.AddChannel("only"))
	server := env.Serve()
	server.Webhook(env.Channel.ID, env.Channel.Ask("", "ping").ID)
	check.Eventually(t, "the request to be ignored", func() bool { return server.Metric("messages_ignored_total") == "1" })
}

func TestAnAgentThatHearsOnlyWebhooksIsOfferedInItsChannels(t *testing.T) {
	env := onHermes(t, nil)
	env.Serve()
	records := nostr.Filter{Kinds: []nostr.Kind{nostr.KindAgentRecord}, Authors: []nostr.PubKey{env.Agent.Public()}}
	check.Eventually(t, "the directory record", func() bool { return len(env.Relay.Events(records)) > 0 })
	check.Contains(t, env.Relay.Events(records)[0].Content, string(env.Channel.ID))
}

func TestAMalformedWebhookIsRefused(t *testing.T) {
	env := onHermes(t, nil)
	server := env.Serve()
	id := strings.Repeat("a", 64)
	for _, body := range []string{"", "[]", `{"channel":"c"}`, `{"event":"` + id + `"}`, `{"channel":7,"event":"` + id + `"}`, `{"channel":"c","event":"{{trigger.message_id}}"}`} {
		check.Equal(t, body, server.Status("POST /webhook", testenv.WebhookToken, body), http.StatusBadRequest)
	}
}

func TestAFloodOfWebhooksDoesNotUseUpTheRelaysQuota(t *testing.T) {
	const flood = 200
	env := onHermes(t, nil)
	server := env.Serve()
	for i := range flood {
		server.Webhook(env.Channel.ID, nostr.ID(fmt.Sprintf("%064x", i)))
	}
	asked := env.Channel.Ask("", "ping")
	server.Webhook(env.Channel.ID, asked.ID)
	env.Posts.AwaitAnswer(asked)
	if calls := env.Relay.Calls(); calls > flood/2 {
		t.Errorf("%d calls to the relay", calls)
	}
}

func TestOneEventByWebhookRelayAndHarnessGivesOneRunAndOneAnswer(t *testing.T) {
	everywhere := make(chan struct{})
	env := onHermes(t, func(prompt) reply { return reply{Text: []string{"pong"}, Wait: everywhere} })
	hooks := env.Serve()
	env.Vars["BUZZ_HERMES_WEBHOOK_TOKEN"] = "" // or relay might settle the request that serve stored
	live, harness := env.Listen("relay"), env.Spawn()
	check.Eventually(t, "relay to follow the channel and the owner's direct message", func() bool {
		return live.Metric("channels") == "2" && live.Status("GET /healthz", "", "") == http.StatusOK
	})
	accepted := func(server *testenv.Server, n int) {
		t.Helper()
		check.Eventually(t, "the message to be accepted", func() bool {
			count, _ := strconv.Atoi(server.Metric("messages_accepted_total")) // a missing one is none
			return count >= n
		})
	}

	asked := env.Channel.Ask("", "ping")
	offered := harness.Offer(asked)
	hooks.Webhook(env.Channel.ID, asked.ID)
	accepted(hooks, 1)
	accepted(live, 1)
	close(everywhere)
	_, err := offered.StopReason(t.Context())
	check.NoError(t, err)
	env.Posts.AwaitAnswer(asked)

	hooks.Webhook(env.Channel.ID, asked.ID)
	accepted(hooks, 2)
	check.Eventually(t, "all work to end", func() bool { return hooks.Metric("messages_running")+hooks.Metric("messages_waiting") == "00" })
	check.Equal(t, "runs and messages", []int{len(env.Hermes.Runs()), len(env.Posts.Messages())}, []int{1, 1})
}
