package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"buzz-hermes-acp/runtime/check"
)

// T is what an [Env] needs of a test. A [Program] has it too.
type T interface {
	check.T
	Logf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
	Context() context.Context
}

// binPath is the path of the program under test. [Main] sets it.
var binPath string

// Main is the TestMain of a package that uses [Env]. The program under test is the one that
// BUZZ_HERMES_BIN names; without that variable, Main builds it.
func Main(m interface{ Run() int }) {
	dir, err := os.MkdirTemp("", "buzz-hermes-test")
	if err == nil {
		binPath, err = findOrBuild(dir)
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

func findOrBuild(dir string) (string, error) {
	if bin := os.Getenv("BUZZ_HERMES_BIN"); bin != "" {
		return filepath.Abs(bin)
	}
	bin := filepath.Join(dir, "buzz-hermes-acp.exe") // the ending is needed on Windows and harmless elsewhere
	out, err := exec.Command("go", "build", "-o", bin, "buzz-hermes-acp/cmd/buzz-hermes-acp").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return bin, nil
}

// Program is the [T] of a program that is not a test, such as the demo. Pass it to [Main].
type Program struct {
	// Body is the program. A failed check in it makes the exit code 1.
	Body func(*Program)

	failed   atomic.Bool
	mu       sync.Mutex
	cleanups []func()
}

// Run runs the body and then the cleanups, and returns the exit code.
func (p *Program) Run() int {
	var body sync.WaitGroup
	body.Go(func() {
		defer p.RunCleanups()
		p.Body(p)
	})
	body.Wait()
	if p.Failed() {
		return 1
	}
	return 0
}

// RunCleanups ends all that was started so far, newest first.
func (p *Program) RunCleanups() {
	p.mu.Lock()
	cleanups := p.cleanups
	p.cleanups = nil
	p.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}

// Cleanup adds a function for [Program.RunCleanups] to call.
func (p *Program) Cleanup(cleanup func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, cleanup)
}

// TempDir returns a new directory, which [Program.RunCleanups] removes.
func (p *Program) TempDir() string {
	dir, err := os.MkdirTemp("", "buzz-hermes")
	check.NoError(p, err)
	p.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// Context returns a context that never ends.
func (p *Program) Context() context.Context { return context.Background() }

// Helper does nothing, since a program's messages have no line numbers.
func (p *Program) Helper() {}

// Failed reports whether a check has failed.
func (p *Program) Failed() bool { return p.failed.Load() }

// Logf prints a line to stderr.
func (p *Program) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Errorf prints a line and marks the program as failed.
func (p *Program) Errorf(format string, args ...any) {
	p.failed.Store(true)
	p.Logf(format, args...)
}

// Fatalf is [Program.Errorf], and then ends the body.
func (p *Program) Fatalf(format string, args ...any) {
	p.Errorf(format, args...)
	runtime.Goexit()
}
