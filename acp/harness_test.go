package acp_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/memnet"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// buzzEnv is an agent and a person in a channel of a fake relay.
type buzzEnv struct {
	stateDir      string // of the sessions, not of the agent
	t             *testing.T
	opts          acp.Options
	hermes        *hermestest.Server
	listener      *memnet.Listener // Hermes's
	relay         *relaytest.Relay
	channel       nostr.ChannelID
	agent, person *nostr.SecretKey
}

// newBuzzEnv uses no socket, so that a test may run on the fake clock.
func newBuzzEnv(t *testing.T, opts hermestest.Options) *buzzEnv {
	env := &buzzEnv{t: t, relay: relaytest.StartInMemory(relaytest.Options{}), agent: nostr.GenerateKey(), person: nostr.GenerateKey()}
	t.Cleanup(env.relay.Close)
	env.channel = env.relay.AddChannel(relaytest.Channel{Name: "ops", Members: []nostr.PubKey{env.person.Public()}, Bots: []nostr.PubKey{env.agent.Public()}})
	env.listener = memnet.Listen()
	opts.Listener = env.listener
	env.hermes = hermestest.Start(opts)
	t.Cleanup(env.hermes.Close)
	backend := env.newBackend()
	env.stateDir = t.TempDir()
	env.opts = newOptions(t, backend, env.stateDir)
	client := env.relay.Client(env.agent)
	t.Cleanup(func() { client.Close() })
	db := store.New(t.TempDir())
	agent := buzz.New(buzz.Options{
		Runtime: runtime.New(runtime.Options{Backend: backend, Store: db, Skills: testSkills(), Keepalive: time.Minute, Log: env.opts.Log}),
		Store:   db, Key: env.agent, Relay: client, DefaultName: "Hermes", MaxHops: 8, ApprovalTimeout: time.Second, Log: env.opts.Log,
	})
	var running sync.WaitGroup
	running.Go(func() { agent.Run(t.Context(), 0) })
	t.Cleanup(func() { running.Wait(); db.Close() })
	env.opts.Buzz = realBuzz{agent}
	return env
}

func (env *buzzEnv) newBackend() runtime.Backend {
	client := &http.Client{Transport: &http.Transport{DialContext: env.listener.Dial}}
	return hermes.New(hermes.Options{URL: env.hermes.URL(), Key: env.hermes.Key(), HTTP: client})
}

// realBuzz passes on as much of a request as these tests need. The command has the full adapter.
type realBuzz struct{ agent *buzz.Agent }

func (b realBuzz) Answer(ctx context.Context, req acp.BuzzRequest, emit func(runtime.Event)) (runtime.Result, error) {
	return b.agent.Handle(ctx, buzz.Batch{Events: req.Events, Channel: buzz.SharedChannel, Persona: req.Persona, Choice: req.Choice}, emit)
}

func (b realBuzz) Steer(ctx context.Context, req acp.BuzzRequest) error {
	return b.agent.Steer(ctx, buzz.Batch{Events: req.Events})
}

func connectHarness(t testing.TB, opts acp.Options) (*testClient, string) {
	p := connect(t, opts)
	check.NoError(t, p.InitHarness(p.ctx))
	return p, p.open(harnesstest.SystemPrompt(true, "You are terse."))
}

func (env *buzzEnv) mention(text string, tags ...nostr.Tag) nostr.Event {
	e, err := env.relay.Post(env.person, nostr.Event{
		Kind: 9, CreatedAt: nostr.Now(), Content: "@Hermes " + text,
		Tags: append(nostr.Tags{{"h", string(env.channel)}, {"p", string(env.agent.Public())}}, tags...),
	})
	check.NoError(env.t, err)
	return e
}

func (env *buzzEnv) followUp(root nostr.Event, text string) nostr.Event {
	return env.mention(text, nostr.Tag{"e", string(root.ID), "", "reply"})
}

func blocks(e nostr.Event) []string {
	return harnesstest.Batch{Tagged: true, ChannelName: "ops", Events: []nostr.Event{e}}.Blocks()
}

func (env *buzzEnv) posts() (texts []string) {
	for _, e := range env.relay.Events(nostr.Filter{Kinds: []nostr.Kind{9}, Authors: []nostr.PubKey{env.agent.Public()}}) {
		texts = append(texts, e.Content)
	}
	return texts
}

// gatedScript says "done" once the returned channel is closed.
func gatedScript() (hermestest.Script, chan struct{}) {
	gate := make(chan struct{})
	return func(hermestest.Prompt) hermestest.Reply { return hermestest.Reply{Wait: gate, Text: []string{"done"}} }, gate
}

func (env *buzzEnv) awaitRun() {
	check.Eventually(env.t, "a run", func() bool { return len(env.hermes.Prompts()) > 0 })
}

func TestMentionIsPostedBeforeTheTurnEnds(t *testing.T) {
	env := newBuzzEnv(t, hermestest.Options{})
	var started atomic.Int32
	env.opts.OnHarness = func() { started.Add(1) }
	p, id := connectHarness(t, env.opts)
	check.NoError(t, p.InitHarness(p.ctx))
	p.call("session/set_config_option", object{"sessionId": id, "configId": "model", "value": "fast"})
	p.say(id, blocks(env.mention("ping"))...)
	check.Equal(t, "posts", env.posts(), []string{"pong"})
	p.say(id, blocks(env.mention("again"))...)

	run := env.hermes.Runs()[0]
	check.Equal(t, "model", run.Model, "fast")
	check.Contains(t, run.Instructions, "You are terse.")
	check.Lacks(t, run.Instructions, "buzz messages send")
	check.Contains(t, p.transcript(), `"accumulatedInputTokens":200,"accumulatedOutputTokens":20`)
	check.Equal(t, "calls of OnHarness", started.Load(), 1)
}

func TestOnlyALocalHarnessCausesAPost(t *testing.T) {
	for name, c := range map[string]struct {
		hello  string
		remote bool
		posts  int
	}{
		"editor":         {hello: `{"protocolVersion":1,"clientInfo":{"name":"zed"}}`},
		"remote harness": {hello: `{"protocolVersion":2,"clientInfo":{"name":"buzz-acp"}}`, remote: true},
		"renamed fork":   {hello: `{"protocolVersion":2,"clientInfo":{"name":"fork"}}`, posts: 1},
		"version 1":      {hello: `{"protocolVersion":1,"clientInfo":{"name":"buzz-acp"}}`, posts: 1},
	} {
		t.Run(name, func(t *testing.T) {
			env := newBuzzEnv(t, hermestest.Options{})
			env.opts.Remote = c.remote
			p := connect(t, env.opts)
			p.call("initialize", c.hello)
			id := p.open("")
			p.say(id, blocks(env.mention("ping"))...)
			check.Equal(t, "answer", p.Text(id), "pong")
			check.Equal(t, "posts", len(env.posts()), c.posts)
			check.Equal(t, "the relay was contacted", env.relay.Calls() > 0, c.posts > 0)
		})
	}
}

func TestEventThatCannotBeAnsweredIsAnErrorBeforeAnyRun(t *testing.T) {
	env := newBuzzEnv(t, hermestest.Options{})
	good := blocks(env.mention("ping"))
	env.opts.Buzz = newOptions(t, nil, t.TempDir()).Buzz
	p, id := connectHarness(t, env.opts)
	_, err := p.Prompt(p.ctx, id, good...)
	wantRPCError(t, err, -32603, "BUZZ_PRIVATE_KEY")
	_, err = p.Prompt(p.ctx, id, good[0], strings.Replace(good[len(good)-1], "ping", "pang", 1))
	wantRPCError(t, err, -32602, "cannot read")
	check.Equal(t, "runs", len(env.hermes.Runs()), 0)
}

func TestHeartbeatIsStreamedAndNeverAsksPermission(t *testing.T) {
	env := newBuzzEnv(t, hermestest.Options{Script: shellThenSay})
	p, id := connectHarness(t, env.opts)
	p.say(id, "rm -rf /tmp/cache")
	check.Contains(t, p.Text(id), "I denied a command", "rm -rf /tmp/cache", "BLOCKED")
	check.Lacks(t, p.transcript(), "session/request_permission")
	check.Equal(t, "commands run", len(env.hermes.Executed()), 0)
	check.Equal(t, "relay calls", env.relay.Calls(), 0)
	check.Equal(t, "listed sessions", p.call("session/list", "{}").Get("sessions.#").Int(), 0)
}

func TestBackendFailureIsAnErrorExceptToTheNamedHarness(t *testing.T) {
	opts := newOptions(t, stubBackend{run: func(context.Context, runtime.Request, runtime.Observer) (runtime.Result, error) {
		return runtime.Result{}, runtime.Failf(runtime.ErrUnauthorized, "API Error: 401 for %s. Re-authenticate.", testSecret)
	}}, t.TempDir())
	const want = "HTTP 401 for [secret]. Authenticate again."
	named, id := connectHarness(t, opts)
	named.say(id, "hello")
	check.Equal(t, "answer", named.Text(id), want)

	script := connect(t, opts)
	script.call("initialize", `{"protocolVersion":2}`)
	_, err := script.Prompt(script.ctx, script.open(""), "hello")
	wantRPCError(t, err, -32000, want)
}

func TestCancelledMentionIsNeverPosted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script, gate := gatedScript()
		env := newBuzzEnv(t, hermestest.Options{Script: script})
		env.hermes.SetStopDelay(5 * time.Second)
		p, id := connectHarness(t, env.opts)
		prompt := p.StartPrompt(id, blocks(env.mention("first"))...)
		env.awaitRun()
		start := time.Now()
		check.NoError(t, p.Cancel(id))
		p.awaitStop(prompt, "cancelled")
		check.Equal(t, "answered within 2 s", time.Since(start) < 2*time.Second, true)
		close(gate)
		p.say(id, blocks(env.mention("second"))...)
		check.Equal(t, "posts", env.posts(), []string{"done"})
		check.Equal(t, "stopped", env.hermes.Runs()[0].Stopped, true)
	})
}

func TestMentionIsPostedAfterOutputCloses(t *testing.T) {
	script, gate := gatedScript()
	env := newBuzzEnv(t, hermestest.Options{Script: script})
	p, id := connectHarness(t, env.opts)
	p.StartPrompt(id, blocks(env.mention("ping"))...)
	env.awaitRun()
	p.output.Close()
	p.Start("session/list", nil) // a reply that cannot be written
	check.Eventually(t, "the write to fail", p.output.failed.Load)
	close(gate)
	receive(t, p.served)
	check.Equal(t, "posts", env.posts(), []string{"done"})
}

func TestShutdownTellsTheThread(t *testing.T) {
	script, _ := gatedScript()
	env := newBuzzEnv(t, hermestest.Options{Script: script})
	p, id := connectHarness(t, env.opts)
	prompt := p.StartPrompt(id, blocks(env.mention("ping"))...)
	env.awaitRun()
	p.shutdown()
	p.awaitStop(prompt, "cancelled")
	check.Contains(t, strings.Join(env.posts(), "\n"), "shut down")
}

func TestSteeringReachesTheRunOrIsQueued(t *testing.T) {
	gate := make(chan struct{})
	env := newBuzzEnv(t, hermestest.Options{Generation: hermestest.Modern, Script: func(p hermestest.Prompt) hermestest.Reply {
		if p.Round > 0 {
			return hermestest.Say("done")
		}
		reply := hermestest.Shell("echo hi")
		reply.Wait = gate
		return reply
	}})
	p, id := connectHarness(t, env.opts)
	root := env.mention("check memory")
	steer := func(e nostr.Event) error { return p.Steer(p.ctx, id, harnesstest.Steer(true, e)...) }
	wantRPCError(t, steer(root), -32000, "not running")

	prompt := p.StartPrompt(id, blocks(root)...)
	run := gjson.GetBytes(p.await("session_info_update").Raw, "_meta.goose.activeRunId").Str
	env.awaitRun()
	disk := env.followUp(root, "also check disk")
	check.Eventually(t, "the run to take a steer", func() bool { return steer(disk) == nil })
	wantRPCError(t, steer(env.mention("another thread")), -32000, "cannot take")
	wantRPCError(t, p.Steer(p.ctx, id, "no event"), -32000, "no Buzz event")
	goose := object{"sessionId": id, "expectedRunId": "older", "prompt": []object{{"type": "text", "text": harnesstest.Steer(false, env.followUp(root, "and swap"))[0]}}}
	wantRPCError(t, p.Call(p.ctx, "_goose/unstable/session/steer", goose, nil), -32000, "not running")
	goose["expectedRunId"] = run
	check.Equal(t, "outcome", p.call("_goose/unstable/session/steer", goose).Get("outcome").Str, "injected")

	close(gate)
	p.awaitStop(prompt, "end_turn")
	runs := env.hermes.Runs()
	check.Equal(t, "runs", len(runs), 1)
	check.Contains(t, strings.Join(runs[0].Steers, "\n"), "also check disk", "and swap")
	check.Equal(t, "posts", env.posts(), []string{"done"})
	check.Contains(t, p.transcript(), `"activeRunId":null`)
}

func TestSilentTurnSendsTheKeepaliveThatItsClientAccepts(t *testing.T) {
	for want, start := range map[string]func(*acptest.Client, context.Context) error{
		`{"sessionUpdate":"keepalive"}`: (*acptest.Client).InitHarness, `{"sessionUpdate":"session_info_update"}`: (*acptest.Client).InitEditor,
	} {
		p := connect(t, newOptions(t, stubBackend{run: func(ctx context.Context, _ runtime.Request, obs runtime.Observer) (runtime.Result, error) {
			for wait.For(ctx, 5*time.Millisecond) {
				obs.Emit(runtime.Alive{})
			}
			return runtime.Result{Stop: runtime.Cancelled}, nil
		}}, t.TempDir()))
		check.NoError(t, start(p.Client, p.ctx))
		id := p.open("")
		prompt := p.StartPrompt(id, "think")
		check.Eventually(t, want, func() bool { return strings.Contains(p.transcript(), want) })
		check.NoError(t, p.Cancel(id))
		p.awaitStop(prompt, "cancelled")
	}
}

func TestHangingHermesDelaysNoSessionAndGetsNothingCreated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newBuzzEnv(t, hermestest.Options{})
		earlier, _ := connectHarness(t, env.opts)
		check.NoError(t, earlier.Close())
		env.hermes.SetFault(func(*http.Request) hermestest.Fault { return hermestest.Fault{Hang: true} })
		dir := env.stateDir
		opts := newOptions(t, env.newBackend(), dir)
		opts.MissingKey = true

		start, p := time.Now(), connect(t, opts)
		check.NoError(t, p.InitHarness(p.ctx))
		p.Start("session/new", nil)
		p.Start("session/new", nil)
		session := p.call("session/new", `{"cwd":"/","mcpServers":[]}`)
		check.Equal(t, "ready within 2 s", time.Since(start) < 2*time.Second, true)
		check.Contains(t, session.Get("configOptions.0.options.#.displayName").Raw, "fast")
		p.call("session/close", object{"sessionId": session.Get("sessionId").Str})
		check.NoError(t, p.Close())
		for _, r := range env.hermes.Requests() {
			check.Equal(t, "method of "+r.Path, r.Method, http.MethodGet)
		}
		check.Equal(t, "state", filesIn(t, dir), []string{"models.json"})
	})
}

func TestEvictedSessionKeepsItsPersonaAndModel(t *testing.T) {
	env := newBuzzEnv(t, hermestest.Options{})
	p, prompted := connectHarness(t, env.opts)
	resumed := p.open(harnesstest.SystemPrompt(true, "You are terse."))
	for _, id := range []string{prompted, resumed} {
		p.call("session/set_model", object{"sessionId": id, "modelId": "fast"})
	}
	for range 1024 {
		p.open("")
	}
	p.call("session/resume", object{"sessionId": resumed})
	for i, id := range []string{prompted, resumed} {
		p.say(id, blocks(env.mention("ping from "+id))...)
		run := env.hermes.Runs()[i]
		check.Equal(t, "model", run.Model, "fast")
		check.Contains(t, run.Instructions, "You are terse.")
	}
}
