package fronts

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestAWebhookIsAcceptedBeforeTheRelayIsAskedAndSurvivesAKill(t *testing.T) {
	v := onHermes(t, nil).serve()
	asked, stalled := v.Ask("", "ping"), make(chan struct{})
	resume := sync.OnceFunc(func() { close(stalled) })
	defer resume()
	v.Relay.SetFault(func(relaytest.Call) relaytest.Fault { <-stalled; return relaytest.Fault{} })
	v.hook(nostr.ChannelID(strings.ToUpper(string(v.Channel))), asked.ID)
	v.Kill()
	resume()
	v.is("runs before the restart", len(v.Hermes.Runs()), 0)

	v.serve()
	answer := v.AwaitAnswer(asked.ID)
	v.is("the answer and its thread", []any{answer.Content, answer.Thread().Root}, []any{"pong", asked.ID})
}

func TestTheWorkflowInTheManualWakesTheAgent(t *testing.T) {
	v := onHermes(t, nil).serve()
	page, err := os.ReadFile("../../../../../docs/serve.md")
	v.Must(err)
	_, file, _ := strings.Cut(string(page), "```yaml")
	file, _, _ = strings.Cut(file, "```")
	asked := v.Ask("", "@Hermes ping")
	file = strings.NewReplacer("YOUR_WEBHOOK_TOKEN", webhookToken, "https://agent.example.com", "",
		"{{trigger.channel_id}}", string(v.Channel), "{{trigger.message_id}}", string(asked.ID)).Replace(file)
	var workflow struct {
		Steps [1]struct {
			Method, URL, Body string
			Headers           map[string]string
		}
	}
	v.Must(yaml.Unmarshal([]byte(file), &workflow))
	step := workflow.Steps[0]
	v.is("status", v.status(step.Method+" "+step.URL, "", step.Body, "Authorization", step.Headers["Authorization"]), http.StatusAccepted)
	v.AwaitAnswer(asked.ID)
}

func TestAWebhooksWordIsNeverTrusted(t *testing.T) {
	s := onHermes(t, nil)
	stranger, agent := nostr.GenerateKey(), s.Agent.Public()
	s.Relay.AddMember(s.Channel, stranger.Public())
	other := s.addChannel("other")
	unjoined := s.Relay.AddChannel(relaytest.Channel{Name: "lobby", Open: true, Members: []nostr.PubKey{s.Owner.Public()}})
	old := rig.Message(s.Channel, "", "old", agent)
	old.CreatedAt = nostr.Now() - 16*60
	old, forged := s.Owner.Sign(old), stranger.Sign(rig.Message(s.Channel, "", "forged", agent))
	forged.PubKey = s.Owner.Public()
	s.Relay.Seed(old, forged)

	v := s.serve()
	for _, id := range []nostr.ID{
		old.ID, forged.ID, nostr.ID(strings.Repeat("0", 64)),
		s.Post(s.Owner, rig.Message(other, "", "in another channel", agent)).ID,
		s.Post(stranger, rig.Message(s.Channel, "", "from a stranger", agent)).ID,
		s.Post(s.Owner, rig.Message(s.Channel, "", "not for the agent")).ID,
	} {
		v.hook(s.Channel, id)
	}
	v.hook(unjoined, s.Post(s.Owner, rig.Message(unjoined, "", "where the agent is no member", agent)).ID)
	asked := s.Ask("", "genuine")
	claim := encode(args{"channel": s.Channel, "event": asked.ID, "text": "planted", "content": "planted"})
	s.is("status", v.status("POST /webhook", webhookToken, claim), http.StatusAccepted)

	s.AwaitAnswer(asked.ID)
	s.Eventually("the others to be ignored", func() bool { return v.metric("messages_ignored_total") == "7" })
	s.is("runs and messages", []int{len(s.Hermes.Runs()), len(s.Relay.Events(s.Said()))}, []int{1, 1})
	s.lacks("the prompt", s.lastPrompt().Input, "planted")
}

func TestAWebhookKeepsToTheGroupThatIsSet(t *testing.T) {
	s := onHermes(t, nil)
	s.Env["BUZZ_GROUP_ID"] = string(s.addChannel("only"))
	v := s.serve()
	v.hook(s.Channel, s.Ask("", "ping").ID)
	s.Eventually("the request to be ignored", func() bool { return v.metric("messages_ignored_total") == "1" })
}

func TestAMalformedWebhookIsRefused(t *testing.T) {
	v := onHermes(t, nil).serve()
	id := strings.Repeat("a", 64)
	for _, body := range []string{"", "[]", `{"channel":"c"}`, `{"event":"` + id + `"}`, `{"channel":7,"event":"` + id + `"}`, `{"channel":"c","event":"{{trigger.message_id}}"}`} {
		v.is(body, v.status("POST /webhook", webhookToken, body), http.StatusBadRequest)
	}
}

func TestAFloodOfWebhooksDoesNotUseUpTheRelaysQuota(t *testing.T) {
	const flood = 200
	v := onHermes(t, nil).serve()
	for i := range flood {
		v.hook(v.Channel, nostr.ID(fmt.Sprintf("%064x", i)))
	}
	asked := v.Ask("", "ping")
	v.hook(v.Channel, asked.ID)
	v.AwaitAnswer(asked.ID)
	if calls := v.Relay.Calls(); calls > flood/2 {
		t.Errorf("%d calls to the relay", calls)
	}
}

func TestOneEventByWebhookRelayAndHarnessGivesOneRunAndOneAnswer(t *testing.T) {
	everywhere := make(chan struct{})
	s := onHermes(t, func(prompt) reply { return reply{Text: []string{"pong"}, Wait: everywhere} })
	hooks := s.serve()
	s.Env["BUZZ_HERMES_WEBHOOK_TOKEN"] = "" // or relay might settle the request that serve stored
	live, harness := s.listen("relay"), s.Copy()
	s.Eventually("relay to follow the channel", func() bool {
		return live.metric("channels") == "1" && live.status("GET /healthz", "", "") == http.StatusOK
	})
	accepted := func(v *server, n int) {
		t.Helper()
		s.Eventually("the message to be accepted", func() bool {
			count, _ := strconv.Atoi(v.metric("messages_accepted_total")) // a missing one is none
			return count >= n
		})
	}

	asked := s.Ask("", "ping")
	offered := harness.Offer(asked)
	hooks.hook(s.Channel, asked.ID)
	accepted(hooks, 1)
	accepted(live, 1)
	close(everywhere)
	_, err := offered.StopReason(t.Context())
	s.Must(err)
	s.AwaitAnswer(asked.ID)

	hooks.hook(s.Channel, asked.ID)
	accepted(hooks, 2)
	s.Eventually("all work to end", func() bool { return hooks.metric("messages_running")+hooks.metric("messages_waiting") == "00" })
	s.is("runs and messages", []int{len(s.Hermes.Runs()), len(s.Relay.Events(s.Said()))}, []int{1, 1})
}
