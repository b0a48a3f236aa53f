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
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// target is a Hermes, real or fake, on which the cases run.
type target struct {
	url, key  string
	transport http.RoundTripper
	runs      bool
	scripts   *sync.Map // by the tag in a turn's instructions
	restart   func() error
	// doomed returns a command that needs approval, and a way to tell whether it has run.
	doomed func(t *testing.T, name string) (command string, ran func() bool)
}

func dispatch(scripts *sync.Map) hermestest.Script {
	return func(p prompt) modelReply {
		_, tag, _ := strings.Cut(p.System, "<case ")
		tag, _, _ = strings.Cut(tag, ">")
		script, _ := scripts.Load(tag)
		return script.(hermestest.Script)(p)
	}
}

// scene is one case's session on a target.
type scene struct {
	target
	*testing.T
	b   *Backend
	tag string

	mu      sync.Mutex
	prompts []prompt
}

func (s *scene) backend(transport http.RoundTripper) *Backend {
	return New(Options{URL: s.url, Key: s.key, HTTP: &http.Client{Transport: transport}})
}

func (s *scene) play(script hermestest.Script) {
	s.scripts.Store(s.tag, hermestest.Script(func(p prompt) modelReply {
		s.mu.Lock()
		s.prompts = append(s.prompts, p)
		s.mu.Unlock()
		return script(p)
	}))
}

func (s *scene) heard() []prompt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.prompts)
}

func (s *scene) awaitModel() {
	eventually(s, "the model to be asked", func() bool { return len(s.heard()) > 0 })
}

func (s *scene) request(text string) runtime.Request {
	req := request(text)
	req.Session, req.Instructions = runtime.SessionID(s.tag), "<case "+s.tag+">"
	return req
}

func (s *scene) ask(text string, w *watcher) outcome {
	return begin(s.Context(), s.b, s.request(text), w)()
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// cutting breaks the first event stream once it has carried a frame that holds marker.
func (s *scene) cutting(marker string) http.RoundTripper {
	var used atomic.Bool
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		res, err := s.transport.RoundTrip(req)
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
	name      string
	needsRuns bool
	run       func(*scene)
}

var cases = []conformance{
	{"text", false, caseText},
	{"image and model route", false, caseImage},
	{"shell tool", false, caseShell},
	{"memory", false, caseMemory},
	{"cancel", false, caseCancel},
	{"cancel while submitting", true, caseEarlyCancel},
	{"provider error", false, caseProviderError},
	{"detail and plan", false, caseDetail},
	{"approval granted", false, caseGranted},
	{"approval denied", true, caseDenied},
	{"approval timed out", true, caseTimedOut},
	{"approval of a masked command", true, caseMasked},
	{"approval after a dropped stream", true, caseUnheard},
	{"dropped stream", true, caseDropped},
	{"resume", true, caseResume},
	{"discovery", false, caseDiscovery},
}

// conform runs every case, and then restarts the target under a run.
func conform(t *testing.T, on target) {
	stage := func(t *testing.T) *scene {
		s := &scene{target: on, T: t, tag: strings.ToLower(rand.Text()[:10])}
		s.b = s.backend(on.transport)
		return s
	}
	t.Run("cases", func(t *testing.T) {
		for _, c := range cases {
			if on.runs || !c.needsRuns {
				t.Run(c.name, func(t *testing.T) {
					t.Parallel()
					c.run(stage(t))
				})
			}
		}
	})
	t.Run("restart", func(t *testing.T) { caseRestart(stage(t)) })
}

func TestFakeHermesConforms(t *testing.T) {
	each(t, append([]hermestest.Generation{hermestest.ChatOnly}, withRuns...), func(t *testing.T, g hermestest.Generation) {
		scripts := &sync.Map{}
		r := newRig(t, hermestest.Options{Generation: g, Script: dispatch(scripts), ApprovalTimeout: time.Second})
		conform(t, target{
			url: r.URL(), key: r.Key(), transport: &http.Transport{}, runs: g != hermestest.ChatOnly, scripts: scripts,
			restart: func() error { r.Restart(); return nil },
			doomed: func(_ *testing.T, name string) (string, func() bool) {
				return "rm -rf ./" + name, func() bool {
					return slices.ContainsFunc(r.Executed(), func(command string) bool { return strings.Contains(command, name) })
				}
			},
		})
	})
}
