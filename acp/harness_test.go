package acp_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// office is an agent and a person in a channel.
type office struct {
	t             *testing.T
	opts          acp.Options
	hermes        *hermestest.Server
	relay         *relaytest.Relay
	channel       nostr.ChannelID
	agent, person *nostr.SecretKey
}

func newOffice(t *testing.T, opts hermestest.Options) *office {
	o := &office{t: t, relay: relaytest.Start(relaytest.Options{}), agent: nostr.GenerateKey(), person: nostr.GenerateKey()}
	t.Cleanup(o.relay.Close)
	o.channel = o.relay.AddChannel(relaytest.Channel{Name: "ops", Members: []nostr.PubKey{o.person.Public()}, Bots: []nostr.PubKey{o.agent.Public()}})
	var backend runtime.Backend
	o.hermes, backend = startHermes(t, opts)
	o.opts = newOptions(t, backend, t.TempDir())
	client := o.relay.Client(o.agent)
	t.Cleanup(func() { client.Close() })
	teammate := buzz.New(buzz.Options{
		Runtime: newOptions(t, backend, t.TempDir()).Runtime, Key: o.agent, Relay: client, Name: "Hermes",
		MaxHops: 8, ApprovalTimeout: time.Second, Log: o.opts.Log,
	})
	o.opts.Teammate = func() (*buzz.Teammate, error) { return teammate, nil }
	return o
}

func harness(t testing.TB, opts acp.Options) (*peer, string) {
	p := connect(t, opts)
	must(t, p.InitHarness(p.ctx))
	return p, p.open(harnesstest.SystemPrompt(true, "You are terse."))
}

func (o *office) mention(text string, tags ...nostr.Tag) nostr.Event {
	e, err := o.relay.Post(o.person, nostr.Event{
		Kind: 9, CreatedAt: nostr.Now(), Content: "@Hermes " + text,
		Tags: append(nostr.Tags{{"h", string(o.channel)}, {"p", string(o.agent.Public())}}, tags...),
	})
	must(o.t, err)
	return e
}

func (o *office) followUp(root nostr.Event, text string) nostr.Event {
	return o.mention(text, nostr.Tag{"e", string(root.ID), "", "reply"})
}

func blocks(e nostr.Event) []string {
	return harnesstest.Batch{Tagged: true, ChannelName: "ops", Events: []nostr.Event{e}}.Blocks()
}

func (o *office) posts() (texts []string) {
	for _, e := range o.relay.Events(nostr.Filter{Kinds: []nostr.Kind{9}, Authors: []nostr.PubKey{o.agent.Public()}}) {
		texts = append(texts, e.Content)
	}
	return texts
}

// heldScript says "done" once the returned channel is closed.
func heldScript() (hermestest.Script, chan struct{}) {
	gate := make(chan struct{})
	return func(hermestest.Prompt) hermestest.Reply { return hermestest.Reply{Wait: gate, Text: []string{"done"}} }, gate
}

func (o *office) awaitRun() {
	eventually(o.t, "a run", func() bool { return len(o.hermes.Prompts()) > 0 })
}

func TestMentionIsPostedBeforeTheTurnEnds(t *testing.T) {
	o := newOffice(t, hermestest.Options{})
	var started atomic.Int32
	o.opts.OnHarness = func() { started.Add(1) }
	p, id := harness(t, o.opts)
	must(t, p.InitHarness(p.ctx))
	p.call("session/set_config_option", object{"sessionId": id, "configId": "model", "value": "fast"})
	p.say(id, blocks(o.mention("ping"))...)
	equal(t, "posts", o.posts(), []string{"pong"})
	p.say(id, blocks(o.mention("again"))...)

	run := o.hermes.Runs()[0]
	equal(t, "model", run.Model, "fast")
	contains(t, "instructions", run.Instructions, "You are terse.")
	lacks(t, "instructions", run.Instructions, "buzz messages send")
	contains(t, "frames", p.transcript(), `"accumulatedInputTokens":200,"accumulatedOutputTokens":20`)
	equal(t, "calls of OnHarness", started.Load(), 1)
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
			o := newOffice(t, hermestest.Options{})
			o.opts.Remote = c.remote
			p := connect(t, o.opts)
			p.call("initialize", c.hello)
			id := p.open("")
			p.say(id, blocks(o.mention("ping"))...)
			equal(t, "answer", p.Text(id), "pong")
			equal(t, "posts", len(o.posts()), c.posts)
			equal(t, "the relay was contacted", o.relay.Calls() > 0, c.posts > 0)
		})
	}
}

func TestEventThatCannotBeAnsweredIsAnErrorBeforeAnyRun(t *testing.T) {
	o := newOffice(t, hermestest.Options{})
	good := blocks(o.mention("ping"))
	o.opts.Teammate = newOptions(t, nil, t.TempDir()).Teammate
	p, id := harness(t, o.opts)
	_, err := p.Prompt(p.ctx, id, good...)
	refused(t, err, -32603, "BUZZ_PRIVATE_KEY")
	_, err = p.Prompt(p.ctx, id, good[0], strings.Replace(good[len(good)-1], "ping", "pang", 1))
	refused(t, err, -32602, "cannot read")
	equal(t, "runs", len(o.hermes.Runs()), 0)
}

func TestHeartbeatIsStreamedAndNeverAsksPermission(t *testing.T) {
	o := newOffice(t, hermestest.Options{Script: shellThenSay})
	p, id := harness(t, o.opts)
	p.say(id, "rm -rf /tmp/cache")
	contains(t, "answer", p.Text(id), "I denied a command", "rm -rf /tmp/cache", "BLOCKED")
	lacks(t, "frames", p.transcript(), "session/request_permission")
	equal(t, "commands run", len(o.hermes.Executed()), 0)
	equal(t, "relay calls", o.relay.Calls(), 0)
	equal(t, "listed sessions", p.call("session/list", "{}").Get("sessions.#").Int(), 0)
}

func TestBackendFailureIsAnErrorExceptToTheNamedHarness(t *testing.T) {
	opts := newOptions(t, stub{run: func(context.Context, runtime.Request, runtime.Observer) (runtime.Result, error) {
		return runtime.Result{}, runtime.Failf(runtime.ErrUnauthorized, "API Error: 401 for %s. Re-authenticate.", testSecret)
	}}, t.TempDir())
	const want = "HTTP 401 for [secret]. Authenticate again."
	named, id := harness(t, opts)
	named.say(id, "hello")
	equal(t, "answer", named.Text(id), want)

	script := connect(t, opts)
	script.call("initialize", `{"protocolVersion":2}`)
	_, err := script.Prompt(script.ctx, script.open(""), "hello")
	refused(t, err, -32000, want)
}

func TestCancelledMentionIsNeverPosted(t *testing.T) {
	script, gate := heldScript()
	o := newOffice(t, hermestest.Options{Script: script})
	o.hermes.SetStopDelay(5 * time.Second)
	p, id := harness(t, o.opts)
	prompt := p.StartPrompt(id, blocks(o.mention("first"))...)
	o.awaitRun()
	start := time.Now()
	must(t, p.Cancel(id))
	p.ends(prompt, "cancelled")
	equal(t, "answered within 2 s", time.Since(start) < 2*time.Second, true)
	close(gate)
	p.say(id, blocks(o.mention("second"))...)
	equal(t, "posts", o.posts(), []string{"done"})
	equal(t, "stopped", o.hermes.Runs()[0].Stopped, true)
}

func TestMentionIsPostedAfterOutputCloses(t *testing.T) {
	script, gate := heldScript()
	o := newOffice(t, hermestest.Options{Script: script})
	p, id := harness(t, o.opts)
	p.StartPrompt(id, blocks(o.mention("ping"))...)
	o.awaitRun()
	p.output.Close()
	p.Start("session/list", nil) // a reply that cannot be written
	time.Sleep(50 * time.Millisecond)
	close(gate)
	receive(t, p.served)
	equal(t, "posts", o.posts(), []string{"done"})
}

func TestShutdownTellsTheThread(t *testing.T) {
	script, _ := heldScript()
	o := newOffice(t, hermestest.Options{Script: script})
	p, id := harness(t, o.opts)
	prompt := p.StartPrompt(id, blocks(o.mention("ping"))...)
	o.awaitRun()
	p.shutdown()
	p.ends(prompt, "cancelled")
	contains(t, "posts", strings.Join(o.posts(), "\n"), "shut down")
}

func TestSteeringReachesTheRunOrIsQueued(t *testing.T) {
	gate := make(chan struct{})
	o := newOffice(t, hermestest.Options{Generation: hermestest.Modern, Script: func(p hermestest.Prompt) hermestest.Reply {
		if p.Round > 0 {
			return hermestest.Say("done")
		}
		reply := hermestest.Shell("echo hi")
		reply.Wait = gate
		return reply
	}})
	p, id := harness(t, o.opts)
	root := o.mention("check memory")
	steer := func(e nostr.Event) error { return p.Steer(p.ctx, id, harnesstest.Steer(true, e)...) }
	refused(t, steer(root), -32000, "not running")

	prompt := p.StartPrompt(id, blocks(root)...)
	run := gjson.GetBytes(p.await("session_info_update").Raw, "_meta.goose.activeRunId").Str
	o.awaitRun()
	disk := o.followUp(root, "also check disk")
	eventually(t, "the run to take a steer", func() bool { return steer(disk) == nil })
	refused(t, steer(o.mention("another thread")), -32000, "cannot take")
	refused(t, p.Steer(p.ctx, id, "no event"), -32000, "no Buzz event")
	goose := object{"sessionId": id, "expectedRunId": "older", "prompt": []object{{"type": "text", "text": harnesstest.Steer(false, o.followUp(root, "and swap"))[0]}}}
	refused(t, p.Call(p.ctx, "_goose/unstable/session/steer", goose, nil), -32000, "not running")
	goose["expectedRunId"] = run
	equal(t, "outcome", p.call("_goose/unstable/session/steer", goose).Get("outcome").Str, "injected")

	close(gate)
	p.ends(prompt, "end_turn")
	runs := o.hermes.Runs()
	equal(t, "runs", len(runs), 1)
	contains(t, "steers", strings.Join(runs[0].Steers, "\n"), "also check disk", "and swap")
	equal(t, "posts", o.posts(), []string{"done"})
	contains(t, "frames", p.transcript(), `"activeRunId":null`)
}

func TestSilentTurnSendsTheKeepaliveThatItsClientAccepts(t *testing.T) {
	opts := newOptions(t, stub{run: func(_ context.Context, _ runtime.Request, obs runtime.Observer) (runtime.Result, error) {
		time.Sleep(50 * time.Millisecond)
		obs.Emit(runtime.Alive{})
		return runtime.Result{}, nil
	}}, t.TempDir())
	for want, start := range map[string]func(*acptest.Client, context.Context) error{
		`{"sessionUpdate":"keepalive"}`: (*acptest.Client).InitHarness, `{"sessionUpdate":"session_info_update"}`: (*acptest.Client).InitEditor,
	} {
		p := connect(t, opts)
		must(t, start(p.Client, p.ctx))
		p.say(p.open(""), "think")
		contains(t, "frames", p.transcript(), want)
	}
}

func TestHangingHermesDelaysNoSessionAndGetsNothingCreated(t *testing.T) {
	o := newOffice(t, hermestest.Options{})
	earlier, _ := harness(t, o.opts)
	must(t, earlier.Close())
	o.hermes.SetFault(func(*http.Request) hermestest.Fault { return hermestest.Fault{Hang: true} })
	dir := o.opts.Runtime.Store().Dir()
	opts := newOptions(t, backendOf(o.hermes), dir)
	opts.MissingKey = true

	start, p := time.Now(), connect(t, opts)
	must(t, p.InitHarness(p.ctx))
	p.Start("session/new", nil)
	p.Start("session/new", nil)
	session := p.call("session/new", `{"cwd":"/","mcpServers":[]}`)
	equal(t, "ready within 2 s", time.Since(start) < 2*time.Second, true)
	contains(t, "the last models seen", session.Get("configOptions.0.options.#.displayName").Raw, "fast")
	p.call("session/close", object{"sessionId": session.Get("sessionId").Str})
	must(t, p.Close())
	for _, r := range o.hermes.Requests() {
		equal(t, "method of "+r.Path, r.Method, http.MethodGet)
	}
	equal(t, "state", filesIn(t, dir), []string{"models.json"})
}

func TestEvictedSessionKeepsItsPersonaAndModel(t *testing.T) {
	o := newOffice(t, hermestest.Options{})
	p, prompted := harness(t, o.opts)
	resumed := p.open(harnesstest.SystemPrompt(true, "You are terse."))
	for _, id := range []string{prompted, resumed} {
		p.call("session/set_model", object{"sessionId": id, "modelId": "fast"})
	}
	for range 1024 {
		p.open("")
	}
	p.call("session/resume", object{"sessionId": resumed})
	for i, id := range []string{prompted, resumed} {
		p.say(id, blocks(o.mention("ping from "+id))...)
		run := o.hermes.Runs()[i]
		equal(t, "model", run.Model, "fast")
		contains(t, "instructions", run.Instructions, "You are terse.")
	}
}
