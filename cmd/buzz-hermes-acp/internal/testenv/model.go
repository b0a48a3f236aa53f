package testenv

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// Model shows what the scripted model and the Hermes in front of it were asked. The methods about
// runs and requests need the fake Hermes.
type Model struct {
	// Release lets the turns that [Options.Obedient] holds go on, and all later ones too.
	Release  func()
	released chan struct{}
	prompts  func() []hermestest.Prompt
	env      *Env
}

func newModel(env *Env) *Model {
	released := make(chan struct{})
	return &Model{env: env, released: released, Release: sync.OnceFunc(func() { close(released) })}
}

// Prompts returns what the model has seen, one entry for each round.
func (m *Model) Prompts() []hermestest.Prompt { return m.prompts() }

// LastPrompt returns what the model saw in its latest round.
func (m *Model) LastPrompt() hermestest.Prompt {
	m.env.T.Helper()
	prompts := m.prompts()
	if len(prompts) == 0 {
		m.env.T.Fatalf("the model was not asked")
	}
	return prompts[len(prompts)-1]
}

// WantRuns returns Hermes's runs, and ends the test unless there are exactly n.
func (m *Model) WantRuns(n int) []hermestest.Run {
	m.env.T.Helper()
	runs := m.env.Hermes.Runs()
	if len(runs) != n {
		m.env.T.Fatalf("%d runs, want %d; the agent said %.300q", len(runs), n, m.env.Posts.Texts())
	}
	return runs
}

// AwaitRuns waits until Hermes has started at least n runs.
func (m *Model) AwaitRuns(n int) {
	m.env.T.Helper()
	check.Eventually(m.env.T, "Hermes's runs", func() bool { return len(m.env.Hermes.Runs()) >= n })
}

// CountRequests counts the requests to Hermes whose path ends with suffix.
func (m *Model) CountRequests(suffix string) (n int) {
	for _, r := range m.env.Hermes.Requests() {
		if strings.HasSuffix(r.Path, suffix) {
			n++
		}
	}
	return n
}

var requestPattern = regexp.MustCompile(`(?m)^(?:Request|Interrupted request).*((?:\n>.*)+)`)

// Obey returns a script that does what the last request in its input says:
//
//	say TEXT      answers with the text
//	run COMMAND   runs the command, and answers "done: " and its result
//	fail          fails as a provider does
//	hold          waits until released is closed
//	work          waits until released is closed, and then runs a command
//
// It answers "hold", and anything else, with "re: " and the request.
func Obey(released <-chan struct{}) hermestest.Script {
	return func(p hermestest.Prompt) hermestest.Reply {
		text := p.Input
		if found := requestPattern.FindAllStringSubmatch(p.Input, -1); found != nil {
			text = strings.ReplaceAll(found[len(found)-1][1], "\n> ", "\n")[1:]
		}
		reply := hermestest.Say("re: " + text)
		switch verb, rest, _ := strings.Cut(text, " "); {
		case p.Round > 0:
			reply = hermestest.Say("done: " + strings.Join(p.ToolResults, " "))
		case verb == "say":
			reply = hermestest.Say(rest)
		case verb == "run":
			reply = hermestest.Shell(rest)
			reply.Text = []string{"Let me look."}
		case verb == "fail":
			reply = hermestest.Reply{Status: http.StatusBadRequest}
		case verb == "hold":
			reply.Wait = released
		case verb == "work":
			reply = hermestest.Shell("echo worked")
			reply.Wait = released
		}
		return reply
	}
}

// Says returns a script that always gives the same answer.
func Says(text string) hermestest.Script {
	return func(hermestest.Prompt) hermestest.Reply { return hermestest.Say(text) }
}

// StartRealHermes starts the Hermes that HERMES_BIN names, for the length of the test.
func StartRealHermes(t T, opts hermestest.RealOptions) *hermestest.Real {
	t.Helper()
	opts.Bin, opts.Dir = RequireVariable(t, "HERMES_BIN"), t.TempDir()
	hermes, err := hermestest.StartReal(t.Context(), opts)
	check.NoError(t, err)
	t.Cleanup(hermes.Close)
	return hermes
}

// RequireVariable returns an environment variable with which the Makefile names a program that it installed.
func RequireVariable(t T, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Fatalf("%s is not set; `make e2e` and `make bench` set it", name)
	}
	return value
}
