package setup

import (
	"net/url"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// withoutAsking is part of the warning that a session gets.
const withoutAsking = "may run dangerous commands without asking you"

// writeHermesHome makes the configured Hermes the one of the user's own ~/.hermes.
func writeHermesHome(env *testenv.Env, config string) string {
	address, err := url.Parse(env.Vars["BUZZ_HERMES_URL"])
	check.NoError(env.T, err)
	env.WriteFile(".hermes/.env", "API_SERVER_PORT="+address.Port()+"\nAPI_SERVER_KEY="+env.Vars["BUZZ_HERMES_API_KEY"]+"\n")
	return env.WriteFile(".hermes/config.yaml", config)
}

// awaitText waits for the agent's next message after the first n, and returns its text.
func awaitText(env *testenv.Env, n int) string {
	env.T.Helper()
	check.Eventually(env.T, "a reply", func() bool { return len(env.Posts.OfKind(nostr.KindMessage)) > n })
	return env.Posts.OfKind(nostr.KindMessage)[n].Content
}

func TestALocalHermesWithNoApprovalModeGetsNoBuzzTurnsUntilItIsSet(t *testing.T) {
	for mode, start := range map[string]func(*testenv.Env) func(nostr.Event){
		"relay": func(env *testenv.Env) func(nostr.Event) {
			env.StartRelayMode()
			check.Matches(env.T, env.Log.String(), "ERR .*approvals.mode.*config.yaml")
			return func(nostr.Event) {}
		},
		"harness": func(env *testenv.Env) func(nostr.Event) {
			harness := env.Spawn()
			return func(e nostr.Event) { harness.Handle(e) }
		},
	} {
		t.Run(mode, func(t *testing.T) {
			env := newEnv(t)
			writeHermesHome(env, "approvals:\n  timeout: 600\n")
			deliver := start(env)
			deliver(env.Channel.Ask("", "one"))
			notice := awaitText(env, 0)
			check.Contains(t, notice, "approvals.mode", "mode: manual", "config.yaml")
			check.Lacks(t, notice, env.Dir)
			env.Model.WantRuns(0)
			for _, choice := range []string{"manual", "smart", "off"} {
				writeHermesHome(env, "approvals:\n  mode: "+choice+"\n")
				asked := env.Channel.Ask("", choice)
				deliver(asked)
				check.Equal(t, choice, env.Posts.AwaitAnswer(asked).Content, "pong")
			}
		})
	}
}

func TestDoctorFailsAnUnsetApprovalModeAndChatWarns(t *testing.T) {
	env := newEnv(t)
	delete(env.Vars, "BUZZ_HERMES_DEBUG")
	for config, says := range map[string]string{"model: x\n": "mode: manual", "approvals: {mode: manual\n": "cannot read its config.yaml"} {
		path := writeHermesHome(env, config)
		names, text := diagnose(env, "fail")
		check.Equal(t, "failed", names, []string{"approvals"})
		check.Contains(t, text, says, path)
		chat := env.MustRun("", "chat", "hi")
		check.Equal(t, "chat", chat.Stdout, "pong\n")
		check.Contains(t, chat.Stderr, says, withoutAsking)
	}
	writeHermesHome(env, "approvals: {mode: manual}")
	check.Contains(t, env.MustRun("", "doctor").Stdout, "approvals.mode is manual")
	check.Lacks(t, env.MustRun("", "chat", "hi").Stderr, withoutAsking)
	env.WriteFile(".hermes/.env", env.ReadFile(".hermes/.env")+"HERMES_YOLO_MODE=1\n")
	_, text := diagnose(env, "warn")
	check.Contains(t, text, "yolo")
}

func TestAnEditorIsWarnedOfAnUnsetApprovalModeOnceWhereItIsSeen(t *testing.T) {
	const warns = `params.update.[title,content.text].#(%"*` + withoutAsking + `*")`
	for name, c := range map[string]struct {
		connect func(*testenv.Env) *testenv.RawACP
		form    string
	}{
		"with notices": {func(env *testenv.Env) *testenv.RawACP {
			return env.StartRawACP(`{"protocolVersion":1,"clientCapabilities":{"session":{"notices":{}}}}`)
		}, `"severity":"warning"`},
		"on /acp, without notices": {(*testenv.Env).DialRawACP, "agent_thought_chunk"},
		"one that folds thoughts away": {func(env *testenv.Env) *testenv.RawACP {
			return env.StartRawACP(`{"protocolVersion":1,"clientCapabilities":{"fs":{"readTextFile":true}}}`)
		}, "agent_message_chunk"},
	} {
		t.Run(name, func(t *testing.T) {
			env := newEnv(t)
			writeHermesHome(env, "")
			editor := c.connect(env)
			editor.Send(1, "session/prompt", testenv.PromptParams(testenv.TextBlocks("one", 1)))
			warning := editor.Await(warns)
			check.Contains(t, warning, c.form, "mode: manual")
			check.Lacks(t, warning, env.Dir)
			check.Contains(t, editor.Await("params.update.content.text"), "agent_message_chunk", `pong"`)
			editor.Await("id")
			editor.Send(1, "session/prompt", testenv.PromptParams(testenv.TextBlocks("two", 1)))
			check.Contains(t, editor.Await(`[id,`+warns+`].0`), "end_turn")
		})
	}
}

func TestATurnThatNobodyWatchesIsRefusedWhileTheApprovalModeIsUnset(t *testing.T) {
	env := newEnv(t)
	path := writeHermesHome(env, "")
	env.WriteFile("agreement-1/task.md", "Tidy up.")
	check.Contains(t, env.WantExit(1, "", "job", "agreement-1").Stderr, "`approvals.mode` is not set", "mode: manual", path)
	check.Equal(t, "the job's files", env.ListDir("agreement-1"), []string{"task.md"})
	harness := env.StartRawACP(`{"protocolVersion":1,"clientInfo":{"name":"buzz-acp"}}`)
	harness.Send(1, "session/prompt", testenv.PromptParams(testenv.TextBlocks("a heartbeat", 1)))
	check.Contains(t, harness.Await("params.update.content.text"), "I take no requests")
	env.Model.WantRuns(0)

	writeHermesHome(env, "approvals: {mode: smart}")
	env.MustRun("", "job", "agreement-1")
	check.Contains(t, env.ReadFile("agreement-1/deliverable.md"), "pong")
}

func TestTheFilesOfAnotherHermesRefuseNoTurn(t *testing.T) {
	env := newEnv(t)
	writeHermesHome(env, "")
	env.WriteFile(".hermes/.env", env.ReadFile(".hermes/.env")+"API_SERVER_KEY=that-of-another-hermes\n")
	asked := env.Channel.Ask("", "hi")
	env.Spawn().Handle(asked)
	check.Equal(t, "the answer", env.Posts.AwaitAnswer(asked).Content, "pong")
}

// wantNoService checks that init --systemd writes nothing while config.yaml has the given text, and succeeds once that sets a mode.
func wantNoService(env *testenv.Env, config, says string, more ...string) {
	env.T.Helper()
	args := append(initArgs(env, "--systemd", "agent.service", "--env-file", "agent.env"), more...)
	path := env.WriteFile(".hermes/config.yaml", config)
	env.ClearSettings()
	before := env.ListDir(".")
	check.Contains(env.T, env.WantExit(1, "", args...).Stderr, says, path, "run init again")
	check.Equal(env.T, "the files", env.ListDir("."), before)

	env.WriteFile(".hermes/config.yaml", "approvals: {mode: smart}")
	env.MustRun("", args...)
	check.Contains(env.T, env.ReadFile("agent.service"), "DynamicUser=yes")
}

func TestInitSetsUpNoServiceWhileTheApprovalModeIsUnset(t *testing.T) {
	for config, says := range map[string]string{"model: x\n": "mode: manual", "approvals: {mode: manual\n": "cannot read its config.yaml"} {
		t.Run(says, func(t *testing.T) {
			env := newEnv(t)
			writeHermesHome(env, "")
			wantNoService(env, config, says)
		})
	}
}
