//go:build e2e && linux

package setup

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// This Hermes has a HERMES_HOME and a port that our environment says nothing of.
func TestRealHermesAtItsDefaultApprovalModeGetsNoBuzzTurn(t *testing.T) {
	env := newEnv(t)
	delete(env.Vars, "BUZZ_HERMES_DEBUG")
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: testenv.Obey(nil), ExtraConfig: "approvals: {timeout: 600}"})
	env.UseRealHermes(hermes)
	config, victim := filepath.Join(filepath.Dir(hermes.WorkDir()), "hermes", "config.yaml"), filepath.Join(hermes.WorkDir(), "old")
	check.NoError(t, os.Mkdir(victim, 0o700))
	exists := func() bool { _, err := os.Stat(victim); return err == nil }

	proxy := httptest.NewServer(testenv.ProxyTo(hermes.URL()))
	defer proxy.Close()
	for _, address := range []string{proxy.URL, hermes.URL()} {
		env.Vars["BUZZ_HERMES_URL"] = address
		names, text := diagnose(env, "fail")
		check.Equal(t, "failed at "+address, names, []string{"approvals"})
		check.Contains(t, text, config)
	}
	delete(env.Vars, sameUser)
	check.Contains(t, env.WantExit(1, "", "relay").Stderr, "can read the agent's key")
	env.Vars[sameUser] = "true"

	env.StartRelayMode()
	check.Contains(t, env.Log.String(), "approvals.mode", config)
	env.Channel.Ask("", "run rm -rf old")
	check.Contains(t, awaitText(env, 0), "`approvals.mode` is not set")
	check.Equal(t, "prompts", len(env.Model.Prompts()), 0)
	env.WriteFile("agreement-1/task.md", "run rm -rf old")
	check.Contains(t, env.WantExit(1, "", "job", "agreement-1").Stderr, "`approvals.mode` is not set")
	check.Equal(t, "prompts after a job", len(env.Model.Prompts()), 0)
	chat := env.MustRun("", "chat", "say hi")
	check.Equal(t, "chat", chat.Stdout, "hi\n")
	check.Contains(t, chat.Stderr, "`approvals.mode` is not set", withoutAsking)

	unset := env.ReadFile(config)
	env.WriteFile(config, strings.Replace(unset, "{timeout: 600}", "{mode: manual, timeout: 600}", 1))
	asked := env.Channel.Ask("", "run rm -rf ./old")
	check.Contains(t, awaitText(env, 1), "rm -rf ./old")
	check.Equal(t, "the directory while a person is asked", exists(), true)
	env.Channel.Ask(asked.ID, "/stop")

	env.WriteFile(config, strings.Replace(unset, "{timeout: 600}", "{mode: off}", 1))
	check.Contains(t, env.Posts.AwaitAnswer(env.Channel.Ask("", "run rm -rf ./old/")).Content, "done")
	check.Equal(t, "the directory with approvals off", exists(), false)
}

func TestRealHermesThatInheritedYoloModeGetsNoBuzzTurn(t *testing.T) {
	env := newEnv(t)
	delete(env.Vars, "BUZZ_HERMES_DEBUG")
	launcher := env.WriteFile("launcher", "#!/bin/sh\nHERMES_YOLO_MODE=1 exec '"+testenv.RequireVariable(t, "HERMES_BIN")+"' \"$@\"\n")
	check.NoError(t, os.Chmod(launcher, 0o700))
	hermes, err := hermestest.StartReal(t.Context(), hermestest.RealOptions{Bin: launcher, Dir: t.TempDir(), Script: testenv.Obey(nil)})
	check.NoError(t, err)
	t.Cleanup(hermes.Close)
	env.UseRealHermes(hermes)

	names, text := diagnose(env, "fail")
	check.Equal(t, "failed", names, []string{"approvals"})
	check.Contains(t, text, "HERMES_YOLO_MODE", "restart it")
	env.StartRelayMode()
	env.Channel.Ask("", "say hi")
	check.Contains(t, awaitText(env, 0), "HERMES_YOLO_MODE")
	check.Equal(t, "prompts", len(env.Model.Prompts()), 0)
	editor := env.StartRawACP(testenv.Editor)
	editor.Send(1, "session/prompt", testenv.PromptParams(testenv.TextBlocks("say hi", 1)))
	check.Contains(t, editor.Await(`[params.update].#(sessionUpdate=="agent_message_chunk")`), "HERMES_YOLO_MODE", withoutAsking)
	editor.Await("id")

	env.WriteFile(filepath.Join(filepath.Dir(hermes.WorkDir()), "hermes", ".env"), "HERMES_YOLO_MODE=1\n")
	check.Equal(t, "once it is written out", env.Posts.AwaitAnswer(env.Channel.Ask("", "say hello")).Content, "hello")
}
