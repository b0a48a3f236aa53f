// Package approvals tests that a request for approval outlives our restart, that a slow answer
// releases nothing else, and that the thread's record is true. The cases also run on a real Hermes.
package approvals

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/wait"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// removalEnv is an environment whose model, asked to "remove X Y", removes those directories in a round each.
type removalEnv struct {
	*testenv.Env
	// directory makes a directory on Hermes's host, and returns its name and a way to tell that it is gone.
	directory func() (name string, removed func() bool)
	// remote makes the proxy hide Hermes's process, so that the agent cannot read its timeout.
	remote bool
}

var (
	// removalPattern finds the last of a test's messages, since earlier ones come along as background.
	removalPattern = regexp.MustCompile(`(?s).*(?:remove (dir[\w ]+)|why not\?)`)
	codePattern    = regexp.MustCompile("`approve (\\w+)`")
	// gates holds, by a directory's name, a channel for which the model waits before it removes that.
	gates sync.Map
)

func removals(p hermestest.Prompt) hermestest.Reply {
	var names []string
	if found := removalPattern.FindStringSubmatch(p.Input); found != nil {
		names = strings.Fields(found[1])
	}
	if p.Round >= len(names) {
		return hermestest.Say("over")
	}
	reply := hermestest.Shell("rm -rf ./" + names[p.Round])
	if gate, held := gates.Load(names[p.Round]); held {
		reply.Wait = gate.(chan struct{})
	}
	return reply
}

func newName() string { return "dir" + string(nostr.GenerateKey().Public())[:8] }

// onFakes runs a case on fake Hermes servers, by default of every generation.
func onFakes(t *testing.T, opts hermestest.Options, test func(removalEnv), generations ...hermestest.Generation) {
	t.Parallel()
	if generations == nil {
		generations = []hermestest.Generation{hermestest.Classic, hermestest.Modern, hermestest.Durable}
	}
	for _, g := range generations {
		t.Run(g.String(), func(t *testing.T) {
			t.Parallel()
			opts := opts
			opts.Generation, opts.Script = g, removals
			env := testenv.New(t, testenv.Options{Hermes: opts})
			test(removalEnv{Env: env, directory: func() (string, func() bool) {
				name := newName()
				return name, func() bool { return slices.Contains(env.Hermes.Executed(), "rm -rf ./"+name) }
			}})
		})
	}
}

// A mode starts the agent, which then answers the messages that are forwarded to it. End ends its process.
type mode func(removalEnv) (forward func(nostr.Event), end func())

var modes = map[string]mode{
	"relay, killed": func(env removalEnv) (func(nostr.Event), func()) {
		return func(nostr.Event) {}, env.StartRelayMode().Kill
	},
	"relay, stopped": func(env removalEnv) (func(nostr.Event), func()) {
		return func(nostr.Event) {}, env.StartRelayMode().Stop
	},
	"harness, killed": func(env removalEnv) (func(nostr.Event), func()) {
		c := env.Spawn()
		return func(e nostr.Event) { c.Offer(e) }, c.Kill
	},
	"harness, stopped": func(env removalEnv) (func(nostr.Event), func()) {
		c, stopped := env.Spawn(), func() {}
		forward := func(e nostr.Event) {
			prompt := c.Offer(e)
			stopped = func() { env.WantStopReason(prompt, "cancelled") }
		}
		return forward, func() {
			check.NoError(env.T, c.Cmd.Process.Signal(syscall.SIGTERM))
			stopped()
			check.NoError(env.T, c.Close())
		}
	},
}

// slowAnswers puts a proxy in front of Hermes. It holds each answer to a request for approval until
// hold returns, and then passes it on even if the sender has given up. The function waits until none is held.
func (env removalEnv) slowAnswers(hold func()) (awaitArrival func()) {
	proxy := testenv.ProxyTo(env.Vars["BUZZ_HERMES_URL"])
	proxy.FlushInterval, proxy.ErrorHandler = -1, func(out http.ResponseWriter, _ *http.Request, _ error) { out.WriteHeader(http.StatusBadGateway) }
	var held atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		if env.remote && req.URL.Path == "/health/detailed" {
			http.NotFound(out, req)
			return
		}
		if strings.HasSuffix(req.URL.Path, "/approval") {
			held.Add(1)
			defer held.Add(-1)
			body, _ := io.ReadAll(req.Body)
			ctx, cancel := context.WithCancel(context.WithoutCancel(req.Context()))
			defer cancel()
			req = req.WithContext(ctx)
			req.Body = io.NopCloser(bytes.NewReader(body))
			hold()
		}
		proxy.ServeHTTP(out, req)
	}))
	env.T.Cleanup(func() { _ = server.Config.Close() })
	env.Vars["BUZZ_HERMES_URL"] = server.URL
	return func() { check.Eventually(env.T, "the held answers", func() bool { return held.Load() == 0 }) }
}

// untilTooLate returns a hold for a fake Hermes. With expire it lets the first request time out, and lasts until
// the second waits. Without, it lasts until the run has been stopped.
func (env removalEnv) untilTooLate(expire bool) (hold func()) {
	var once sync.Once
	return func() {
		if expire {
			once.Do(env.Hermes.ExpireRequests)
		}
		for wait.For(env.T.Context(), 5*time.Millisecond) {
			if run := env.Hermes.Runs()[0]; run.Status == "cancelled" || run.Asked > 1 {
				return
			}
		}
	}
}
