package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// patience is how long a test waits for something that should happen. It is no measure of speed.
const patience = 45 * time.Second

var testBinary string

// Main is the TestMain of a package that uses [Stage].
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "buzz-hermes-test")
	if err == nil {
		testBinary, err = Binary(dir)
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// Stage is a [Scene] for one test. It fails the test on errors, ends what it started, and shows
// the processes' logs if the test fails.
type Stage struct {
	*Scene
	T testing.TB
	// Hermes is the fake, or nil on a stage from [NewStageOn].
	Hermes *hermestest.Server
	Log    *Log // the stderr of every copy and daemon
}

// NewStage sets a stage with a fake Hermes.
func NewStage(t testing.TB, hermes hermestest.Options, relay relaytest.Options) *Stage {
	fake := hermestest.Start(hermes)
	t.Cleanup(fake.Close)
	s := NewStageOn(t, fake, relay)
	s.Hermes = fake
	return s
}

// NewStageOn sets a stage with the caller's Hermes.
func NewStageOn(t testing.TB, hermes Hermes, relay relaytest.Options) *Stage {
	t.Helper()
	scene, err := New(testBinary, t.TempDir(), hermes, relay)
	t.Cleanup(scene.Relay.Close)
	s := &Stage{Scene: scene, T: t, Log: &Log{}}
	t.Cleanup(func() {
		if text := s.Log.String(); t.Failed() {
			t.Logf("stderr:\n%s", text[max(0, len(text)-8000):])
		}
	})
	s.Must(err)
	return s
}

// RealHermes starts the Hermes that HERMES_BIN names, for the length of the test.
func RealHermes(t testing.TB, opts hermestest.RealOptions) *hermestest.Real {
	t.Helper()
	if opts.Bin, opts.Dir = os.Getenv("HERMES_BIN"), t.TempDir(); opts.Bin == "" {
		t.Fatal("HERMES_BIN is not set; run make e2e")
	}
	hermes, err := hermestest.StartReal(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(hermes.Close)
	return hermes
}

// Must ends the test on an error.
func (s *Stage) Must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// Eventually waits until happened reports true.
func (s *Stage) Eventually(what string, happened func() bool) {
	s.T.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.T.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Post publishes an event as key.
func (s *Stage) Post(key *nostr.SecretKey, e nostr.Event) nostr.Event {
	s.T.Helper()
	posted, err := s.Relay.Post(key, e)
	s.Must(err)
	return posted
}

// Ask is [Scene.Mention].
func (s *Stage) Ask(root nostr.ID, text string) nostr.Event {
	s.T.Helper()
	e, err := s.Mention(root, text)
	s.Must(err)
	return e
}

// Answers returns the agent's messages that answer a message.
func (s *Stage) Answers(to nostr.ID) []nostr.Event {
	var answers []nostr.Event
	for _, e := range s.Relay.Events(s.Said()) {
		if e.Tags.Has("trigger", string(to)) {
			answers = append(answers, e)
		}
	}
	return answers
}

// AwaitAnswer returns the answer to a message, and fails if it has several.
func (s *Stage) AwaitAnswer(to nostr.ID) nostr.Event {
	s.T.Helper()
	s.Eventually("the answer to "+string(to), func() bool { return len(s.Answers(to)) > 0 })
	answers := s.Answers(to)
	if len(answers) != 1 {
		s.T.Fatalf("%d answers: %v", len(answers), answers)
	}
	return answers[0]
}

// Copy starts one process of the harness's pool.
func (s *Stage) Copy() *Copy {
	s.T.Helper()
	cmd := s.Command()
	cmd.Stderr = s.Log
	c, err := Harness(s.T.Context(), cmd)
	s.Must(err)
	s.T.Cleanup(c.Kill)
	return c
}

// Outcome is the end of a command.
type Outcome struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a command to its end.
func (s *Stage) Run(stdin string, args ...string) Outcome {
	s.T.Helper()
	var stdout, stderr strings.Builder
	cmd := s.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	code := s.Launch(cmd).Wait()
	return Outcome{stdout.String(), stderr.String(), code}
}

// Process is a command that the stage kills if the test does not end it.
type Process struct {
	Cmd   *exec.Cmd
	stage *Stage
	ended chan struct{}
}

// Start starts a command such as relay or serve, with its stderr in the stage's log.
func (s *Stage) Start(args ...string) *Process {
	s.T.Helper()
	cmd := s.Command(args...)
	cmd.Stderr = s.Log
	return s.Launch(cmd)
}

// Launch starts any command.
func (s *Stage) Launch(cmd *exec.Cmd) *Process {
	s.T.Helper()
	s.Must(cmd.Start())
	p := &Process{Cmd: cmd, stage: s, ended: make(chan struct{})}
	go func() { _ = cmd.Wait(); close(p.ended) }() // Wait reports the exit code
	s.T.Cleanup(p.Kill)
	return p
}

// Wait returns the exit code.
func (p *Process) Wait() int {
	p.stage.T.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.stage.T.Fatalf("%v did not end", p.Cmd.Args)
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Terminate sends SIGTERM and returns the exit code.
func (p *Process) Terminate() int {
	p.stage.T.Helper()
	p.stage.Must(p.Cmd.Process.Signal(syscall.SIGTERM))
	return p.Wait()
}

// Kill sends SIGKILL, unless the process has ended, and waits until it has.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill()
	<-p.ended
}

// Log is a buffer that several processes write to while a test reads it.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
