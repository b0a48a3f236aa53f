package guestsetup

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

const (
	mainConfig  = "# The team's Hermes\nmodel:\n  provider: anthropic   # paid\n\napprovals: {mode: manual}\nmcp_servers:\n  crm: {url: private}\n"
	guestConfig = ".hermes/profiles/guest/config.yaml"
)

// newEnv returns an environment whose Hermes has the profile "guest".
func newEnv(t *testing.T, opts hermestest.Options) (*testenv.Env, *hermestest.Server) {
	t.Parallel()
	opts.Profiles = map[string]hermestest.Options{"guest": hermestest.Restricted(nil)}
	env := testenv.New(t, testenv.Options{Hermes: opts})
	return env, env.Hermes.Profiles.Get("guest")
}

// install writes the files that make the fake a Hermes of this machine.
func install(env *testenv.Env) {
	port := env.Hermes.URL()[strings.LastIndex(env.Hermes.URL(), ":")+1:]
	env.WriteFile(".hermes/.env", fmt.Sprintf("API_SERVER_KEY=%s\nAPI_SERVER_PORT=%s\nANTHROPIC_API_KEY=for-the-model\nGITHUB_TOKEN=private\n", env.Hermes.Key(), port))
	env.WriteFile(".hermes/config.yaml", mainConfig)
	env.WriteFile(".hermes/memories/MEMORY.md", "private")
}

func TestDoctorNamesWhatIsWrongWithTheGuestsHermes(t *testing.T) {
	env, guest := newEnv(t, hermestest.Options{Generation: hermestest.Durable})
	check.Equal(t, "without guests", diagnose(env), "")
	env.Vars[guestURL] = guest.URL()
	check.Contains(t, diagnose(env), "fail: "+guest.URL(), "refuses the API key", "BUZZ_HERMES_GUEST_API_KEY")
	env.Vars["BUZZ_HERMES_GUEST_API_KEY"] = guest.Key()
	check.Contains(t, diagnose(env), "warn: ", "does not list MCP servers")

	env.UseProvider(nil)
	hermestest.SetTools(guest, hermestest.Tools{Toolsets: []string{"todo", "web"}})
	check.Contains(t, diagnose(env), "fail: ", ": web; ", "platform_toolsets")
	env.Hermes.Kill()
	check.Contains(t, diagnose(env), "fail: "+guest.URL(), "not reachable", guestURL)

	delete(env.Vars, "BUZZ_RELAY_URL") // as under the harness
	env.Vars[guestURL] = "hermes"
	check.Contains(t, env.WantExit(1, "", "doctor").Stdout, guestURL+": expected an http or https URL")
}

func TestRelayLogsAnUnsafeGuestsHermesOnceThatIsUp(t *testing.T) {
	env, guest := newEnv(t, hermestest.Options{NoMultiplexing: true})
	env.Vars[guestURL] = guest.URL()
	env.Hermes.Kill()
	env.StartRelayMode()
	env.Hermes.StartAgain()
	env.Log.Await(t, "ERR guests are refused, because multiplexing is off.*multiplex_profiles: true")
	check.Equal(t, "the owner's answer", env.Posts.AwaitAnswer(env.Channel.Ask("", "ping")).Content, "pong")
}

func TestInitMakesTheGuestsProfileOnce(t *testing.T) {
	env, guest := newEnv(t, hermestest.Options{NoMultiplexing: true, Tools: hermestest.Tools{Plugins: map[string][]string{"crm": {"find"}}}})
	install(env)
	out := env.MustRun("", "init", "--guests").Stdout
	check.Contains(t, out, "restart Hermes", "API_SERVER_KEY, ANTHROPIC_API_KEY")
	check.Lacks(t, out, "for-the-model", env.Hermes.Key())
	check.Equal(t, "the main config.yaml", env.ReadFile(".hermes/config.yaml"), mainConfig+"gateway:\n  multiplex_profiles: true\n")
	check.Equal(t, "the profile's files", env.ListDir(".hermes/profiles/guest"), []string{".env", "config.yaml"})
	check.Contains(t, env.ReadFile(guestConfig), "provider: anthropic", "api_server: [todo, no_mcp]", `"crm"`)
	check.Lacks(t, env.ReadFile(guestConfig)+env.ReadFile(".hermes/profiles/guest/.env"), "private")
	check.Contains(t, diagnose(env), "fail: "+guest.URL(), "multiplexing is off")

	env.Hermes.Profiles.SetMultiplexing(true)
	edited := env.ReadFile(guestConfig) + "timezone: UTC\n"
	env.WriteFile(guestConfig, edited)
	out = env.MustRun("", "init", "--guests").Stdout
	check.Contains(t, out, "left as it is", "has only safe toolsets")
	check.Lacks(t, out, "restart")
	check.Equal(t, "the profile after a second init", env.ReadFile(guestConfig), edited)
	check.Contains(t, diagnose(env), "ok: "+guest.URL())

	notes := env.WriteFile("AGENTS.md", "private")
	check.Contains(t, diagnose(env), "warn: ", notes)
	env.WriteFile(guestConfig, strings.Replace(edited, ", no_mcp]", "]", 1)+"mcp_servers: {buzz: {url: x}}\n")
	check.Contains(t, diagnose(env), "fail: ", "has the MCP servers buzz", filepath.Join(env.Dir, guestConfig))
}

func TestInitChangesNothingIfItCannotMakeASafeProfile(t *testing.T) {
	env, _ := newEnv(t, hermestest.Options{})
	check.Contains(t, env.WantExit(1, "", "init", "--guests").Stderr, "a Hermes on this machine", guestURL)
	install(env)
	for _, config := range []string{"model: mine\n", "platform_toolsets: {api_server: [todo, terminal]}\n"} {
		env.WriteFile(guestConfig, config)
		check.Contains(t, env.WantExit(1, "", "init", "--guests").Stderr, "called guest already")
		check.Equal(t, "the profile", env.ReadFile(guestConfig), config)
	}
	check.Equal(t, "the main config.yaml", env.ReadFile(".hermes/config.yaml"), mainConfig)
	check.Equal(t, "doctor's finding", diagnose(env), "")
}

func TestInitDoesNotAskForMultiplexingThatItHasJustTurnedOn(t *testing.T) {
	env, _ := newEnv(t, hermestest.Options{NoMultiplexing: true})
	install(env)
	env.MustRun("", "init")
	out := env.MustRun("", "init", "--agent", "scout", "--guests").Stdout
	check.Contains(t, out, "Multiplexing is turned on", "Until then guests get no answers")
	check.Lacks(t, out, "set `gateway.multiplex_profiles")
}
