//go:build e2e && !windows

package project

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestRealHermesWorksOnTheOpenProject(t *testing.T) {
	h := newHost(t, hermestest.Classic)
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: play, ExtraConfig: h.mcp.Config()})
	h.UseRealHermes(hermes)
	h.startServe() // for its own /acp, it needs the real Hermes's address

	t.Run("with the laptop's disk and shell", func(t *testing.T) { wantRepair(t, h.Env) })
	t.Run("no escape", func(t *testing.T) { wantNoEscape(t, h.Env) })
	t.Run("no other turn", func(t *testing.T) { wantOnlyTheOwnTurn(t, h) })
	t.Run("cancel", func(t *testing.T) { wantCancelToStop(t, h.Env) })
	for name, want := range turnCases {
		t.Run(name, func(t *testing.T) { want(t, h.Env) })
	}
	t.Run("an open question holds up nobody else", func(t *testing.T) { wantNoHoldUp(t, h.Env) })
	t.Run("the TypeScript SDK on stdio", func(t *testing.T) { wantRepairInSDK(t, h, h.Bin, "") })
	t.Run("the TypeScript SDK on /acp", func(t *testing.T) {
		wantRepairInSDK(t, h, "ws"+strings.TrimPrefix(h.proxy, "http")+"/acp", testenv.ACPToken)
	})
	check.Equal(t, "files in Hermes's own directory", len(h.ListDir(hermes.WorkDir())), 0)

	t.Run("a shared disk", func(t *testing.T) {
		delete(h.Vars, "BUZZ_HERMES_SERVE_URL")
		e := openEditor(h.Env, "add.sh", broken)
		file := filepath.Join(e.dir, "add.sh")
		e.play(step{"write_file", object{"path": file, "content": fixed}})
		check.Contains(t, h.Model.LastPrompt().System, e.dir, "your own file and terminal tools reach it")
		check.Equal(t, "the diff and its location", e.cards()[0].Get("[content.0.path,content.0.oldText,content.0.newText,locations.0.path]").Value(),
			any([]any{file, broken, fixed, file}))
		check.Lacks(t, e.seen(), "out of reach", "On the Hermes host")
	})
}

func wantNoHoldUp(t *testing.T, env *testenv.Env) {
	ann, bob := openEditor(env, "a.txt", "a"), openEditor(env, "b.txt", "Bob's file")
	back := make(chan struct{})
	ann.decideWith(func(gjson.Result) bool { <-back; return true })
	turn := ann.StartPrompt(ann.session, script(edit("a.txt", "a", "b"), step{"project_run", object{"wait": true}}))
	check.Eventually(t, "Ann's question", func() bool { return len(ann.questions()) == 1 })
	check.NoError(t, bob.StartPrompt(bob.session, script(read("b.txt"))).Wait(t.Context(), nil))
	check.Equal(t, "Bob's read", bob.cards()[0].Get("status").Str, "completed")
	close(back)
	env.WantStopReason(turn, "end_turn")
	check.Contains(t, strings.Join(env.Model.LastPrompt().ToolResults, ""), "Not finished yet", "a.txt has been written")
	check.Equal(t, "Ann's file, and her questions", ann.file("a.txt")+fmt.Sprint(ann.questions()), "b[Change a.txt]")
}

func wantRepairInSDK(t *testing.T, h *host, agent, token string) {
	dir := newProject(h.Env, "add.sh", broken, "test.sh", theTest, "unsaved.txt", "as saved\n", ".env", "add()\n")
	check.NoError(t, exec.CommandContext(t.Context(), "git", "init", "--quiet", dir).Run())
	modules := testenv.RequireVariable(t, "ACP_NODE_DIR")
	steps := append(repair(), read("unsaved.txt"), write("docs/new.md", "# New\n"))
	node := exec.Command(filepath.Join(modules, "node_modules", ".bin", "node"), "testdata/editor.mjs", agent, dir, script(steps...), token)
	var seen strings.Builder
	node.Env, node.Stdout, node.Stderr = append(h.Command().Env, "ACP_NODE_DIR="+modules), &seen, &seen
	check.Equal(t, "exit code", h.StartCommand(node).Wait(), 0)
	check.Equal(t, "what the editor saw", seen.String(), `asked: sh test.sh
terminal shown
asked: Change add.sh
wrote: add.sh
asked: sh test.sh
terminal shown
asked: Create docs/new.md
wrote: docs/new.md
end_turn with 0 terminals open
`)
	results := h.Model.LastPrompt().ToolResults
	for i, want := range []string{"FAIL", "add.sh:1:add()", "$1 - $2", "written", "PASS", "typed a moment ago", "written"} {
		check.Contains(t, results[i], want)
	}
	check.Lacks(t, results[1], ".env:")
	check.Equal(t, "the open file", h.ReadFile(filepath.Join(dir, "add.sh")), fixed)
}
