package setup

import (
	"net/url"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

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

func TestDoctorFailsAnUnsetApprovalModeAndChatGoesOn(t *testing.T) {
	env := newEnv(t)
	delete(env.Vars, "BUZZ_HERMES_DEBUG")
	for config, says := range map[string]string{"model: x\n": "mode: manual", "approvals: {mode: manual\n": "cannot read its config.yaml"} {
		path := writeHermesHome(env, config)
		names, text := diagnose(env, "fail")
		check.Equal(t, "failed", names, []string{"approvals"})
		check.Contains(t, text, says, path)
		check.Equal(t, "chat", env.MustRun("", "chat", "hi").Stdout, "pong\n")
	}
	writeHermesHome(env, "approvals: {mode: manual}")
	check.Contains(t, env.MustRun("", "doctor").Stdout, "approvals.mode is manual")
	env.WriteFile(".hermes/.env", env.ReadFile(".hermes/.env")+"HERMES_YOLO_MODE=1\n")
	_, text := diagnose(env, "warn")
	check.Contains(t, text, "yolo")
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
