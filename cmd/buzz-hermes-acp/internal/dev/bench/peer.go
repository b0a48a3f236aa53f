package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

const (
	spawns    = 7
	poolSize  = 10
	warmTurns = 41
)

var pong = testenv.Says("pong")

// settleTime lets a process finish the work that it does in the background, which shows no sign of its end.
const settleTime = 200 * time.Millisecond

// editor is an agent that an editor has just started.
type editor struct {
	*acptest.Client
	pid     int
	session string
	ready   float64 // ms from spawn to the session/new reply
}

func openEditor(b *testenv.Program, cmd *exec.Cmd) *editor {
	e := &editor{}
	e.ready = timed(func() {
		e.Client = check.Must(acptest.Spawn(cmd))
		mustSucceed(e.InitEditor(b.Context()))
		e.session = check.Must(e.NewSession(b.Context(), ""))
	})
	e.pid = cmd.Process.Pid
	b.Cleanup(e.Kill)
	return e
}

func turn(b *testenv.Program, e *editor, prompt string) {
	if reason := check.Must(e.Prompt(b.Context(), e.session, prompt)); reason != "end_turn" {
		panic("the turn ended with " + reason)
	}
}

// againstPeer compares us, in front of a real Hermes gateway, with Hermes's own ACP adapter.
func againstPeer(b *testenv.Program) {
	hermes, env := testenv.StartRealHermes(b, hermestest.RealOptions{Script: pong}), testenv.New(b, testenv.Options{})
	env.UseRealHermes(hermes)
	const ours, peer = 0, 1
	command := func(side int) *exec.Cmd {
		if side == ours {
			return env.Command()
		}
		cmd := exec.Command(os.Getenv("HERMES_BIN"), "acp")
		cmd.Env, cmd.Dir = hermes.Env(), hermes.WorkDir()
		return cmd
	}
	asFound := openEditor(b, command(ours))
	unloaded := check.Must(testenv.Memory(asFound.pid, "VmRSS"))
	asFound.Kill()
	reload(env.Bin)
	var ready, first, resident, private [2][]float64
	for range spawns {
		for side := range 2 {
			e := openEditor(b, command(side))
			time.Sleep(settleTime)
			ready[side] = append(ready[side], e.ready)
			resident[side] = append(resident[side], check.Must(testenv.Memory(e.pid, "VmRSS")))
			private[side] = append(private[side], check.Must(testenv.Memory(e.pid, "RssAnon")))
			e.Kill()

			first[side] = append(first[side], timed(func() {
				e = openEditor(b, command(side))
				e.StartPrompt(e.session, "ping")
				check.Must(e.AwaitUpdate(b.Context(), func(u acptest.Update) bool {
					return u.Kind == "agent_message_chunk" && strings.Contains(u.Text, "pong")
				}))
			}))
			time.Sleep(settleTime)
			e.Kill()
		}
	}
	compare("Spawn to `session/new` reply", "ms", median(ready[ours]), median(ready[peer]), 100)
	compare("Spawn to first chunk, Hermes already up", "ms", median(first[ours]), median(first[peer]), 15)
	compare("Memory of an idle process with a session", "MiB", median(resident[ours]), median(resident[peer]), 5)
	compare("The same before our binary was reloaded from disk", "MiB", unloaded, median(resident[peer]), 0)
	compare("The part of it that no file backs", "MiB", median(private[ours]), median(private[peer]), 0)

	pools(b, env, hermes, func() *exec.Cmd { return command(peer) })
	timeWarmTurns(b, hermes, openEditor(b, command(ours)), openEditor(b, command(peer)))
	modelCalls(b, env, hermes.Model(), openEditor(b, command(peer)))
}

// shareOfMemory returns a process's proportional share of memory in MiB. Only root may read that of
// ours, which are undumpable, so for other users it assumes that the pool shares all mapped files.
func shareOfMemory(pid int) float64 {
	if share, err := testenv.Memory(pid, "Pss"); err == nil {
		return share
	}
	return check.Must(testenv.Memory(pid, "RssAnon")) + check.Must(testenv.Memory(pid, "RssFile"))/poolSize
}

// pools measures ten processes of each side, after each has had a turn.
func pools(b *testenv.Program, env *testenv.Env, hermes *hermestest.Real, peer func() *exec.Cmd) {
	total := func(pids []int) (sum float64) {
		time.Sleep(time.Second)
		for _, pid := range pids {
			sum += shareOfMemory(pid)
		}
		return sum
	}
	var stops []func()
	pids := []int{hermes.PID()}
	for i := range poolSize {
		c := env.Spawn()
		check.Must(c.Offer(env.Channel.Ask("", fmt.Sprint("ping ", i))).StopReason(b.Context()))
		pids, stops = append(pids, c.Cmd.Process.Pid), append(stops, c.Kill)
	}
	ours := total(pids)
	pids = nil
	for range poolSize {
		e := openEditor(b, peer())
		turn(b, e, "ping")
		pids, stops = append(pids, e.pid), append(stops, e.Kill)
	}
	compare("Ten processes after a turn each, proportional set size; ours with the Hermes gateway", "MiB", ours, total(pids), 3)
	for _, stop := range stops {
		stop()
	}
}

func timeWarmTurns(b *testenv.Program, hermes hermesAPI, ours, peer *editor) {
	bare := &floor{hermes: hermes, session: "floor"}
	var times [3][]float64
	for i := range warmTurns {
		for side, turn := range []func(){func() { turn(b, ours, "ping") }, func() { turn(b, peer, "ping") }, bare.turn} {
			if took := timed(turn); i > 1 {
				times[side] = append(times[side], took)
			}
			time.Sleep(30 * time.Millisecond) // Hermes tidies up after a turn
		}
	}
	compare("A whole warm turn, against `hermes acp`", "ms", median(times[0]), median(times[1]), 0)
	compare("A whole warm turn, against the floor", "ms", median(times[0]), median(times[2]), 0)
}

func modelCalls(b *testenv.Program, env *testenv.Env, model *hermestest.Model, peer *editor) {
	const mentions = 5
	c, before := env.Spawn(), len(model.Prompts())
	answered := len(env.Posts.Messages())
	for i := range mentions {
		check.Must(c.Offer(env.Channel.Ask("", fmt.Sprint("count ", i))).StopReason(b.Context()))
	}
	prompts := model.Prompts()[before:]
	calls := float64(len(prompts)) / float64(len(env.Posts.Messages())-answered)
	row("Model calls per answered mention", fmt.Sprintf("%g", calls), "", "", "1", yes(calls == 1))
	turn(b, peer, "count 0")
	compare("Size of one model request, mostly Hermes's own prompt and tools", "KB", kilobytes(prompts[0]), kilobytes(model.Prompts()[before+len(prompts)]), 0)
}

func kilobytes(request hermestest.Prompt) float64 { return float64(request.Bytes) / 1000 }
