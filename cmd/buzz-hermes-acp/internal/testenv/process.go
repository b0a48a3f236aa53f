package testenv

import (
	"bytes"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"buzz-hermes-acp/runtime/check"
)

// Command returns the program under test with the current variables, to be run in [Env.Dir].
func (env *Env) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(env.Bin, args...)
	cmd.Dir = env.Dir
	for _, name := range slices.Sorted(maps.Keys(env.Vars)) {
		cmd.Env = append(cmd.Env, name+"="+env.Vars[name])
	}
	return cmd
}

// Result is the output and the exit code of a command that has ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a command to its end.
func (env *Env) Run(stdin string, args ...string) Result {
	env.T.Helper()
	var stdout, stderr strings.Builder
	cmd := env.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	code := env.StartCommand(cmd).Wait()
	return Result{stdout.String(), stderr.String(), code}
}

// WantExit is [Env.Run], and ends the test unless the command exits with code.
func (env *Env) WantExit(code int, stdin string, args ...string) Result {
	env.T.Helper()
	out := env.Run(stdin, args...)
	if out.Code != code {
		env.T.Fatalf("%v gave exit code %d, want %d\n%s%s", args, out.Code, code, out.Stdout, out.Stderr)
	}
	return out
}

// MustRun is [Env.Run], and ends the test unless the command succeeds.
func (env *Env) MustRun(stdin string, args ...string) Result {
	env.T.Helper()
	return env.WantExit(0, stdin, args...)
}

// Process is a running command. It is killed at the end of the test.
type Process struct {
	Cmd   *exec.Cmd
	t     T
	ended chan struct{}
}

// Start starts a command such as relay or serve, with its stderr in [Env.Log].
func (env *Env) Start(args ...string) *Process {
	env.T.Helper()
	cmd := env.Command(args...)
	cmd.Stderr = env.Log
	return env.StartCommand(cmd)
}

// StartRelayMode starts the relay command, and returns once that says that it is connected.
func (env *Env) StartRelayMode(args ...string) *Process {
	env.T.Helper()
	connections := func() int { return strings.Count(env.Log.String(), "INF connected") }
	before := connections()
	p := env.Start(append([]string{"relay"}, args...)...)
	check.Eventually(env.T, "the connection", func() bool { return connections() > before })
	return p
}

// StartCommand starts any command.
func (env *Env) StartCommand(cmd *exec.Cmd) *Process {
	env.T.Helper()
	check.NoError(env.T, cmd.Start())
	p := &Process{Cmd: cmd, t: env.T, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // Process.Wait reports the exit code
	}()
	env.T.Cleanup(p.Kill)
	return p
}

// Wait waits for the process to end, and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(check.Timeout):
		p.t.Fatalf("%v did not end", p.Cmd.Args)
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM, and ends the test unless the process exits with code 0.
func (p *Process) Stop() {
	p.t.Helper()
	check.NoError(p.t, p.Cmd.Process.Signal(syscall.SIGTERM))
	if code := p.Wait(); code != 0 {
		p.t.Fatalf("SIGTERM gave exit code %d", code)
	}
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

// Await waits until the log matches a regular expression, and returns the match and its groups.
func (l *Log) Await(t T, pattern string) (match []string) {
	t.Helper()
	re := regexp.MustCompile(pattern)
	check.Eventually(t, "the log line "+pattern, func() bool {
		match = re.FindStringSubmatch(l.String())
		return match != nil
	})
	return match
}
