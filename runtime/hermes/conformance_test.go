package hermes

import (
	"crypto/rand"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// maxRounds is the round limit of every target.
const maxRounds = 8

// target is a Hermes, real or fake, on which the cases run.
type target struct {
	url, key   string
	transport  http.RoundTripper
	scripts    *sync.Map // by the tag in a turn's instructions
	restart    func() error
	terminate  func()
	startAgain func() error
	// interruptsAtShutdown says that SIGTERM cuts turns short, as it does from 0.20 on.
	interruptsAtShutdown bool
	// dangerousCommand returns a command that needs approval, and a way to tell whether it has run.
	dangerousCommand func(t *testing.T, name string) (command string, ran func() bool)
}

func dispatch(scripts *sync.Map) hermestest.Script {
	return func(p prompt) modelReply {
		_, tag, _ := strings.Cut(p.System, "<case ")
		tag, _, _ = strings.Cut(tag, ">")
		script, _ := scripts.Load(tag)
		return script.(hermestest.Script)(p)
	}
}

// caseEnv is one case's session on a target.
type caseEnv struct {
	target target
	t      *testing.T
	b      *Backend
	tag    string

	mu      sync.Mutex
	prompts []prompt
}

func (s *caseEnv) backend(transport http.RoundTripper) *Backend {
	return New(Options{URL: s.target.url, Key: s.target.key, HTTP: &http.Client{Transport: transport}})
}

func (s *caseEnv) setScript(script hermestest.Script) {
	s.target.scripts.Store(s.tag, hermestest.Script(func(p prompt) modelReply {
		s.mu.Lock()
		s.prompts = append(s.prompts, p)
		s.mu.Unlock()
		return script(p)
	}))
}

func (s *caseEnv) modelPrompts() []prompt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.prompts)
}

func (s *caseEnv) awaitModel() {
	check.Eventually(s.t, "the model to be asked", func() bool { return len(s.modelPrompts()) > 0 })
}

func (s *caseEnv) request(text string) runtime.Request {
	req := request(text)
	req.Session, req.Instructions = runtime.SessionID(s.tag), "<case "+s.tag+">"
	return req
}

func (s *caseEnv) ask(text string, w *recorder) outcome {
	return begin(s.t.Context(), s.b, s.request(text), w)()
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// cutStreamAfter breaks the first event stream once it has carried a frame that holds marker.
func (s *caseEnv) cutStreamAfter(marker string) http.RoundTripper {
	var used atomic.Bool
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		res, err := s.target.transport.RoundTrip(req)
		if err == nil && strings.HasSuffix(req.URL.Path, "/events") && !used.Swap(true) {
			res.Body = &cutBody{ReadCloser: res.Body, marker: marker}
		}
		return res, err
	})
}

type cutBody struct {
	io.ReadCloser
	marker string
	before func() // if set, runs before the cut
	read   []byte
}

func (c *cutBody) Read(p []byte) (int, error) {
	if text := string(c.read); strings.HasSuffix(text, "\n\n") && strings.Contains(text, c.marker) {
		if c.before != nil {
			c.before()
		}
		return 0, io.ErrUnexpectedEOF
	}
	n, err := c.ReadCloser.Read(p[:1])
	c.read = append(c.read, p[:n]...)
	return n, err
}

type conformance struct {
	name string
	run  func(*caseEnv)
}

var cases = []conformance{
	{"text", caseText},
	{"image and model route", caseImage},
	{"shell tool", caseShell},
	{"memory", caseMemory},
	{"cancel", caseCancel},
	{"cancel while submitting", caseEarlyCancel},
	{"provider error", caseProviderError},
	{"detail and plan", caseDetail},
	{"approval granted", caseGranted},
	{"approval denied", caseDenied},
	{"approval timed out", caseTimedOut},
	{"approval of a masked command", caseMasked},
	{"approval after a dropped stream", caseApprovalWithoutStream},
	{"dropped stream", caseDropped},
	{"resume", caseResume},
	{"resume after a stop in mid-answer", caseStoppedInMidAnswer},
	{"discovery", caseDiscovery},
	{"answer beside housekeeping", caseHousekeeping},
	{"answer that was cut off", caseCutOff},
	{"round limit", caseRoundLimit},
	{"giving up", caseGivingUp},
	{"submission that started", caseSubmissionStarted},
}

// conform runs the cases side by side, and then those that need the target to themselves.
func conform(t *testing.T, on target) {
	newCase := func(t *testing.T) *caseEnv {
		s := &caseEnv{target: on, t: t, tag: strings.ToLower(rand.Text()[:10])}
		s.b = s.backend(on.transport)
		return s
	}
	t.Run("cases", func(t *testing.T) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				c.run(newCase(t))
			})
		}
	})
	t.Run("submission that never started", func(t *testing.T) { caseSubmissionLost(newCase(t)) })
	t.Run("shutdown", func(t *testing.T) { caseShutdown(newCase(t)) })
	t.Run("restart", func(t *testing.T) { caseRestart(newCase(t)) })
}

func TestFakeHermesConforms(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		scripts := &sync.Map{}
		r := newFixture(t, hermestest.Options{Generation: g, Script: dispatch(scripts), ApprovalTimeout: 3 * time.Second, MaxRounds: maxRounds})
		conform(t, target{
			url: r.server.URL(), key: r.server.Key(), transport: &http.Transport{}, scripts: scripts,
			restart:   func() error { r.server.Restart(); return nil },
			terminate: r.server.Terminate, startAgain: func() error { r.server.StartAgain(); return nil },
			dangerousCommand: func(_ *testing.T, name string) (string, func() bool) {
				return "rm -rf ./" + name, func() bool {
					return slices.ContainsFunc(r.server.Executed(), func(command string) bool { return strings.Contains(command, name) })
				}
			},
		})
	})
}
