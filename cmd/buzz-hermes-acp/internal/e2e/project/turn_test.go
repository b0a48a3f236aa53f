//go:build !windows

package project

import (
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// turnCases are what can happen in and after a turn, on any backend.
var turnCases = map[string]func(*testing.T, *testenv.Env){
	"a replay":                       wantReplay,
	"a killed process":               wantKillToStop,
	"/stop during a command":         wantStopCommandToStop,
	"a correction during a question": wantCorrectionToWithdraw,
	"a cancel during a question":     wantCancelToWithdraw,
	"large files":                    wantLargeFiles,
}

func TestTurnsWithAProject(t *testing.T) {
	for name, want := range turnCases {
		t.Run(name+" on Hermes", func(t *testing.T) { want(t, newHost(t, hermestest.Classic).Env) })
		t.Run(name+" at a provider", func(t *testing.T) {
			t.Parallel()
			env := testenv.New(t, testenv.Options{})
			env.UseProvider(play)
			env.Vars["PATH"] = os.Getenv("PATH")
			want(t, env)
		})
	}
}

func wantReplay(t *testing.T, env *testenv.Env) {
	e := openEditor(env, "a.txt", "a\n")
	e.decideWith(func(call gjson.Result) bool { return call.Get("kind").Str != "edit" })
	e.play(read("a.txt"), edit("a.txt", "a", "b"), run("exit 3"))
	later := openEditor(env)
	check.NoError(t, later.Call(env.Context(), "session/load", object{"sessionId": e.session, "cwd": later.dir, "mcpServers": []object{}}, nil))
	var shown []string
	for _, card := range later.cards() {
		shown = append(shown, card.Get("title").Str+": "+card.Get("kind").Str+", "+card.Get("status").Str)
	}
	check.Equal(t, "cards", shown, []string{"Read a.txt: read, completed", "Edit a.txt: edit, failed", "Run exit 3: execute, failed"})
	check.Lacks(t, later.seen(), "bzp_", "Do not try")
}

func wantKillToStop(t *testing.T, env *testenv.Env) {
	e := openEditor(env)
	e.StartPrompt(e.session, script(run(endless)))
	stopped := e.awaitChild()
	e.Kill()
	check.Eventually(t, "the command's child to end", stopped)
}

func wantStopCommandToStop(t *testing.T, env *testenv.Env) {
	e := openEditor(env)
	turn := e.StartPrompt(e.session, script(run(endless)))
	stopped := e.awaitChild()
	e.StartPrompt(e.session, "/stop")
	check.NoError(t, turn.Wait(env.Context(), nil))
	check.Eventually(t, "the command's child to end", stopped)
}

// wantNoLateYes interrupts a turn whose question is open, and says yes only after the turn.
func wantNoLateYes(t *testing.T, env *testenv.Env, stopReason string, interrupt func(*editor) error) {
	e, over := openEditor(env, "a.txt", "a"), make(chan struct{})
	e.decideWith(func(gjson.Result) bool { <-over; return true })
	turn := e.StartPrompt(e.session, script(edit("a.txt", "a", "b")))
	check.Eventually(t, "the question", func() bool { return len(e.questions()) == 1 })
	check.NoError(t, interrupt(e))
	env.WantStopReason(turn, stopReason)
	close(over)
	check.Equal(t, "the card", e.cards()[0].Get("status").Str, "failed")
	e.play(read("a.txt"))
	check.Equal(t, "the file", e.file("a.txt"), "a")
}

func wantCorrectionToWithdraw(t *testing.T, env *testenv.Env) {
	wantNoLateYes(t, env, "end_turn", func(e *editor) error { return e.Steer(env.Context(), e.session, "leave it") })
}

func wantCancelToWithdraw(t *testing.T, env *testenv.Env) {
	wantNoLateYes(t, env, "cancelled", func(e *editor) error { return e.Cancel(e.session) })
}

func wantLargeFiles(t *testing.T, env *testenv.Env) {
	large := strings.Repeat("\"<世>\"\t\n", 230_000)
	e := openEditor(env, "a.txt", large+"end")
	results := e.play(read("a.txt"), edit("a.txt", "end", "END"), run("cat a.txt"))
	check.Contains(t, results[0], "of 230001.]")
	check.Contains(t, results[2], "bytes are left out", "END")
	check.Equal(t, "the file is as was asked", e.file("a.txt") == large+"END", true)
}
