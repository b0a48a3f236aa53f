//go:build linux

package doctor

import (
	"cmp"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const unknownID = "7c9e6679-7425-40de-944b-e07fc1f90ae7"

func newPatient(t *testing.T) patient {
	t.Parallel()
	return healthy(t)
}

func healthy(t *testing.T) patient {
	return patient{Env: testenv.New(t, testenv.Options{Hermes: hermestest.Restricted(nil)})}
}

func TestSessionSearchIsSeenWithoutHermessFiles(t *testing.T) {
	p := newPatient(t)
	hermestest.SetTools(p.Hermes, hermestest.Tools{})
	p.has("warn config", "session_search", "on Hermes's machine")
}

// The relay is the real one if that is named.
func TestAHomeOrTeamChannelThatIsNotThere(t *testing.T) {
	p := newPatient(t)
	p.Vars["BUZZ_RELAY_URL"] = cmp.Or(os.Getenv(relaytest.RealURLVariable), p.Relay.URL())
	owner := p.ConnectOwner(p.Vars["BUZZ_RELAY_URL"])
	create := func(c relaytest.Channel) string {
		return string(check.Must(relaytest.CreateChannel(t.Context(), owner.Client, p.Owner, c)))
	}
	staff, other := create(relaytest.Channel{Name: "staff", Bots: []nostr.PubKey{p.Agent.Public()}}), create(relaytest.Channel{Name: "other", Open: true})
	for _, home := range []string{"staf", unknownID, other} {
		p.with("BUZZ_HERMES_HOME_CHANNEL", home, func() { p.has("fail home", home) })
	}
	p.with("BUZZ_HERMES_TEAM", unknownID, func() { p.has("fail team", unknownID) })
	p.Vars["BUZZ_HERMES_HOME_CHANNEL"], p.Vars["BUZZ_HERMES_TEAM"] = "#staff", staff
	p.isWell("home", "team")
}

func TestAHermesThatDoesNotAnswerIsExplainedOnce(t *testing.T) {
	p := newPatient(t)
	right, wrong := p.Hermes.URL(), "http://"+testenv.DeadAddress(t)
	p.Vars["BUZZ_HERMES_URL"] = wrong
	p.with("BUZZ_HERMES_GUEST_URL", wrong+"/p/guest", func() { p.has("fail hermes", wrong, "hermes gateway run") })
	p.WriteFile(".hermes/config.yaml", "")
	p.has("fail hermes", wrong, "the API server is off", "init")
	p.WriteFile(".hermes/.env", "API_SERVER_KEY=a-key-of-sixteen-or-more\nAPI_SERVER_PORT="+check.Must(url.Parse(right)).Port())
	check.Lacks(t, p.has("fail hermes", wrong, "BUZZ_HERMES_URL="+right), "a-key-of-sixteen")
}

func TestALaptopChecksServeAndNeedsNoRelay(t *testing.T) {
	laptop := newPatient(t)
	host := healthy(t)
	address := testenv.FreeAddress(t)
	tokens := map[string]string{"BUZZ_HERMES_FILES_TOKEN": "files-token-0123456789", "BUZZ_HERMES_ACP_TOKEN": "acp-token-0123456789"}
	for _, p := range []patient{laptop, host} {
		for _, name := range []string{"BUZZ_RELAY_URL", "BUZZ_PRIVATE_KEY", "BUZZ_AUTH_TAG"} {
			delete(p.Vars, name)
		}
		p.isWell("hermes")
		maps.Copy(p.Vars, tokens)
	}
	laptop.Vars["BUZZ_HERMES_SERVE_URL"] = "http://" + address
	host.Vars["BUZZ_HERMES_LISTEN"], host.Vars["BUZZ_HERMES_FILES_DIR"] = address, filepath.Dir(host.WriteFile("exchange/a", ""))
	laptop.has("fail serve", address, "buzz-hermes-acp serve")
	host.has("warn listener", address, "buzz-hermes-acp serve")

	serve := host.Start("serve")
	host.Log.Await(t, "listening")
	laptop.has("fail project", "404", "init --serve")
	host.Vars["BUZZ_HERMES_MCP_TOKEN"] = "mcp-token-0123456789"
	host.has("fail listener", "BUZZ_HERMES_MCP_TOKEN", "restart serve")
	serve.Stop()
	host.Start("serve")
	host.Log.Await(t, "listening.* mcp=true")
	host.isWell("listener", "files")
	laptop.isWell("files", "project")
	laptop.with("BUZZ_HERMES_ACP_TOKEN", "another-token-0123456789", func() { laptop.has("fail project", "refuses BUZZ_HERMES_ACP_TOKEN") })
	laptop.with("BUZZ_HERMES_FILES_TOKEN", "another-token-0123456789", func() { laptop.has("fail files", "refuses BUZZ_HERMES_FILES_TOKEN", address) })
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	host.with("BUZZ_HERMES_LISTEN", other.Listener.Addr().String(), func() { host.has("fail listener", "another program", "404") })
}

func TestTheTranscriptionAPIIsTriedWithSilence(t *testing.T) {
	const key = "transcribe-key-0123456789"
	p := newPatient(t)
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/audio/transcriptions", func(w http.ResponseWriter, r *http.Request) {
		file, _, err := r.FormFile("file")
		switch {
		case r.Header.Get("Authorization") != "Bearer "+key:
			http.Error(w, "", http.StatusUnauthorized)
		case err != nil || http.DetectContentType(check.Must(io.ReadAll(file))) != "audio/wave":
			http.Error(w, `{"error":{"message":"Invalid file format"}}`, http.StatusBadRequest)
		case r.FormValue("model") != "whisper-1":
			http.Error(w, `{"error":{"message":"No such model"}}`, http.StatusNotFound)
		default:
			_, _ = io.WriteString(w, `{"text":""}`)
		}
	})
	api := httptest.NewServer(routes)
	defer api.Close()
	p.Vars["BUZZ_HERMES_TRANSCRIBE_URL"], p.Vars["BUZZ_HERMES_TRANSCRIBE_API_KEY"] = api.URL+"/v1", key
	p.isWell("voice")
	p.with("BUZZ_HERMES_TRANSCRIBE_URL", api.URL+"/v2", func() { p.has("fail voice", "404", api.URL+"/v2") })
	p.with("BUZZ_HERMES_TRANSCRIBE_MODEL", "ears", func() { p.has("fail voice", "No such model", "now ears") })
	p.with("BUZZ_HERMES_TRANSCRIBE_API_KEY", "another-key-0123456789", func() {
		check.Lacks(t, p.has("fail voice", "refuses BUZZ_HERMES_TRANSCRIBE_API_KEY"), "another-key")
	})
}

func TestAnExchangeThatIsMissingOrOpenToEveryone(t *testing.T) {
	p := newPatient(t)
	parent := check.Must(os.MkdirTemp("/tmp", "exchange")) //nolint:usetesting // other users must be able to reach it
	defer os.RemoveAll(parent)
	dir := filepath.Join(parent, "files")
	p.Vars["BUZZ_HERMES_FILES_DIR"] = dir
	p.has("fail settings", dir, "is not a directory")
	check.NoError(t, cmp.Or(os.Mkdir(dir, 0o700), os.Chmod(dir, 0o755), os.Chmod(parent, 0o755)))
	p.has("warn files", "mode 755", "chmod o-rwx "+dir)
	check.NoError(t, os.Chmod(dir, 0o750))
	p.isWell("files")
}

func TestDoctorLeavesNothingBehind(t *testing.T) {
	p := newPatient(t)
	p.Vars["BUZZ_HERMES_FILES_DIR"] = filepath.Dir(p.WriteFile("exchange/a", ""))
	p.Vars["BUZZ_HERMES_STATE_DIR"] = filepath.Join(p.Dir, "new", "state")
	tree := func() (paths []string) {
		check.NoError(t, filepath.WalkDir(p.Dir, func(path string, _ fs.DirEntry, err error) error {
			paths = append(paths, path)
			return err
		}))
		return paths
	}
	before := tree()
	p.isWell("files", "state")
	check.Equal(t, "files", tree(), before)
}

// These servers never reply.
func TestServersThatHangAreAskedAtTheSameTime(t *testing.T) {
	p := newPatient(t)
	names := []string{"BUZZ_HERMES_URL", "BUZZ_RELAY_URL", "BUZZ_HERMES_SERVE_URL"}
	asked, overlapped := make(chan struct{}, 100), make(chan bool, 100)
	for _, name := range names {
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			asked <- struct{}{}
			<-r.Context().Done()
			overlapped <- len(asked) >= len(names)
		}))
		defer server.Close()
		p.Vars[name] = server.URL
	}
	p.Vars["BUZZ_HERMES_FILES_TOKEN"] = "files-token-0123456789"
	var got []string
	for i, f := range p.problems() {
		got = append(got, f.Name)
		check.Contains(t, f.Detail, strings.TrimPrefix(p.Vars[names[min(i, 2)]], "http"))
		t.Log(f)
	}
	check.Equal(t, "problems", got, []string{"hermes", "relay", "serve"})
	check.Equal(t, "all were asked before one was given up", <-overlapped, true)
}

func TestOtherCommandsGiveTheAddressOnceAndLeadToDoctor(t *testing.T) {
	p := newPatient(t)
	dead := testenv.DeadAddress(t)
	for _, c := range []struct {
		name, value string
		args        []string
		says        string
	}{
		{"BUZZ_HERMES_URL", "http://" + dead, []string{"chat", "hi"}, dead},
		{"BUZZ_HERMES_API_KEY", "not-the-right-key", []string{"chat", "hi"}, p.Hermes.URL()},
		{"BUZZ_RELAY_URL", "ws://" + dead, []string{"profile"}, "ws://" + dead},
	} {
		p.with(c.name, c.value, func() {
			said := p.WantExit(1, "", c.args...).Stderr
			check.Contains(t, said, "`buzz-hermes-acp doctor`")
			check.Equal(t, "addresses in "+said, strings.Count(said, c.says), 1)
		})
	}
	delete(p.Vars, "BUZZ_AUTH_TAG")
	p.Vars["BUZZ_ACP_AGENT_OWNER"] = "bob"
	check.Lacks(t, p.WantExit(1, "", "relay").Stderr, "is not set")
	p.has("fail settings", "BUZZ_ACP_AGENT_OWNER")
}

func TestRelayWarnsOfAMisspeltSetting(t *testing.T) {
	p := newPatient(t)
	p.Vars["BUZZ_HERMES_CHANELS"] = "ops"
	p.has("warn settings", "rename it to BUZZ_HERMES_CHANNELS in the environment")
	p.Start("relay")
	p.Log.Await(t, "BUZZ_HERMES_CHANELS is not a setting.* did you mean BUZZ_HERMES_CHANNELS")
}

func TestSettingsThatAreWrongOrHaveNoEffect(t *testing.T) {
	p := newPatient(t)
	for _, name := range []string{"BUZZ_RELAY_URL", "BUZZ_PRIVATE_KEY", "BUZZ_AUTH_TAG"} { // as when the harness has them
		delete(p.Vars, name)
	}
	for _, m := range []struct{ name, value, problem, says string }{
		{"BUZZ_HERMES_PROGRESS", "short", "fail settings", `got "short"`},
		{"BUZZ_HERMES_STATE_DIR", "$HOME/state", "fail settings", `"$HOME/state" begins with a variable`},
		{"BUZZ_HERMES_URL", "localhost:1", "fail settings", `got "localhost:1"`},
		{"BUZZ_AGENT_MODEL", "gpt-5", "warn settings", "ignored: BUZZ_AGENT_MODEL"},
	} {
		p.with(m.name, m.value, func() { p.has(m.problem, m.says) })
	}
	saved := p.WriteFile("agent.env", "BUZZ_HERMES_TRANSCRIBE_API_KEY=a-key-of-sixteen-or-more\n")
	p.args = []string{"--env-file", saved}
	check.NoError(t, os.Chmod(saved, 0o644))
	p.has("warn settings", "chmod 600 "+saved)
	check.NoError(t, os.Chmod(saved, 0o600))
	p.isWell("settings")
}

func TestSettingsWithWhichTheAgentWouldStaySilent(t *testing.T) {
	p := newPatient(t)
	delete(p.Vars, "BUZZ_AUTH_TAG")
	p.Vars["BUZZ_ACP_AGENT_OWNER"] = p.Owner.Public().Npub()
	p.isWell("owner-tag")
	stranger := nostr.GenerateKey().Public().Npub()
	for _, m := range []struct{ name, value, problem, says string }{
		{"BUZZ_ACP_AGENT_OWNER", stranger, "warn owner-tag", stranger},
		{"BUZZ_ACP_RESPOND_TO", "nobody", "warn settings", "not even the owner"},
		{"BUZZ_ACP_RESPOND_TO_ALLOWLIST", stranger, "warn settings", "set BUZZ_ACP_RESPOND_TO=allowlist"},
		{"BUZZ_HERMES_CHANNELS", "genral", "fail channels", `in none of ["genral"]`},
		{"BUZZ_HERMES_TEAM", "staff", "fail settings", "init --team NAME"},
		{"BUZZ_AGENT_PICTURE", "~/gone.png", "warn settings", filepath.Join(p.Vars["HOME"], "gone.png")},
	} {
		p.with(m.name, m.value, func() { p.has(m.problem, m.says) })
	}
}
