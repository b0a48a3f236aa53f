package onboarding_test

import (
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

type finding struct{ Name, Status, Detail, Fix string }

// diagnose returns doctor's findings of one status, having checked that its verdict follows from them all.
func (s stage) diagnose(status string) (names []string, text string) {
	s.T.Helper()
	out := s.Run("", "doctor", "--json")
	report := decode[struct {
		OK     bool
		Checks []finding
	}](s.T, out.Stdout)
	failed := slices.ContainsFunc(report.Checks, func(f finding) bool { return f.Status == "fail" })
	if report.OK == failed || (out.Code == 1) != failed || out.Stderr != "" {
		s.T.Errorf("exit code %d for:\n%s%s", out.Code, out.Stdout, out.Stderr)
	}
	for _, f := range report.Checks {
		if (f.Status == "fail" || f.Status == "warn") && f.Fix == "" {
			s.T.Errorf("no fix for %+v", f)
		}
		if f.Status == status {
			names, text = append(names, f.Name), text+f.Detail+"\n"+f.Fix+"\n"
		}
	}
	lacks(s.T, out.Stdout, s.Agent.Hex(), s.Agent.Nsec(), "not-the-right-key")
	return names, text
}

func TestDoctorPassesASoundSetUpAndPostsNothing(t *testing.T) {
	s := plainStage(t)
	delete(s.Env, "BUZZ_HERMES_DEBUG")
	s.succeed("", "profile")
	before := len(s.Relay.History(nostr.Filter{}))
	want := []string{"settings", "hermes", "state", "owner-tag", "relay", "clock", "membership", "socket", "channels", "directory"}
	if names, _ := s.diagnose("ok"); !slices.Equal(names, want) {
		t.Errorf("passed: %v", names)
	}
	contains(t, s.succeed("", "doctor").Stdout, `the agent is in "ops"`, "its shell can read the key", "Fix:")
	if s.wantRuns(0); len(s.Relay.History(nostr.Filter{})) != before {
		t.Error("it published something")
	}
}

func TestDoctorTellsFailuresApart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		check, says string
		spoil       func(stage)
	}{
		"wrong Hermes key": {"hermes-key", "API_SERVER_KEY", func(s stage) { s.Env["BUZZ_HERMES_API_KEY"] = "not-the-right-key" }},
		"Hermes down":      {"hermes", "hermes gateway run", func(s stage) { s.Env["BUZZ_HERMES_URL"] = "http://" + s.deadAddress() }},
		"unknown model":    {"model", "BUZZ_HERMES_MODEL", func(s stage) { s.Env["BUZZ_HERMES_MODEL"] = "imaginary" }},
		"relay down":       {"relay", "BUZZ_RELAY_URL", func(s stage) { s.Env["BUZZ_RELAY_URL"] = "ws://" + s.deadAddress() }},
		"no membership":    {"membership", "--invite", stage.ownedByKey},
		"no channels":      {"channels", "role bot", func(s stage) { s.Relay.RemoveMember(s.Channel, s.self) }},
		"archived channel": {"channels", "role bot", func(s stage) { s.Relay.Archive(s.Channel) }},
		"closed group": {"channels", "admin of the group", func(s stage) {
			s.Env["BUZZ_GROUP_ID"] = string(s.Relay.AddChannel(relaytest.Channel{Name: "closed"}))
		}},
		"another agent's tag": {"owner-tag", "attest", func(s stage) {
			tag, _ := s.Owner.Attest(nostr.GenerateKey().Public(), "")
			s.Env["BUZZ_AUTH_TAG"] = tag.String()
			s.Relay.Admit(s.self)
		}},
		"no owner":   {"owner-tag", "BUZZ_ACP_AGENT_OWNER", func(s stage) { delete(s.Env, "BUZZ_AUTH_TAG"); s.Relay.Admit(s.self) }},
		"clock skew": {"clock", "synchronise", func(s stage) { s.Relay.SetClockOffset(5 * time.Minute) }},
		"clock skew and no relay information": {"clock", "synchronise", func(s stage) {
			s.Relay.SetClockOffset(5 * time.Minute)
			s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
				return map[string]relaytest.Fault{"/": {Status: http.StatusNotFound}}[c.Path]
			})
		}},
		"no WebSocket": {"socket", "proxy", func(s stage) {
			s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
				return map[string]relaytest.Fault{"/": {Status: http.StatusBadGateway}}[c.Path]
			})
		}},
		"state":       {"state", "BUZZ_HERMES_STATE_DIR", func(s stage) { s.Env["BUZZ_HERMES_STATE_DIR"] = s.write("a file", "") }},
		"bad setting": {"settings", `"soon"`, func(s stage) { s.Env["BUZZ_HERMES_KEEPALIVE"] = "soon" }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, hermestest.Options{}, relaytest.Options{Closed: true})
			delete(s.Env, "BUZZ_HERMES_DEBUG")
			s.Relay.Admit(s.Owner.Public())
			c.spoil(s)
			names, text := s.diagnose("fail")
			if !slices.Equal(names, []string{c.check}) {
				t.Errorf("failed: %v\n%s", names, text)
			}
			contains(t, text, c.says)
		})
	}
}

func TestDoctorWarnsOfWhatStillWorks(t *testing.T) {
	s := newStage(t, hermestest.Options{Generation: hermestest.ChatOnly}, relaytest.Options{})
	delete(s.Env, "BUZZ_HERMES_DEBUG")
	s.Env["BUZZ_HERMES_SCOEP"], s.Env["BUZZ_SKILLS_DIR"] = "channel", filepath.Join(s.Dir, "skills")
	broken := s.write("skills/broken/SKILL.md", "---\nname: [\n---\n")
	delete(s.Env, "BUZZ_PRIVATE_KEY")
	s.Env["NOSTR_KEY_FILE"] = s.write("key.json", `{"private_key":"`+s.Agent.Hex()+`"}`)
	s.Must(os.Chmod(s.Env["NOSTR_KEY_FILE"], 0o644))
	names, text := s.diagnose("warn")
	if !slices.Equal(names, []string{"settings", "hermes", "skills", "directory", "key"}) {
		t.Errorf("warned: %v\n%s", names, text)
	}
	contains(t, text, "BUZZ_HERMES_SCOEP", broken, "buzz-hermes-acp profile")
	if runtime.GOOS != "windows" {
		contains(t, text, "chmod 600")
	}
}

func TestDoctorStopsAtASettingsFileThatItCannotRead(t *testing.T) {
	s := plainStage(t)
	out := s.exits(1, "", "doctor", "--env-file", s.write("env", "A=1\nnot-the-right-key\n")).Stdout
	contains(t, out, "line 2")
	if lacks(t, out, "not-the-right-key"); strings.Count(out, "\n") != 2 {
		t.Errorf("it went on:\n%s", out)
	}
}
