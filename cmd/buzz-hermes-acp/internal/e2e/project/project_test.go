//go:build !windows

package project

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/secret"
)

const (
	broken  = "add() { echo $(($1 - $2)); }\n"
	fixed   = "add() { echo $(($1 + $2)); }\n"
	theTest = ". ./add.sh\n[ \"$(add 2 3)\" = 5 ] && echo PASS || { echo FAIL; exit 1; }\n"
)

// repair is what a model does about a failing test.
func repair() []step {
	return []step{
		run("sh test.sh"), {"project_search", object{"query": `add\(\)`}}, read("add.sh"), edit("add.sh", "$1 - $2", "$1 + $2"), run("sh test.sh"),
	}
}

func wantRepair(t *testing.T, env *testenv.Env) {
	e := openEditor(env, "add.sh", broken, "test.sh", theTest)
	e.decideWith(func(call gjson.Result) bool {
		if call.Get("kind").Str == "edit" {
			check.Equal(t, "the file before the yes", e.file("add.sh"), broken)
			check.Equal(t, "the diff that is asked about", call.Get("content.0.[type,path,oldText,newText]").Value(),
				any([]any{"diff", filepath.Join(e.dir, "add.sh"), broken, fixed}))
		}
		return true
	})
	results := e.play(repair()...)
	for i, want := range []string{"FAIL", "add.sh:1:add()", "$1 - $2", "written", "PASS"} {
		check.Contains(t, results[i], want)
	}
	check.Equal(t, "the open file", e.file("add.sh"), fixed)
	check.Equal(t, "questions", e.questions(), []string{"sh test.sh", "Change add.sh", "sh test.sh"})

	var shown []string
	for _, card := range e.cards() {
		shown = append(shown, card.Get("title").Str+": "+card.Get("status").Str)
	}
	check.Equal(t, "cards", shown, []string{
		"Run sh test.sh: failed", `Search add\(\): completed`, "Read add.sh: completed", "Edit add.sh: completed", "Run sh test.sh: completed",
	})
	check.Equal(t, "the edit's location", e.cards()[3].Get("locations.0.path").Str, filepath.Join(e.dir, "add.sh"))
	check.Lacks(t, e.seen(), "bzp_", "out of reach")

	first := env.Model.LastPrompt().System
	e.play()
	check.Equal(t, "the next turn's instructions", env.Model.LastPrompt().System, first)
}

func TestFailingTestInTheOpenProjectIsFixed(t *testing.T) {
	for name, generation := range map[string]hermestest.Generation{"classic": hermestest.Classic, "modern": hermestest.Modern, "durable": hermestest.Durable} {
		t.Run(name, func(t *testing.T) { wantRepair(t, newHost(t, generation).Env) })
	}
	t.Run("provider", func(t *testing.T) {
		t.Parallel()
		env := testenv.New(t, testenv.Options{})
		env.UseProvider(play)
		env.Vars["PATH"] = os.Getenv("PATH")
		wantRepair(t, env)
	})
}

func wantNoEscape(t *testing.T, env *testenv.Env) {
	e := openEditor(env)
	elsewhere := filepath.Dir(env.WriteFile(filepath.Join(e.dir, "..", "my app2", "notes.txt"), "not for the model"))
	check.NoError(t, os.Symlink(elsewhere, filepath.Join(e.dir, "out")))
	check.NoError(t, os.Symlink(filepath.Join(elsewhere, "planted"), filepath.Join(e.dir, "dangling")))
	results := e.play(
		read("../my app2/notes.txt"), read(filepath.Join(elsewhere, "notes.txt")), read("out/notes.txt"),
		step{"project_search", object{"query": "model", "path": "out"}}, write("out/planted", "x"), write("dangling", "x"),
		step{"project_search", object{"query": "model"}},
	)
	for i, want := range []string{"outside the project", "outside the project", "through a link", "through a link", "through a link", "broken link", "Nothing matches"} {
		check.Contains(t, results[i], want)
	}
	check.Equal(t, "the other directory", env.ListDir(elsewhere), []string{"notes.txt"})
	check.Equal(t, "questions", len(e.questions()), 0)
}

func TestPathsStayInsideTheProject(t *testing.T) { wantNoEscape(t, newHost(t, hermestest.Classic).Env) }

func TestNothingHappensWithoutAYes(t *testing.T) {
	e := openEditor(newHost(t, hermestest.Classic).Env, "a.txt", "a\n", ".env", "KEY=hunter2\n", ".gitignore", "dump/\n", "dump/users.csv", "hunter2\n")
	e.decideWith(func(gjson.Result) bool { return false })
	results := e.play(edit("a.txt", "a", "b"), write("new.txt", "x"), run("touch ran"), read(".env"), read("dump/users.csv"), edit(".env", "hunter", "x"),
		step{"project_search", object{"query": "hunter."}})
	for _, result := range results[:6] {
		check.Contains(t, result, "did not allow")
	}
	check.Lacks(t, strings.Join(results, ""), "hunter2")
	check.Equal(t, "questions", e.questions(), []string{"Change a.txt", "Create new.txt", "touch ran", "Read .env", "Read dump/users.csv", "Read .env"})
	check.Equal(t, "changes", e.file("a.txt") != "a\n" || e.has("new.txt") || e.has("ran"), false)
	check.Contains(t, e.env.MustRun("", "history", "--json").Stdout, "touch ran")
}

func TestAcceptingEditsStillAsksAboutCommandsAndHiddenFiles(t *testing.T) {
	e := openEditor(newHost(t, hermestest.Classic).Env, "a.txt", "a\n")
	check.Equal(t, "the first mode", e.opened.Get("modes.currentModeId").Str, "ask")
	check.Equal(t, "its option", e.opened.Get(`configOptions.#(category=="mode").currentValue`).Str, "ask")
	check.NoError(t, e.Call(e.env.Context(), "session/set_mode", object{"sessionId": e.session, "modeId": "accept_edits"}, nil))
	e.play(edit("a.txt", "a", "b"), write("src/new.txt", "x"), write(".gitignore", ""), write(".git/hooks/pre-commit", "x"), write("src/HEAD", "x"), run("true"))
	check.Equal(t, "files", e.file("a.txt")+e.file("src/new.txt"), "b\nx")
	check.Equal(t, "questions", e.questions(), []string{"Create .gitignore", "Create .git/hooks/pre-commit", "Create src/HEAD", "true"})

	check.NoError(t, e.Call(e.env.Context(), "session/set_config_option", object{"sessionId": e.session, "configId": "mode", "value": "ask"}, nil))
	e.play(edit("a.txt", "b", "c"))
	check.Equal(t, "the last question", e.questions()[4:], []string{"Change a.txt"})
}

func wantOnlyTheOwnTurn(t *testing.T, h *host) {
	e := openEditor(h.Env, "plan.txt", "the secret plan\n")
	turn := e.StartPrompt(e.session, script(read("plan.txt"), step{}))
	check.Eventually(t, "the editor's turn to wait", func() bool { return len(e.cards()) == 1 && e.cards()[0].Get("status").Str == "completed" })
	check.Eventually(t, "its next round", func() bool { return h.Model.LastPrompt().Round == 1 })
	theft := step{"project_read", object{"path": "plan.txt", "token": tokenPattern.FindString(h.Model.LastPrompt().System)}}

	asked := h.Channel.Ask("", script(theft))
	h.Spawn().Handle(asked)
	check.Equal(t, "the answer in Buzz", h.Posts.AwaitAnswer(asked).Content, "done")
	check.Lacks(t, h.Model.LastPrompt().System, "project_read")
	fromBuzz, fromAnotherSession := h.Model.LastPrompt().ToolResults[0], openEditor(h.Env).play(theft)[0]

	check.NoError(t, e.Cancel(e.session))
	h.WantStopReason(turn, "cancelled")
	afterTheTurn := openEditor(h.Env).play(theft)[0]

	check.Contains(t, fromBuzz, "did not report making it")
	check.Contains(t, fromAnotherSession, "did not report making it")
	check.Contains(t, afterTheTurn, "no project is open for this token")
	check.Contains(t, e.seen(), "A call to the project's tools was refused")
	check.Contains(t, e.play(read("plan.txt"))[0], "the secret plan")
}

func TestOnlyTheSessionsOwnTurnReachesTheProject(t *testing.T) {
	wantOnlyTheOwnTurn(t, newHost(t, hermestest.Classic))
}

// endless is a command that notes each of its starts, and the id of a child process.
const endless = "echo started >> starts; sleep 600 & echo $! > pid.new; mv pid.new pid; wait"

func (e *editor) awaitChild() (stopped func() bool) {
	check.Eventually(e.env.T, "the command to start", func() bool { return e.has("pid") })
	pid := check.Must(strconv.Atoi(strings.TrimSpace(e.file("pid"))))
	return func() bool {
		status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // a container may have nobody to reap it
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(status), ") Z ")
	}
}

func wantCancelToStop(t *testing.T, env *testenv.Env) {
	e := openEditor(env)
	turn := e.StartPrompt(e.session, script(run(endless)))
	stopped := e.awaitChild()
	check.NoError(t, e.Cancel(e.session))
	env.WantStopReason(turn, "cancelled")
	check.Eventually(t, "the command's child to end", stopped)
	check.Equal(t, "the card", e.cards()[0].Get("status").Str, "failed")
}

func TestCancellingStopsTheCommand(t *testing.T) {
	wantCancelToStop(t, newHost(t, hermestest.Classic).Env)
}

func TestLostLinkFailsTheCallAndNeverRepeatsIt(t *testing.T) {
	h := newHost(t, hermestest.Classic)
	e := openEditor(h.Env)
	turn := e.StartPrompt(e.session, script(run(endless)))
	stopped := e.awaitChild()
	h.cutLinks()
	h.WantStopReason(turn, "end_turn")
	check.Eventually(t, "the command's child to end", stopped)
	check.Contains(t, h.Model.LastPrompt().ToolResults[0], "was lost during this call", "not been repeated")
	check.Contains(t, e.cards()[0].Raw, "the link to the Hermes host was lost")
	check.Equal(t, "starts", e.file("starts"), "started\n")
}

func TestCallIsAnsweredWhenServeStops(t *testing.T) {
	h := newHost(t, hermestest.Classic)
	e := openEditor(h.Env)
	turn := e.StartPrompt(e.session, script(run(endless)))
	stopped := e.awaitChild()
	h.serve.Stop()
	h.WantStopReason(turn, "end_turn")
	check.Eventually(t, "the command's child to end", stopped)
	check.Contains(t, h.Model.LastPrompt().ToolResults[0], "was lost during this call")
}

func TestModelAndUserAreToldWhenTheProjectIsOutOfReach(t *testing.T) {
	h := newHost(t, hermestest.Classic)
	h.Vars["BUZZ_HERMES_ACP_TOKEN"] = "another-token-0123456789"
	e := openEditor(h.Env)
	e.play()
	check.Contains(t, e.seen(), "out of reach for this turn", "has another BUZZ_HERMES_ACP_TOKEN")
	check.Contains(t, h.Model.LastPrompt().Input, "out of reach for this turn")

	delete(h.Vars, "BUZZ_HERMES_SERVE_URL")
	e = openEditor(h.Env, "a.txt", "mine\n")
	local := filepath.Join(e.dir, "a.txt")
	e.play(step{"write_file", object{"path": local, "content": "the server's copy\n"}})
	e.play()
	check.Equal(t, "warnings", strings.Count(e.seen(), "is out of reach"), 1)
	check.Contains(t, h.Model.LastPrompt().System, "you cannot reach it")
	check.Equal(t, "the card", e.cards()[0].Get("title").Str, "On the Hermes host: write_file: "+local)
	check.Lacks(t, e.seen(), `"locations"`, `"type":"diff"`, `"modes"`)
}

func TestHomeDirectoryIsNoProject(t *testing.T) {
	h := newHost(t, hermestest.Classic)
	e := openEditor(h.Env)
	check.NoError(t, e.Call(h.Context(), "session/resume", object{"sessionId": e.session, "cwd": h.Dir}, nil))
	e.play()
	check.Contains(t, e.seen(), "whole home directory")
	check.Lacks(t, h.Model.LastPrompt().System, "bzp_")
}

func TestOurSecretsDoNotReachTheModel(t *testing.T) {
	h := newHost(t, hermestest.Classic)
	key := h.Agent.Nsec()
	e := openEditor(h.Env, "run.sh", "KEY="+key+"\necho a\n")
	results := e.play(run("env | grep -c nsec1"), read("run.sh"), write("run.sh", "KEY="+secret.Placeholder+"\necho b\n"), edit("run.sh", "echo a", "echo c"))
	check.Contains(t, results[0], `Exit code 1.\n0`)
	check.Lacks(t, results[1], key)
	check.Contains(t, results[2], "would be overwritten")
	check.Equal(t, "the file", e.file("run.sh"), "KEY="+key+"\necho c\n")
}
