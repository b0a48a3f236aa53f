// Package progress tests a turn's status message, in relay mode and under the harness. The relay is
// real if BUZZ_TEST_RELAY_URL is set, and the harness is real if BUZZ_ACP_BIN is.
package progress

import (
	"regexp"
	"slices"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// thread is one request to an agent, as its owner sees it over the wire.
type thread struct {
	*testenv.Env
	owner        *testenv.OwnerClient
	underHarness bool
	released     chan struct{}           // for the model to wait on
	simulated    *testenv.HarnessProcess // set if the test plays the harness
	question     nostr.Event
	seen         map[nostr.ID]nostr.Event // all of the agent's messages and edits that were ever there
}

func inBothModes(t *testing.T, hermes func(released <-chan struct{}) hermestest.Options, test func(*thread)) {
	for _, mode := range []string{"relay", "harness"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			th := &thread{underHarness: mode == "harness", released: make(chan struct{}), seen: map[nostr.ID]nostr.Event{}}
			th.Env = testenv.New(t, testenv.Options{Hermes: hermes(th.released)})
			th.owner = th.PreferRealRelay()
			th.Channel.ID = th.owner.AddChannel("ops")
			test(th)
		})
	}
}

// ask starts the agent and mentions it. The function that it returns kills the agent and starts it again.
func (th *thread) ask(text string) (restart func()) {
	var kill func()
	start := func() {
		switch {
		case !th.underHarness:
			kill = th.StartRelayMode().Kill
		case testenv.RealHarness() == "":
			th.simulated = th.Spawn()
			kill = th.simulated.Kill
		default:
			kill = th.StartRealHarness(1).Kill
		}
	}
	start()
	th.question = th.owner.Publish(testenv.Message(th.Channel.ID, "", text, th.Agent.Public()))
	if th.simulated != nil {
		th.simulated.Offer(th.question)
	}
	return func() {
		kill()
		start()
	}
}

// messages returns the agent's messages, each with its latest text.
func (th *thread) messages() []nostr.Event {
	events := th.owner.QueryWithStatus(th.Posts.Filter(nostr.KindMessage, nostr.KindEdit))
	for _, e := range events {
		th.seen[e.ID] = e
	}
	return message.ApplyEdits(events)
}

// awaitStatus waits until the status message has had a text that matches a pattern.
func (th *thread) awaitStatus(pattern string) {
	th.T.Helper()
	check.Eventually(th.T, "a status message like "+pattern, func() bool {
		th.messages()
		for _, e := range th.seen {
			if message.IsProgress(e) && regexp.MustCompile(pattern).MatchString(e.Content) {
				return true
			}
		}
		return false
	})
}

// awaitOnlyAnswer waits until the answer is the agent's only message, and checks that it has had one status
// message, which tagged nobody and showed none of the forbidden texts.
func (th *thread) awaitOnlyAnswer(answer string, forbidden ...string) {
	th.T.Helper()
	var left []nostr.Event
	check.Eventually(th.T, "the answer alone", func() bool {
		left = th.messages()
		return len(left) > 0 && !slices.ContainsFunc(left, message.IsProgress)
	})
	check.Equal(th.T, "messages", len(left), 1)
	check.Contains(th.T, left[0].Content, answer)
	statuses := 0
	for _, e := range th.seen {
		if e.ID == left[0].ID {
			continue
		}
		check.Lacks(th.T, e.Content, forbidden...)
		check.Equal(th.T, "p tags", e.Tags.Named("p"), nil)
		if e.Kind == nostr.KindMessage {
			statuses++
		}
	}
	check.Equal(th.T, "status messages", statuses, 1)
}

// secret is one of the agent's, which the model has come to know.
const secret = "zq7Kx2mV9pLw4Rt8Yb3N"

func todo(first, second string) hermestest.Call {
	return hermestest.Call{Name: "todo", Args: map[string]any{"todos": []map[string]string{
		{"id": "1", "content": "Read the logs", "status": first}, {"id": "2", "content": "Report", "status": second},
	}}}
}

func deployingHermes(<-chan struct{}) hermestest.Options {
	return hermestest.Options{Generation: hermestest.Durable, Script: deployScript}
}

// deployScript plans, works and answers slowly, with a secret that is split between two deltas.
func deployScript(p hermestest.Prompt) hermestest.Reply {
	switch p.Round {
	case 0:
		reply := hermestest.Shell("sleep 6; echo private")
		reply.Text, reply.Reasoning = []string{"I will ask @Owner later."}, "private thoughts"
		reply.Calls = append([]hermestest.Call{todo("in_progress", "pending")}, reply.Calls...)
		return reply
	case 1:
		return hermestest.Reply{Calls: []hermestest.Call{todo("completed", "in_progress")}}
	default:
		return hermestest.Reply{Text: []string{"The key is " + secret[:7], secret[7:] + " and ", "all ", "is ", "well."}, Gap: 1300 * time.Millisecond}
	}
}

// followDeploy watches a turn of [deployScript].
func (th *thread) followDeploy() {
	th.Vars["BUZZ_HERMES_WEBHOOK_TOKEN"] = secret
	th.ask("deploy")
	th.awaitStatus("^⏳ Working for \\d+s: `todo\\w*`, `terminal`\n\n- ▶️ Read the logs\n- ⬜ Report\n\nRunning `terminal`\n\n> I will ask @\u2060Owner later.$")
	th.awaitStatus(`(?s)- ✅ Read the logs\n- ▶️ Report\n\n> I will.*> The key is`)
	th.awaitOnlyAnswer("and all is well.", "private", "sleep", secret[:4])
}
