package setup

import (
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

type finding struct{ Name, Status, Detail, Fix string }

// diagnose returns doctor's findings of one status, having checked that its overall result follows from them all.
func diagnose(env *testenv.Env, status string) (names []string, text string) {
	env.T.Helper()
	out := env.Run("", "doctor", "--json")
	report := testenv.Decode[struct {
		OK     bool
		Checks []finding
	}](env.T, out.Stdout)
	failed := slices.ContainsFunc(report.Checks, func(f finding) bool { return f.Status == "fail" })
	if report.OK == failed || (out.Code == 1) != failed || out.Stderr != "" {
		env.T.Errorf("exit code %d for:\n%s%s", out.Code, out.Stdout, out.Stderr)
	}
	for _, f := range report.Checks {
		if (f.Status == "fail" || f.Status == "warn") && f.Fix == "" {
			env.T.Errorf("no fix for %+v", f)
		}
		if f.Status == status {
			names, text = append(names, f.Name), text+f.Detail+"\n"+f.Fix+"\n"
		}
	}
	check.Lacks(env.T, out.Stdout, env.Agent.Hex(), env.Agent.Nsec(), "not-the-right-key")
	return names, text
}

func TestDoctorPassesASoundSetUpAndPostsNothing(t *testing.T) {
	env := newEnv(t)
	delete(env.Vars, "BUZZ_HERMES_DEBUG")
	env.MustRun("", "profile")
	before := len(env.Relay.History(nostr.Filter{}))
	want := []string{"settings", "hermes", "state", "owner-tag", "relay", "clock", "membership", "socket", "channels", "directory"}
	if names, _ := diagnose(env, "ok"); !slices.Equal(names, want) {
		t.Errorf("passed: %v", names)
	}
	check.Contains(t, env.MustRun("", "doctor").Stdout, `the agent is in "ops"`, "its shell can read the key", "Fix:")
	env.Model.WantRuns(0)
	if len(env.Relay.History(nostr.Filter{})) != before {
		t.Error("it published something")
	}
}

func TestDoctorTellsFailuresApart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		check, says string
		breakIt     func(*testenv.Env)
	}{
		"wrong Hermes key": {"hermes-key", "API_SERVER_KEY", func(env *testenv.Env) { env.Vars["BUZZ_HERMES_API_KEY"] = "not-the-right-key" }},
		"Hermes down":      {"hermes", "hermes gateway run", func(env *testenv.Env) { env.Vars["BUZZ_HERMES_URL"] = "http://" + testenv.DeadAddress(env.T) }},
		"unknown model":    {"model", "BUZZ_HERMES_MODEL", func(env *testenv.Env) { env.Vars["BUZZ_HERMES_MODEL"] = "imaginary" }},
		"relay down":       {"relay", "BUZZ_RELAY_URL", func(env *testenv.Env) { env.Vars["BUZZ_RELAY_URL"] = "ws://" + testenv.DeadAddress(env.T) }},
		"no membership":    {"membership", "--invite", (*testenv.Env).UseOwnerKey},
		"no channels":      {"channels", "role bot", func(env *testenv.Env) { env.Relay.RemoveMember(env.Channel.ID, env.Agent.Public()) }},
		"archived channel": {"channels", "role bot", func(env *testenv.Env) { env.Relay.Archive(env.Channel.ID) }},
		"closed group": {"channels", "admin of the group", func(env *testenv.Env) {
			env.Vars["BUZZ_GROUP_ID"] = string(env.Relay.AddChannel(relaytest.Channel{Name: "closed"}))
		}},
		"another agent's tag": {"owner-tag", "attest", func(env *testenv.Env) {
			tag, _ := env.Owner.Attest(nostr.GenerateKey().Public(), "")
			env.Vars["BUZZ_AUTH_TAG"] = tag.String()
			env.Relay.Admit(env.Agent.Public())
		}},
		"no owner":   {"owner-tag", "BUZZ_ACP_AGENT_OWNER", func(env *testenv.Env) { delete(env.Vars, "BUZZ_AUTH_TAG"); env.Relay.Admit(env.Agent.Public()) }},
		"clock skew": {"clock", "synchronise", func(env *testenv.Env) { env.Relay.SetClockOffset(5 * time.Minute) }},
		"clock skew and no relay information": {"clock", "synchronise", func(env *testenv.Env) {
			env.Relay.SetClockOffset(5 * time.Minute)
			env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
				return map[string]relaytest.Fault{"/": {Status: http.StatusNotFound}}[c.Path]
			})
		}},
		"no WebSocket": {"socket", "proxy", func(env *testenv.Env) {
			env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
				return map[string]relaytest.Fault{"/": {Status: http.StatusBadGateway}}[c.Path]
			})
		}},
		"state":       {"state", "BUZZ_HERMES_STATE_DIR", func(env *testenv.Env) { env.Vars["BUZZ_HERMES_STATE_DIR"] = env.WriteFile("a file", "") }},
		"bad setting": {"settings", `"soon"`, func(env *testenv.Env) { env.Vars["BUZZ_HERMES_KEEPALIVE"] = "soon" }},
	} {
		t.Run(name, func(t *testing.T) {
			env := newEnvWith(t, testenv.Options{Relay: relaytest.Options{Closed: true}})
			delete(env.Vars, "BUZZ_HERMES_DEBUG")
			env.Relay.Admit(env.Owner.Public())
			c.breakIt(env)
			names, text := diagnose(env, "fail")
			if !slices.Equal(names, []string{c.check}) {
				t.Errorf("failed: %v\n%s", names, text)
			}
			check.Contains(t, text, c.says)
		})
	}
}

func TestDoctorWarnsOfWhatStillWorks(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Omit: hermestest.ApprovalFlag}})
	delete(env.Vars, "BUZZ_HERMES_DEBUG")
	env.Vars["BUZZ_HERMES_SCOEP"], env.Vars["BUZZ_SKILLS_DIR"] = "channel", filepath.Join(env.Dir, "skills")
	broken := env.WriteFile("skills/broken/SKILL.md", "---\nname: [\n---\n")
	delete(env.Vars, "BUZZ_PRIVATE_KEY")
	env.Vars["NOSTR_KEY_FILE"] = env.WriteFile("key.json", `{"private_key":"`+env.Agent.Hex()+`"}`)
	check.NoError(t, os.Chmod(env.Vars["NOSTR_KEY_FILE"], 0o644))
	names, text := diagnose(env, "warn")
	if !slices.Equal(names, []string{"settings", "hermes", "config", "skills", "directory", "key"}) {
		t.Errorf("warned: %v\n%s", names, text)
	}
	check.Contains(t, text, "BUZZ_HERMES_SCOEP", broken, "buzz-hermes-acp profile")
	if runtime.GOOS != "windows" {
		check.Contains(t, text, "chmod 600")
	}
}

func TestDoctorStopsAtASettingsFileThatItCannotRead(t *testing.T) {
	env := newEnv(t)
	out := env.WantExit(1, "", "doctor", "--env-file", env.WriteFile("env", "A=1\nnot-the-right-key\n")).Stdout
	check.Contains(t, out, "line 2")
	check.Lacks(t, out, "not-the-right-key")
	if strings.Count(out, "\n") != 2 {
		t.Errorf("it went on:\n%s", out)
	}
}

func TestTheOwnersDirectMessageDoesNotCountAsAChannel(t *testing.T) {
	env := newEnvWith(t, testenv.Options{})
	env.Relay.RemoveMember(env.Channel.ID, env.Agent.Public())
	env.AddChannelWith("DM", "dm")
	env.StartRelayMode()
	env.Log.Await(t, "WRN the agent is in no channel")
	check.Matches(t, env.Run("", "doctor").Stdout, `warn +channels +the agent is in no channel`)
	check.Contains(t, env.WantExit(1, "", "init", "--wait", "1ms").Stderr, "still in no channel")
}

func TestDoctorAndInitNameTheSettingThatLeavesChannelsOut(t *testing.T) {
	env := newEnvWith(t, testenv.Options{})
	env.Vars["BUZZ_HERMES_CHANNELS"] = "ops, genral"
	check.Matches(t, env.Run("", "doctor").Stdout, `warn +channels +the agent is in "ops", but not in \["genral"\]`)
	env.Vars["BUZZ_HERMES_CHANNELS"] = "genral"
	check.Contains(t, env.MustRun("", "init").Stdout, `only those in BUZZ_HERMES_CHANNELS count, which are ["genral"]`)
}
