package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const (
	spawns    = 7
	poolSize  = 10
	warmTurns = 41
)

func pong(hermestest.Prompt) hermestest.Reply { return hermestest.Say("pong") }

// editor is an agent that an editor has just started.
type editor struct {
	*acptest.Client
	pid     int
	session string
	ready   float64 // ms from spawn to the session/new reply
}

func (b *bench) openEditor(cmd *exec.Cmd) *editor {
	e := &editor{}
	e.ready = timed(func() {
		e.Client = must(acptest.Spawn(cmd))
		check(e.InitEditor(b.ctx))
		e.session = must(e.NewSession(b.ctx, ""))
	})
	e.pid = cmd.Process.Pid
	b.later(e.Kill)
	return e
}

func (b *bench) turn(e *editor, prompt string) {
	if reason := must(e.Prompt(b.ctx, e.session, prompt)); reason != "end_turn" {
		panic("the turn ended with " + reason)
	}
}

// againstPeer compares us, in front of a real Hermes gateway, with Hermes's own ACP adapter.
func (b *bench) againstPeer() {
	bin := os.Getenv("HERMES_BIN")
	hermes := must(hermestest.StartReal(b.ctx, hermestest.RealOptions{Bin: bin, Dir: must(os.MkdirTemp(b.dir, "")), Script: pong}))
	b.later(hermes.Close)
	scene := b.scene(hermes, relaytest.Options{})
	const ours, peer = 0, 1
	command := func(side int) *exec.Cmd {
		if side == ours {
			return scene.Command()
		}
		cmd := exec.Command(bin, "acp")
		cmd.Env, cmd.Dir = hermes.Env(), hermes.WorkDir()
		return cmd
	}
	asFound := b.openEditor(command(ours))
	unloaded := must(rig.Memory(asFound.pid, "VmRSS"))
	asFound.Kill()
	reload(b.bin)
	var ready, first, resident, private [2][]float64
	for range spawns {
		for side := range 2 {
			e := b.openEditor(command(side))
			time.Sleep(200 * time.Millisecond)
			ready[side] = append(ready[side], e.ready)
			resident[side] = append(resident[side], must(rig.Memory(e.pid, "VmRSS")))
			private[side] = append(private[side], must(rig.Memory(e.pid, "RssAnon")))
			e.Kill()

			first[side] = append(first[side], timed(func() {
				e = b.openEditor(command(side))
				e.StartPrompt(e.session, "ping")
				must(e.AwaitUpdate(b.ctx, func(u acptest.Update) bool {
					return u.Kind == "agent_message_chunk" && strings.Contains(u.Text, "pong")
				}))
			}))
			time.Sleep(200 * time.Millisecond)
			e.Kill()
		}
	}
	compare("Spawn to `session/new` reply", "ms", median(ready[ours]), median(ready[peer]), 100)
	compare("Spawn to first chunk, Hermes already up", "ms", median(first[ours]), median(first[peer]), 15)
	compare("Memory of an idle process with a session", "MiB", median(resident[ours]), median(resident[peer]), 5)
	compare("The same before our binary was reloaded from disk", "MiB", unloaded, median(resident[peer]), 0)
	compare("The part of it that no file backs", "MiB", median(private[ours]), median(private[peer]), 0)

	b.pools(scene, hermes, func() *exec.Cmd { return command(peer) })
	b.warmTurns(hermes, b.openEditor(command(ours)), b.openEditor(command(peer)))
	b.modelCalls(scene, hermes.Model())
}

// pools measures ten processes of each side, after each has had a turn.
func (b *bench) pools(scene *rig.Scene, hermes *hermestest.Real, peer func() *exec.Cmd) {
	total := func(pids []int) (sum float64) {
		time.Sleep(time.Second)
		for _, pid := range pids {
			sum += must(rig.Memory(pid, "Pss"))
		}
		return sum
	}
	var stops []func()
	pids := []int{hermes.PID()}
	for i := range poolSize {
		c := b.copyOf(scene)
		must(c.Offer(must(scene.Mention("", fmt.Sprint("ping ", i)))).StopReason(b.ctx))
		pids, stops = append(pids, c.Cmd.Process.Pid), append(stops, c.Kill)
	}
	ours := total(pids)
	pids = nil
	for range poolSize {
		e := b.openEditor(peer())
		b.turn(e, "ping")
		pids, stops = append(pids, e.pid), append(stops, e.Kill)
	}
	compare("Ten processes after a turn each, proportional set size; ours with the Hermes gateway", "MiB", ours, total(pids), 3)
	for _, stop := range stops {
		stop()
	}
}

func (b *bench) warmTurns(hermes rig.Hermes, ours, peer *editor) {
	bare := &floor{hermes: hermes, session: "floor"}
	var times [3][]float64
	for i := range warmTurns {
		for side, turn := range []func(){func() { b.turn(ours, "ping") }, func() { b.turn(peer, "ping") }, bare.turn} {
			if took := timed(turn); i > 1 {
				times[side] = append(times[side], took)
			}
			time.Sleep(30 * time.Millisecond) // Hermes tidies up after a turn
		}
	}
	compare("A whole warm turn, against `hermes acp`", "ms", median(times[0]), median(times[1]), 0)
	compare("A whole warm turn, against the floor", "ms", median(times[0]), median(times[2]), 0)
}

func (b *bench) modelCalls(scene *rig.Scene, model *hermestest.Model) {
	const mentions = 5
	c, before := b.copyOf(scene), len(model.Prompts())
	answered := len(scene.Relay.Events(scene.Said()))
	for i := range mentions {
		must(c.Offer(must(scene.Mention("", fmt.Sprint("count ", i)))).StopReason(b.ctx))
	}
	prompts := model.Prompts()[before:]
	calls := float64(len(prompts)) / float64(len(scene.Relay.Events(scene.Said()))-answered)
	row("Model calls per answered mention", fmt.Sprintf("%g", calls), "2, where a tool call posts (not measured)", "", "1", yes(calls == 1))
	row("Bytes in that model request, mostly Hermes's own prompt and tools", fmt.Sprint(prompts[0].Bytes), "", "", "", "")
}
