package testenv

import (
	"os"
	"os/exec"
	"strings"
	"time"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// Persona is what the simulated harness gives as the agent's own instructions.
const Persona = "You are Hermes, the team's operations assistant."

// HarnessProcess is one copy of the binary in the pool of buzz-acp, with an open session. The test
// plays the part of the harness.
type HarnessProcess struct {
	*acptest.Client
	Cmd     *exec.Cmd // nil after [Env.ActAsHarness]
	Session string
	env     *Env
}

// Spawn starts the binary as buzz-acp does.
func (env *Env) Spawn() *HarnessProcess {
	env.T.Helper()
	return env.SpawnCommand(env.Command())
}

// SpawnCommand is [Env.Spawn] with the caller's command line.
func (env *Env) SpawnCommand(cmd *exec.Cmd) *HarnessProcess {
	env.T.Helper()
	p := env.ActAsHarness(env.StartACP(cmd))
	p.Cmd = cmd
	return p
}

// RealHarness returns the path of the real buzz-acp that BUZZ_ACP_BIN names, or "".
func RealHarness() string { return os.Getenv("BUZZ_ACP_BIN") }

// StartRealHarness runs the binary under [RealHarness], and returns once that hears a number of channels.
func (env *Env) StartRealHarness(channels int) *Process {
	env.T.Helper()
	subscriptions := func() int { return strings.Count(env.Log.String(), "subscribed to channel") }
	cmd, before := env.Command(), subscriptions()
	cmd.Path, cmd.Args, cmd.Env = RealHarness(), []string{RealHarness()}, append(cmd.Env, "BUZZ_ACP_AGENT_COMMAND="+env.Bin)
	cmd.Stdout, cmd.Stderr = env.Log, env.Log
	cmd.WaitDelay = time.Second // after a kill, a copy that is still in a turn keeps the log's pipe open
	p := env.StartCommand(cmd)
	check.Eventually(env.T, "the harness to subscribe", func() bool { return subscriptions() >= before+channels })
	return p
}

// PreferRealHarness starts [RealHarness] for an agent with one channel, and returns nil. If there is
// none, it is [Env.Spawn].
func (env *Env) PreferRealHarness() *HarnessProcess {
	env.T.Helper()
	if RealHarness() == "" {
		return env.Spawn()
	}
	env.StartRealHarness(1)
	return nil
}

// StartEditor starts the binary as an editor does, and opens no session.
func (env *Env) StartEditor() *acptest.Client {
	env.T.Helper()
	client := env.StartACP(env.Command())
	check.NoError(env.T, client.InitEditor(env.Context()))
	return client
}

// StartACP starts a command that speaks ACP on stdio, and sends it nothing.
func (env *Env) StartACP(cmd *exec.Cmd) *acptest.Client {
	env.T.Helper()
	cmd.Stderr = env.Log
	client, err := acptest.Spawn(cmd)
	check.NoError(env.T, err)
	env.T.Cleanup(client.Kill)
	return client
}

// ActAsHarness initialises a connection and opens a session, as buzz-acp does.
func (env *Env) ActAsHarness(client *acptest.Client) *HarnessProcess {
	env.T.Helper()
	check.NoError(env.T, client.InitHarness(env.Context()))
	session, err := client.NewSession(env.Context(), harnesstest.SystemPrompt(true, Persona))
	check.NoError(env.T, err)
	return &HarnessProcess{Client: client, Session: session, env: env}
}

// WantStopReason waits for the end of a prompt, and checks why it ended.
func (env *Env) WantStopReason(prompt *acptest.Pending, want string) {
	env.T.Helper()
	reason, err := prompt.StopReason(env.Context())
	check.NoError(env.T, err)
	check.Equal(env.T, "stop reason", reason, want)
}

// Offer sends the prompt that the harness builds for events, and does not wait.
func (p *HarnessProcess) Offer(events ...nostr.Event) *acptest.Pending {
	return p.StartPrompt(p.Session, harnesstest.Batch{Tagged: true, ChannelName: "ops", Events: events}.Blocks()...)
}

// Handle offers events, and waits until the prompt has ended normally.
func (p *HarnessProcess) Handle(events ...nostr.Event) {
	p.env.T.Helper()
	p.env.WantStopReason(p.Offer(events...), "end_turn")
}

// HandleBatch is [HarnessProcess.Handle] for a prompt of the caller's design.
func (p *HarnessProcess) HandleBatch(batch harnesstest.Batch) {
	p.env.T.Helper()
	batch.ChannelName = "ops"
	p.env.WantStopReason(p.StartPrompt(p.Session, batch.Blocks()...), "end_turn")
}

// Exchange has the owner ask in [Env.Channel], handles that message, and returns its one answer.
func (p *HarnessProcess) Exchange(root nostr.ID, text string) nostr.Event {
	p.env.T.Helper()
	question := p.env.Channel.Ask(root, text)
	p.Handle(question)
	return p.env.Posts.Answer(question)
}

// Begin offers events, and returns once the process has stored their run's id and follows the run.
func (p *HarnessProcess) Begin(events ...nostr.Event) *acptest.Pending {
	p.env.T.Helper()
	before := p.env.Model.CountRequests("/events")
	prompt := p.Offer(events...)
	check.Eventually(p.env.T, "the run", func() bool { return p.env.Model.CountRequests("/events") > before })
	return prompt
}

// CancelPrompt cancels the running prompt, and checks that it ends as cancelled.
func (p *HarnessProcess) CancelPrompt(prompt *acptest.Pending) {
	p.env.T.Helper()
	check.NoError(p.env.T, p.Cancel(p.Session))
	p.env.WantStopReason(prompt, "cancelled")
}

// SteerWith offers a message to the running prompt. It returns nil if the process took it.
func (p *HarnessProcess) SteerWith(e nostr.Event) error {
	return p.Steer(p.env.Context(), p.Session, harnesstest.Steer(true, e)...)
}
