package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
)

// cost is what a job took: its time and its process's processor time in ms, and that process's peak memory in MiB.
type cost struct{ time, processor, peak float64 }

// costOf measures a job that a running process does.
func costOf(pid int, job func()) cost {
	before := processorTime(pid)
	took := timed(job)
	return cost{took, millis(processorTime(pid) - before), check.Must(testenv.Memory(pid, "VmHWM"))}
}

// costToEnd measures a command from now until wait has seen it end. It reads the peak while the command runs,
// since a child's own account includes its parent's.
func costToEnd(cmd *exec.Cmd, wait func()) (c cost) {
	var sampling sync.WaitGroup
	sampling.Go(func() {
		for peak, err := 0.0, error(nil); err == nil; time.Sleep(time.Millisecond) {
			c.peak = peak
			peak, err = testenv.Memory(cmd.Process.Pid, "VmHWM")
		}
	})
	took := timed(wait)
	sampling.Wait()
	return cost{took, millis(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()), c.peak}
}

// commandCost measures a command that must succeed.
func commandCost(env *testenv.Env, stdin string, args ...string) cost {
	cmd := env.Command(args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), env.Log
	process := env.StartCommand(cmd)
	return costToEnd(cmd, func() { check.Equal(env.T, fmt.Sprint("the exit code of ", args), process.Wait(), 0) })
}

// job is work whose cost should grow no faster than its size.
type job struct {
	name string
	size int // a usual one
	unit string
	run  func(b *testenv.Program, size int) cost
}

// printGrowth runs the job at its size and at ten times that.
func (j job) printGrowth(b *testenv.Program) {
	if !strings.Contains(j.name, *onlyJobs) {
		return
	}
	size := j.size * *sizeFactor
	small := j.run(b, size)
	b.RunCleanups()
	large := j.run(b, 10*size)
	b.RunCleanups()
	row(j.name, fmt.Sprintf("%d, %d %s", size, 10*size, j.unit), fmt.Sprintf("%.0f, %.0f ms", small.time, large.time),
		fmt.Sprintf("%.0f, %.0f ms", small.processor, large.processor), fmt.Sprintf("%.1f×", large.processor/small.processor),
		fmt.Sprintf("%.0f, %.0f MiB", small.peak, large.peak))
}

// scale runs the jobs that belong to one command each.
func scale(b *testenv.Program) {
	for _, j := range []job{
		{"`acp`: the next turn of a long session", 100, "turns", longSession},
		{"`acp`: a turn with many tool calls", 50, "calls", manyCalls},
		{"`acp`: a mention in a long thread", 200, "messages", longThread},
		{"`acp`: a batch of 60 KB events", 5, "events", largeBatch},
		{"`acp`: a mention with a full store", 100_000, "handled", fullStore},
		{"`chat /skills`", 100, "skills", manySkills},
		{"`send`: a long message", 100, "KB", func(b *testenv.Program, kb int) cost {
			return commandCost(saying(b, ""), prose(kb), "send", "--channel", "ops")
		}},
		{"`job`: a large deliverable", 400, "KB", largeJob},
		{"`init`: many channels", 20, "channels", func(b *testenv.Program, n int) cost { return initCost(withChannels(b, n)) }},
		{"`init`: a long `config.yaml`", 1000, "lines", func(b *testenv.Program, n int) cost { return initCost(withHermesConfig(b, n)) }},
		{"`doctor`: many channels", 20, "channels", func(b *testenv.Program, n int) cost { return commandCost(withChannels(b, n), "", "doctor") }},
		{"`doctor`: a long `config.yaml`", 1000, "lines", func(b *testenv.Program, n int) cost { return commandCost(withHermesConfig(b, n), "", "doctor") }},
		{"`status`", 50, "jobs", manyJobsListed},
		{"`history`", 20_000, "turns", longRecord()},
		{"`history --json`", 20_000, "turns", longRecord("--json")},
		{"`history --csv`", 20_000, "turns", longRecord("--csv")},
		{"`history --by person`", 20_000, "turns", longRecord("--by", "person")},
		{"`relay --all`: until each agent has answered", 5, "agents", fleetAnswers},
		{"`relay`: ARC-402 hires, until all are approved", 1, "hires", manyHires},
		{"`serve`: webhooks, until all are answered", 20, "requests", manyWebhooks},
		{"`serve`: `read_thread` and `post_message` on `/mcp`", 20, "pairs", manyToolCalls},
	} {
		j.printGrowth(b)
	}
}

func prose(kb int) string {
	const paragraph = "The deploy of **service 42** finished; see `notes.md` — nothing else changed.\n\n"
	return strings.Repeat(paragraph, kb*1000/len(paragraph)+1)
}

func scripted(b *testenv.Program, script hermestest.Script) *testenv.Env {
	env := newEnv(b, script, relaytest.Options{})
	env.Vars["BUZZ_HERMES_PACE"] = "false"
	return env
}

func saying(b *testenv.Program, text string) *testenv.Env {
	return scripted(b, func(hermestest.Prompt) hermestest.Reply { return hermestest.Say(strings.SplitAfter(text, "\n\n")...) })
}

// fillState writes to the agent's state, which must exist.
func fillState(env *testenv.Env, fill func(*store.Tx)) {
	db := store.New(filepath.Dir(env.State.File()))
	defer db.Close()
	mustSucceed(db.Write(fill))
}
