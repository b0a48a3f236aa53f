// Package corrections sends messages during a turn, through every front end that can.
package corrections

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/wait"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// What a request can ask of [script].
const (
	inRounds     = "in rounds"      // eight steps, one in each round of the model
	inOneMessage = "in one message" // eight steps as the calls of one message
	thinking     = "after thinking" // the model never replies
	writing      = "with a report"  // the model never finishes its answer
	background   = "with server"    // a background process is started before the first step
	build        = "with build"     // the same, but the process asks for notice of its end
	approval     = "with approval"  // the first step is a dangerous command
)

const (
	correction = "No wait, use staging"
	steps      = 8
	// outputBytes is more than an ordinary turn's summary keeps of all its calls.
	outputBytes = 7000
)

// deployment is one request's work. Its directory has a file for each step that began and ended,
// and its first step lasts until [deployment.release].
type deployment struct {
	t    *testing.T
	dir  string
	kind string
}

func newDeployment(t *testing.T, kind string) deployment {
	dir, err := os.MkdirTemp("", "deploy")
	check.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return deployment{t, dir, kind}
}

func (d deployment) request() string { return fmt.Sprintf("deploy %s %s", d.dir, d.kind) }

func (d deployment) mark(name string) { _ = os.WriteFile(filepath.Join(d.dir, name), nil, 0o600) }

func (d deployment) has(name string) bool {
	_, err := os.Stat(filepath.Join(d.dir, name))
	return err == nil
}

func (d deployment) await(name string) {
	d.t.Helper()
	check.Eventually(d.t, name, func() bool { return d.has(name) })
}

func (d deployment) release() { d.mark("go") }

// marks lists the steps that began and ended.
func (d deployment) marks() (names []string) {
	paths, _ := filepath.Glob(filepath.Join(d.dir, "*[0-9]"))
	for _, path := range paths {
		names = append(names, filepath.Base(path))
	}
	return names
}

// step is a command that prints a long result. The last sleep outlasts the look at the state with
// which a process learns of another's correction.
func (d deployment) step(n int) hermestest.Call {
	command := fmt.Sprintf("cd %s; touch began%d; until [ -e go ]; do /bin/sleep 0.02; done; sleep 0.6; touch ended%[2]d; echo %s-end-of-step-%[2]d",
		d.dir, n, strings.Repeat("x", outputBytes))
	return hermestest.Shell(command).Calls[0]
}

var (
	requestPattern = regexp.MustCompile(`deploy (/\S+) (\w+ \w+(?: \w+)?)`)
	reportPattern  = regexp.MustCompile(`(?s)^equest from us.*?cd (/\S+);`)
	stepPattern    = regexp.MustCompile(`^cd (\S+); touch began(\d)`)
)

// imitateStep does on the fake Hermes what a step's command does in a shell.
func imitateStep(ctx context.Context, command string) {
	match := stepPattern.FindStringSubmatch(command)
	if match == nil {
		return
	}
	d := deployment{dir: match[1]}
	d.mark("began" + match[2])
	for !d.has("go") && ctx.Err() == nil {
		wait.For(ctx, 5*time.Millisecond)
	}
	if wait.For(ctx, 600*time.Millisecond) {
		d.mark("ended" + match[2])
	}
}

// script deploys until it reads the correction, and then says what it can see of the work so far.
// The model takes roundTime for each step.
func script(roundTime time.Duration) hermestest.Script {
	return func(p hermestest.Prompt) hermestest.Reply {
		p.Input = p.Input[max(0, strings.Index(p.Input, "equest from")):] // without the channel's earlier messages
		if report := reportPattern.FindStringSubmatch(p.Input); report != nil {
			return reportBuild(p, deployment{dir: report[1]})
		}
		if strings.Contains(p.Input+strings.Join(p.Steers, ""), correction) {
			past := fmt.Sprint(p.History)
			return hermestest.Say(fmt.Sprintf("On staging. Steps done: %d. Images: %d. Refused by the client: %t.",
				strings.Count(past, `"result":"`+strings.Repeat("x", outputBytes)+"-end-of-step-"), len(p.Images), strings.Contains(past+p.Input, "a newer message came before")))
		}
		match := requestPattern.FindStringSubmatch(p.Input)
		if match == nil {
			return hermestest.Say("You are welcome.")
		}
		d := deployment{dir: match[1], kind: match[2]}
		d.mark("asked")
		switch {
		case d.kind == thinking:
			return hermestest.Reply{Wait: make(chan struct{})}
		case d.kind == writing:
			return hermestest.Reply{Text: strings.SplitAfter(strings.Repeat("Production is fine. ", 3000), "."), Gap: 20 * time.Millisecond}
		case d.kind == approval && p.Round == 0:
			d.mark("victim")
			return hermestest.Shell("rm -rf " + d.dir + "/victim")
		case (d.kind == background || d.kind == build) && p.Round == 0:
			command := fmt.Sprintf("cd %s; for i in $(seq 600); do [ -e answered ] && break; sleep 0.1; done; touch survived", d.dir)
			args := map[string]any{"command": command, "background": true, "notify_on_complete": d.kind == build}
			return hermestest.Reply{Calls: []hermestest.Call{{Name: "terminal", Args: args}}}
		case (d.kind == background || d.kind == build) && p.Round == 1:
			return hermestest.Reply{Calls: []hermestest.Call{d.step(1)}}
		case d.kind == inOneMessage && p.Round == 0:
			var reply hermestest.Reply
			for n := range steps {
				reply.Calls = append(reply.Calls, d.step(n+1))
			}
			return reply
		case d.kind == inRounds && p.Round < steps:
			time.Sleep(roundTime)
			return hermestest.Reply{Calls: []hermestest.Call{d.step(p.Round + 1)}}
		}
		return hermestest.Say("Deployed to production.")
	}
}

// reportBuild is the model's part in a follow-up's turn, in which it takes a step of its own until it is corrected.
func reportBuild(p hermestest.Prompt, d deployment) hermestest.Reply {
	if strings.Contains(p.Input+strings.Join(p.Steers, ""), "be brief") {
		return hermestest.Say("Built.")
	} else if p.Round > 0 {
		return hermestest.Say("The build has ended, and here is all of its log.")
	}
	return hermestest.Shell(fmt.Sprintf("cd %s; touch reporting; until [ -e report ]; do /bin/sleep 0.02; done", d.dir))
}

// newFakeEnv has a Hermes that leaves as much time between steps as a real one with a hosted model does.
func newFakeEnv(t *testing.T, generation hermestest.Generation) *testenv.Env {
	t.Parallel()
	return testenv.New(t, testenv.Options{Hermes: hermestest.Options{
		Generation: generation, Script: script(time.Second), CallGap: time.Second, OnCommand: imitateStep,
	}})
}

// correctDuringTheFirstStep checks that the first step ends, that the second never begins, and that one
// answer knows of both the correction and the whole of the first step's result.
func correctDuringTheFirstStep(t *testing.T, f frontEnd, kind string) {
	d := newDeployment(t, kind)
	f.ask(d.request())
	d.await("began1")
	f.correct(correction)
	d.release()
	check.Equal(t, "the answer", f.answer(), "On staging. Steps done: 1. Images: 0. Refused by the client: false.")
	check.Equal(t, "the steps", d.marks(), []string{"began1", "ended1"})
}

func correctBeforeAnyStep(t *testing.T, f frontEnd, kind string) {
	d := newDeployment(t, kind)
	f.ask(d.request())
	d.await("asked")
	f.correct(correction)
	check.Contains(t, f.answer(), "On staging. Steps done: 0.")
	check.Equal(t, "the steps", d.marks(), nil)
}

func correctWhileAnApprovalWaits(t *testing.T, b *thread) {
	d := newDeployment(t, approval)
	b.ask(d.request())
	b.awaitNotice("approval")
	b.correct(correction)
	check.Equal(t, "the answer", b.answer(), "On staging. Steps done: 0. Images: 0. Refused by the client: true.")
	check.Equal(t, "the command's target is there", d.has("victim"), true)
	check.Equal(t, "the steps", d.marks(), nil)
}

// killAfterACorrection leaves the pause to a process that has no event stream.
func killAfterACorrection(t *testing.T, env *testenv.Env) {
	b, d := newThread(env), newDeployment(t, inOneMessage)
	first := env.StartRelayMode()
	b.ask(d.request())
	d.await("began1")
	b.correct(correction)
	env.State.AwaitPause()
	first.Kill()
	env.StartRelayMode()
	env.Log.Await(t, "takeover=true")
	d.release()
	check.Contains(t, b.answer(), "On staging. Steps done: 1.")
	check.Equal(t, "the steps", d.marks(), []string{"began1", "ended1"})
}
