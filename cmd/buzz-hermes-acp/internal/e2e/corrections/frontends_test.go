package corrections

import (
	"slices"
	"strings"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// frontEnd is a way to ask for work and to send a message while it runs.
type frontEnd interface {
	ask(text string)
	// correct returns once the program has the message.
	correct(text string)
	// answer returns the one answer to all the messages.
	answer() string
}

var frontEnds = map[string]func(*testenv.Env) frontEnd{
	"relay mode": func(env *testenv.Env) frontEnd {
		b := newThread(env)
		env.StartRelayMode()
		return b
	},
	"the harness steers": func(env *testenv.Env) frontEnd {
		return underHarness(env, func(p *testenv.HarnessProcess, _ *acptest.Pending, _, e nostr.Event) {
			check.NoError(env.T, p.SteerWith(e))
		})
	},
	"the harness cancels and merges": func(env *testenv.Env) frontEnd {
		other := env.Spawn()
		return underHarness(env, func(p *testenv.HarnessProcess, prompt *acptest.Pending, first, e nostr.Event) {
			if strings.HasSuffix(first.Content, inRounds) || strings.HasSuffix(first.Content, inOneMessage) {
				_, err := p.AwaitUpdate(env.Context(), func(u acptest.Update) bool { return u.Kind == "tool_call" })
				check.NoError(env.T, err)
			}
			p.CancelPrompt(prompt)
			other.StartPrompt(other.Session, harnesstest.Batch{ChannelName: "ops", Continued: []nostr.Event{first}, Events: []nostr.Event{e}}.Blocks()...)
		})
	},
	"the harness prompts another process": func(env *testenv.Env) frontEnd {
		other := env.Spawn()
		return underHarness(env, func(_ *testenv.HarnessProcess, _ *acptest.Pending, _, e nostr.Event) { other.Offer(e) })
	},
	"an editor": func(env *testenv.Env) frontEnd { return newEditor(env) },
}

// thread is a thread in a channel of its own. It uses only the wire, so the relay may be real.
type thread struct {
	env      *testenv.Env
	owner    *testenv.OwnerClient
	channel  nostr.ChannelID
	messages []nostr.Event
	// forward, if set, gives the program a message, as the harness would.
	forward func(nostr.Event)
}

func newThread(env *testenv.Env) *thread {
	owner := env.ConnectOwner(env.Vars["BUZZ_RELAY_URL"])
	return &thread{env: env, owner: owner, channel: owner.AddChannel("ops")}
}

func underHarness(env *testenv.Env, pass func(p *testenv.HarnessProcess, prompt *acptest.Pending, first, later nostr.Event)) *thread {
	b, p := newThread(env), env.Spawn()
	var prompt *acptest.Pending
	b.forward = func(e nostr.Event) {
		if len(b.messages) == 1 {
			prompt = p.Offer(e)
		} else {
			pass(p, prompt, b.messages[0], e)
		}
	}
	return b
}

func (b *thread) post(root nostr.ID, text string, tags ...nostr.Tag) nostr.Event {
	e := testenv.Message(b.channel, root, "@Hermes "+text, b.env.Agent.Public())
	e.Tags = append(e.Tags, tags...)
	e = b.owner.Publish(e)
	b.messages = append(b.messages, e)
	if b.forward != nil {
		b.forward(e)
	}
	return e
}

func (b *thread) ask(text string) {
	b.messages = nil
	b.post("", text)
}

func (b *thread) correct(text string) { b.awaitClaim(b.post(b.messages[0].ID, text)) }

func (b *thread) awaitClaim(e nostr.Event) {
	check.Eventually(b.env.T, "the program to have the message", func() bool {
		return strings.Contains(b.env.Run("", "status", "--json").Stdout, string(e.ID)) || len(b.owner.Tagged(b.posts(), "trigger", string(e.ID))) > 0
	})
}

func (b *thread) posts() nostr.Filter {
	return nostr.Filter{
		Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{b.env.Agent.Public()}, Channels: []nostr.ChannelID{b.channel}, Refs: []nostr.ID{b.messages[0].ID},
	}
}

func (b *thread) awaitNotice(purpose string) { b.owner.AwaitTagged(b.posts(), "notice", purpose) }

func (b *thread) answer() string {
	t := b.env.T
	b.owner.AwaitTagged(b.posts(), "trigger", string(b.messages[len(b.messages)-1].ID))
	check.Eventually(t, "the agent to be idle", b.env.State.Idle)
	answers := slices.DeleteFunc(b.owner.Query(b.posts()), func(e nostr.Event) bool { return e.Tags.Value("notice") != "" })
	if len(answers) != 1 {
		t.Fatalf("the thread has %d answers: %v", len(answers), answers)
	}
	for _, e := range b.messages {
		check.Equal(t, "the answer covers "+e.Content, answers[0].Tags.Has("trigger", string(e.ID)), true)
	}
	return answers[0].Content
}

type editor struct {
	env     *testenv.Env
	client  *acptest.Client
	session string
	prompt  *acptest.Pending
}

func newEditor(env *testenv.Env) *editor { return &editor{env: env, client: env.StartEditor()} }

func (e *editor) ask(text string) {
	var err error
	e.session, err = e.client.NewSession(e.env.Context(), "")
	check.NoError(e.env.T, err)
	e.prompt = e.client.StartPrompt(e.session, text)
}

func (e *editor) correct(text string) {
	check.NoError(e.env.T, e.client.Steer(e.env.Context(), e.session, text))
}

func (e *editor) answer() string {
	e.env.WantStopReason(e.prompt, "end_turn")
	return strings.TrimSpace(e.client.Text(e.session))
}
