package followup_test

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/memnet"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/skills"
)

const (
	// promptly is the time within which a report is promised.
	promptly  = 5 * time.Second
	ourSecret = "s3cret-of-the-agent"
)

// world is an agent, a relay and a fake Hermes on a fake clock.
type world struct {
	*buzztest.Env
	hermes    *hermestest.Server
	transport *http.Transport
	agent     *buzz.Agent
	kill      func()
	pooled    bool          // the next process is one of the harness's
	rights    rights.Policy // of the next process
	release   chan struct{} // lets a model that was told to hold go on
	held      atomic.Bool   // the model has done what it does only once

	mu        sync.Mutex
	processes followup.ProcessTable
}

func run(t *testing.T, gen hermestest.Generation, test func(*world)) {
	t.Helper()
	runOnProfile(t, gen, "", test)
}

// runOnProfile is run for an agent that has a Hermes profile of its own, unless profile is "".
func runOnProfile(t *testing.T, gen hermestest.Generation, profile string, test func(*world)) {
	t.Helper()
	buzztest.Run(t, func(env *buzztest.Env) {
		listener := memnet.Listen()
		w := &world{Env: env, transport: &http.Transport{DialContext: listener.Dial}, release: make(chan struct{})}
		opts := hermestest.Options{Generation: gen, Listener: listener, Script: w.script}
		if profile != "" {
			opts.Profiles = map[string]hermestest.Options{profile: {Script: w.script}}
		}
		gateway := hermestest.Start(opts)
		defer gateway.Close()
		w.hermes = cmp.Or(gateway.Profiles.Get(profile), gateway)
		defer w.transport.CloseIdleConnections()
		w.start()
		defer func() { w.kill() }()
		test(w)
	})
}

func everyGeneration(t *testing.T, test func(*world)) {
	for _, gen := range []hermestest.Generation{hermestest.Classic, hermestest.Modern, hermestest.Durable} {
		t.Run(gen.String(), func(t *testing.T) { run(t, gen, test) })
	}
}

func (w *world) runtime(db *store.Store) *runtime.Runtime {
	backend := hermes.New(hermes.Options{URL: w.hermes.URL(), Key: w.hermes.Key(), HTTP: &http.Client{Transport: w.transport}})
	return runtime.New(runtime.Options{
		Backend: backend, FollowUps: backend.FollowUps(), Store: db, Skills: skills.Open(""), Keepalive: time.Minute, Log: w.Log,
		Secrets: secret.Set{}.With(ourSecret),
		Processes: func(ctx context.Context, pids []int) ([]followup.Sighting, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if w.processes == nil {
				return nil, followup.ErrOutOfSight
			}
			return w.processes(ctx, pids)
		},
	})
}

// start runs another process of the agent, which takes the messages from here on.
func (w *world) start() {
	db := w.OtherProcess()
	agent := buzz.New(buzz.Options{
		Runtime: w.runtime(db), Store: db, Key: w.Signer.Key, Relay: w.Client, MaxHops: 8, MaxWait: time.Hour, UnderHarness: w.pooled, Log: w.Log,
		Rights: w.rights,
	})
	w.agent, w.kill = agent, w.Go(func(ctx context.Context) { agent.Run(ctx, 8) })
}

func (w *world) setProcesses(table followup.ProcessTable) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.processes = table
}

var (
	order     = regexp.MustCompile(`(?m)^(?:> )?call (\w+) (\{.*\})( and hold)?$`)
	processID = regexp.MustCompile(`proc_\w+`)
)

// script obeys the last line of its input that reads `call TOOL ARGUMENTS`. Asked about a process, it
// polls it, unless the command says "guess" and this is the first time. As a job it says the job's prompt,
// unless that is "fail", "post" or "list targets". The first firing of "hold" waits.
func (w *world) script(p hermestest.Prompt) hermestest.Reply {
	call := func(name string, args map[string]any) hermestest.Reply {
		return hermestest.Reply{Calls: []hermestest.Call{{Name: name, Args: args}}}
	}
	request := p.Input[max(0, strings.LastIndex(p.Input, "Request from")):]
	if len(p.Steers) > 0 && len(p.ToolResults) == 0 {
		request, p.Round = p.Steers[0], 0
	}
	_, jobPrompt, _ := strings.Cut(p.Input, "\n\n")
	switch isJob, ordered := strings.HasPrefix(p.Input, hermestest.JobPreamble), order.FindStringSubmatch(request); {
	case isJob && jobPrompt == "fail":
		return hermestest.Reply{Status: http.StatusPaymentRequired}
	case isJob && jobPrompt == "post" && p.Round == 0:
		return call("mcp__buzz__post_message", nil)
	case isJob && jobPrompt == "list targets" && p.Round == 0:
		return call("send_message", map[string]any{"action": "list"})
	case isJob && jobPrompt == "hold" && !w.held.Swap(true):
		return hermestest.Reply{Text: []string{"held"}, Wait: w.release}
	case isJob:
		return hermestest.Say(jobPrompt)
	case strings.HasPrefix(request, "Request from us") && strings.Contains(request, "this turn is its run"):
		_, quoted, _ := strings.Cut(request, "It says:\n")
		return hermestest.Say(strings.Trim(quoted, "> \n"))
	case strings.HasPrefix(request, "Request from us") && strings.Contains(request, "sleep 1; again") && p.Round == 0:
		return call("delegate_task", map[string]any{"goal": "sleep 1; again"})
	case strings.HasPrefix(request, "Request from us") && strings.Contains(request, "delegated task"):
		return hermestest.Say("the task is done")
	case strings.HasPrefix(request, "Request from us") && strings.Contains(request, "guess") && !w.held.Swap(true):
		return hermestest.Say("it should be running")
	case strings.HasPrefix(request, "Request from us") && p.Round == 0:
		return call("process", map[string]any{"action": "poll", "session_id": processID.FindString(request)})
	case strings.HasPrefix(request, "Request from us") && strings.Contains(p.ToolResults[0], "running"):
		return hermestest.Say("[SILENT]")
	case strings.HasPrefix(request, "Request from us"):
		return hermestest.Say("the build is done")
	case ordered != nil && p.Round == 0:
		var args map[string]any
		check.NoError(w.T, json.Unmarshal([]byte(ordered[2]), &args))
		return call(ordered[1], args)
	case ordered != nil && ordered[3] != "", strings.HasSuffix(strings.TrimSpace(request), "> hold"):
		return hermestest.Reply{Text: []string{"ok"}, Wait: w.release}
	}
	return hermestest.Say("ok")
}

// ask has the owner send a message, and leaves it a second.
func (w *world) ask(root nostr.ID, text string) nostr.Event {
	w.T.Helper()
	e := w.Ask(w.Owner, root, text)
	check.NoError(w.T, w.agent.Submit(context.Background(), buzz.Batch{Events: []nostr.Event{e}, Channel: buzz.SharedChannel}))
	time.Sleep(time.Second)
	return e
}

// command returns the reply to a slash command.
func (w *world) command(root nostr.ID, text string) string {
	w.T.Helper()
	return strings.Join(w.Answers(w.ask(root, text)), "\n")
}

// thread returns what the agent has said in a thread, apart from replies to commands.
func (w *world) thread(root nostr.Event) (texts []string) {
	for _, e := range w.Posted(nostr.KindMessage) {
		if notice := e.Tags.Value("notice"); e.Thread().Root == root.ID && (notice == "" || notice == "follow-up") {
			texts = append(texts, e.Content)
		}
	}
	return texts
}

// callsDuring counts the calls that Hermes gets while some time passes.
func (w *world) callsDuring(d time.Duration) int {
	before := len(w.hermes.Requests())
	time.Sleep(d)
	return len(w.hermes.Requests()) - before
}

// wantIdle checks that nothing is waited for any more.
func (w *world) wantIdle() {
	w.T.Helper()
	time.Sleep(promptly)
	check.Equal(w.T, "calls with nothing to wait for", w.callsDuring(time.Hour), 0)
}
