//go:build linux || darwin

package setup

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

const hermesConfig = ".hermes/config.yaml"

func hermesPort(env *testenv.Env) string { return check.Must(url.Parse(env.Hermes.URL())).Port() }

// installHermes gives the user's ~/.hermes the address and key of the fake Hermes.
func installHermes(env *testenv.Env, config string) {
	env.WriteFile(".hermes/.env", "API_SERVER_PORT="+hermesPort(env)+"\nAPI_SERVER_KEY="+env.Hermes.Key()+"\n")
	env.WriteFile(hermesConfig, config)
}

// hermesFiles returns the text of each file in ~/.hermes.
func hermesFiles(env *testenv.Env) map[string]string {
	files := map[string]string{}
	for _, name := range env.ListDir(".hermes") {
		files[name] = env.ReadFile(filepath.Join(".hermes", name))
	}
	return files
}

func TestInitFindsHermesWhereverItsAPIIsConfigured(t *testing.T) {
	const keyAndPort = "{key: '%[2]s', port: %[1]s}"
	for name, files := range map[string]map[string]string{
		"a stray line":     {".env": "pasted by mistake\r\nAPI_SERVER_PORT=%s\r\nexport API_SERVER_KEY=%s # mine\r\n"},
		"a reference":      {".env": "P=%s\nK=%s\nAPI_SERVER_PORT=${P}\nAPI_SERVER_KEY=${K}\n"},
		"under platforms":  {"config.yaml": "platforms: {api_server: {enabled: true, extra: " + keyAndPort + "}}"},
		"under gateway":    {"config.yaml": "gateway: {api_server: " + keyAndPort + "}"},
		"a profile in use": {"active_profile": "work\n%.0s%.0s", "profiles/work/.env": "API_SERVER_PORT=%s\nAPI_SERVER_KEY=%s\n"},
	} {
		t.Run(name, func(t *testing.T) {
			env := newBareEnv(t)
			for file, text := range files {
				env.WriteFile(filepath.Join(".hermes", file), fmt.Sprintf(text, hermesPort(env), env.Hermes.Key()))
			}
			// These are the guesses that an earlier version saved.
			file := env.WriteFile("env", "BUZZ_HERMES_URL=http://"+testenv.DeadAddress(t)+"\nBUZZ_HERMES_API_KEY=made-up\n")
			for _, args := range [][]string{{"init"}, {"init", "--env-file", file}} {
				saved := savedSettings(t, env.MustRun("", args...).Stdout)
				check.Equal(t, "saved", []string{saved[settings.HermesURL], saved[settings.HermesKey]}, []string{env.Hermes.URL(), env.Hermes.Key()})
			}
		})
	}
}

func TestInitSavesNoAddressOrKeyThatHermesHasNotAnsweredTo(t *testing.T) {
	env := newBareEnv(t)
	address := testenv.DeadAddress(t)
	args := []string{"init", "--hermes-url", "http://" + address, "--env-file", env.WriteFile("env", "")}
	check.Contains(t, env.WantExit(1, "", args...).Stderr, "nothing is saved", address)

	env.WriteFile(".hermes/.env", "API_SERVER_PORT="+strings.Split(address, ":")[1]+"\nAPI_SERVER_KEY=of-a-hermes-that-is-down\n")
	check.Contains(t, env.WantExit(1, "", append(args, "--yes")...).Stderr, "not complete", address)
	check.Lacks(t, env.ReadFile("env"), "BUZZ_HERMES_URL", "BUZZ_HERMES_API_KEY")
}

func TestInitChangesHermessFilesOnlyAfterAYesAndOnlyOnce(t *testing.T) {
	env := newBareEnv(t)
	const mine = "# mine\r\nmodel:   x\r\n\r\napprovals:\r\n    mode: smart   # on purpose\r\n"
	installHermes(env, mine)
	env.Vars["BUZZ_HERMES_LISTEN"] = testenv.DeadAddress(t)
	before := hermesFiles(env)
	check.Contains(t, env.MustRun("", initArgs(env)...).Stdout, "approvals.timeout: 660", "are not changed", "init --yes")
	check.Equal(t, "the files without a yes", hermesFiles(env), before)

	out := env.MustRun("", "init", "--yes").Stdout
	saved := savedSettings(t, out)
	check.Contains(t, out, "Your choice is kept", "restart Hermes", `Hermes answered: "pong"`)
	check.Lacks(t, out, saved[settings.MCPToken], env.Hermes.Key())
	check.Contains(t, env.ReadFile(hermesConfig), strings.Replace(mine, "approvals:\r\n", "approvals:\r\n    timeout: 660\r\n", 1), "mcp_servers:\r\n  buzz: {command")
	check.Equal(t, ".env", env.ReadFile(".hermes/.env"), before[".env"]+"BUZZ_MCP_TOKEN="+saved[settings.MCPToken]+"\n")
	check.Equal(t, "the backup", env.ReadFile(submatch(t, out, `(\S+config.yaml.before-buzz-[0-9-]+)`)), mine)
	check.Equal(t, "the exchange's mode", check.Must(os.Stat(saved[settings.FilesDir])).Mode().Perm(), 0o700)

	after := hermesFiles(env)
	check.Lacks(t, env.MustRun("", "init", "--yes").Stdout, "restart", "need changes")
	check.Equal(t, "the files after a second run", hermesFiles(env), after)

	console := testenv.StartConsole(env, env.Command("init", "--wait", "0"))
	console.See("your own choice: smart", "[y/N]")
	console.Press("y\n", "approvals.mode: manual", "[Y/n]")
	console.Press("\n", "Next:")
	check.Contains(t, env.ReadFile(hermesConfig), "mode: manual   # on purpose\r\n")
}

func TestInitFailsIfHermesCannotAnswer(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Script: func(hermestest.Prompt) hermestest.Reply {
		return hermestest.Reply{Status: 402}
	}}})
	check.Contains(t, env.WantExit(1, "", "init", "--yes").Stderr, "the test failed", "hermes chat")
}

func TestAnotherMachineTakesAndVerifiesWhatInitPrintsBesideHermes(t *testing.T) {
	host := newBareEnv(t)
	installHermes(host, "")
	listen := testenv.FreeAddress(t)
	host.Vars["BUZZ_HERMES_LISTEN"] = listen
	out := host.MustRun("", "init", "--yes", "--serve").Stdout
	check.Contains(t, out, "ssh -N -L "+hermesPort(host), "run `buzz-hermes-acp serve`")
	check.Contains(t, host.ReadFile(hermesConfig), `args: [mcp, "--project", "http://`+listen+`/mcp"]`)
	lines := submatch(t, out, `(?s)(BUZZ_HERMES_URL=.*?\n)\n`)

	laptop := testenv.New(t, testenv.Options{})
	laptop.ClearSettings()
	args := []string{"init", "--editors", "--connect", laptop.WriteFile("lines", lines)}
	check.Contains(t, laptop.WantExit(1, "", args...).Stderr, "nothing is saved", "serve does not work at http://"+listen)
	host.Start("serve")
	host.Log.Await(t, "listening")
	for _, token := range []string{"FILES_TOKEN=", "ACP_TOKEN="} {
		laptop.WriteFile("lines", strings.Replace(lines, token, token+"x", 1))
		check.Contains(t, laptop.WantExit(1, "", args...).Stderr, "nothing is saved")
	}

	console := testenv.StartConsole(laptop, laptop.Command("init", "--editors"))
	console.See("or those lines")
	console.Press(lines+"\n", "for files and an editor's project", "For Zed", `Hermes answered: "pong"`)
	check.Equal(t, "exit code", console.Wait(), 0)
	check.Lacks(t, console.Screen.String(), "relay")
}

func TestInitDoesNotWaitForAnAPIServerThatIsToStayOff(t *testing.T) {
	env := newBareEnv(t)
	env.WriteFile(".hermes/.env", "API_SERVER_ENABLED=false\n")
	before := hermesFiles(env)
	result := env.WantExit(1, "", "init", "--yes", "--hermes-url", "http://"+testenv.FreeAddress(t))
	check.Contains(t, result.Stderr, "cannot work without Hermes's API server")
	check.Equal(t, "Hermes's files", hermesFiles(env), before)
}

func TestNoServiceRunsAProgramThatHermesCanReplace(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give files to another user")
	}
	const nobody = 65534
	env := newBareEnv(t)
	delete(env.Vars, "BUZZ_HERMES_SAME_USER")
	address := testenv.FreeAddress(t)
	dotenv := env.WriteFile(".hermes/.env", "API_SERVER_PORT="+strings.Split(address, ":")[1]+"\nAPI_SERVER_KEY=of-a-hermes-that-is-down\n")
	check.NoError(t, os.Chown(filepath.Dir(dotenv), nobody, nobody))
	cmd := env.Command("init", "--yes", "--relay", env.Relay.URL(), "--systemd", "agent.service")
	// This is what `sudo mv` leaves.
	moved := filepath.Join(env.Dir, "moved")
	check.NoError(t, exec.Command("cp", cmd.Path, moved).Run()) // a file that this process writes may be busy in a child of another test
	cmd.Path = moved
	check.NoError(t, os.Chown(cmd.Path, nobody, nobody))
	cmd.Stderr = nil
	out, _ := cmd.CombinedOutput()
	check.Contains(t, string(out), "the service is not set up", "Hermes's user can change")
}

func TestInitSaysWhatToMountForCommandsInAContainer(t *testing.T) {
	for file, line := range map[string]string{hermesConfig: "terminal: {backend: docker}", ".hermes/.env": "TERMINAL_ENV=docker"} {
		t.Run(line, func(t *testing.T) {
			env := newBareEnv(t)
			installHermes(env, "")
			env.WriteFile(file, env.ReadFile(file)+line)
			out := env.MustRun("", "init", "--yes").Stdout
			dir := savedSettings(t, out)[settings.FilesDir]
			fix := fmt.Sprintf(`add "%s:%[1]s" to terminal.docker_volumes`, dir)
			check.Contains(t, out, fix)
			check.Contains(t, env.MustRun("", "doctor").Stdout, fix)
			config := strings.Replace(env.ReadFile(hermesConfig), "terminal: {backend: docker}", "", 1)
			env.WriteFile(hermesConfig, config+fmt.Sprintf("terminal: {backend: docker, docker_volumes: ['%s:%[1]s:rw']}\n", dir))
			check.Lacks(t, env.MustRun("", "doctor").Stdout, "docker_volumes")
		})
	}
}

func TestTheDefaultAgentGetsTheProfileThatItsURLNames(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Profiles: map[string]hermestest.Options{"work": {}}}})
	env.ClearSettings()
	installHermes(env, "model: {provider: custom, default: m}\n")
	env.Vars["BUZZ_HERMES_LISTEN"] = testenv.DeadAddress(t)
	env.MustRun("", append(initArgs(env), "--yes", "--hermes-url", env.Hermes.URL()+"/p/work")...)
	const own = ".hermes/profiles/work/config.yaml"
	check.Contains(t, env.ReadFile(hermesConfig), "multiplex_profiles: true", "buzz: {command", "disabled_toolsets: [buzz]")
	check.Contains(t, env.ReadFile(own), "mode: manual", "buzz: {command", "disabled_toolsets: [session_search]")
	check.Lacks(t, env.MustRun("", "init", "--yes").Stdout, "need changes")

	env.WriteFile(own, strings.Replace(env.ReadFile(own), "buzz: {command", "other: {command", 1))
	check.Contains(t, env.WantExit(1, "", "doctor").Stdout, "this program's tools: not set", filepath.Join("work", "config.yaml"))
}

func TestInitAsksBeforeItMakesAProfile(t *testing.T) {
	env := newBareEnv(t)
	installHermes(env, "model: {provider: custom, default: m}\n")
	before := env.ReadFile(hermesConfig)
	console := testenv.StartConsole(env, env.Command("init", "--editors", "--hermes-url", env.Hermes.URL()+"/p/wrok"))
	console.See("Hermes has no profile wrok", "Set the profile up?")
	console.Press("n\n", "name another with --hermes-url")
	check.Equal(t, "exit code", console.Wait(), 1)
	check.Equal(t, "config.yaml", env.ReadFile(hermesConfig), before)
	check.Equal(t, "profiles", env.ListDir(".hermes/profiles"), nil)
}

func TestInitSaysToTurnTheAPIServerOnBeforeAProfileIsNamed(t *testing.T) {
	env := newBareEnv(t)
	env.WriteFile(hermesConfig, "")
	base := "http://" + testenv.FreeAddress(t)
	check.Contains(t, env.WantExit(1, "", "init", "--yes", "--hermes-url", base+"/p/work").Stderr, "init --hermes-url "+base+"`")
}

// Without sudo, the command would set up a second agent.
func TestUnderSudoTheCommandsThatInitAdvisesHaveSudo(t *testing.T) {
	env := newBareEnv(t)
	check.Contains(t, env.MustRun("", initArgs(env)...).Stdout, "`buzz-hermes-acp init --auth-tag")
	env.Vars["SUDO_USER"] = "no-such-user"
	hasSudo := strings.Contains(env.MustRun("", initArgs(env)...).Stdout, "`sudo buzz-hermes-acp init --auth-tag")
	check.Equal(t, "the advice has sudo", hasSudo, os.Geteuid() == 0)
}

// A Hermes in a container keeps its process id.
func TestInitNoticesARestartAfterWhichHermesHasTheSameProcessID(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{PID: 1}})
	env.ClearSettings()
	installHermes(env, "")
	env.Vars["BUZZ_HERMES_LISTEN"] = testenv.DeadAddress(t)
	console := testenv.StartConsole(env, env.Command("init", "--yes", "--serve", "--wait", "5m"))
	console.See("Waiting for that")
	// A Hermes that goes down between two calls does not tell its process id, and has not restarted either.
	var unanswered atomic.Int32
	env.Hermes.SetFault(func(r *http.Request) hermestest.Fault {
		if r.URL.Path != "/health/detailed" {
			return hermestest.Fault{}
		}
		unanswered.Add(1)
		return hermestest.Fault{Status: http.StatusBadRequest}
	})
	check.Eventually(t, "init to ask again, or to go on", func() bool { return unanswered.Load() > 3 || len(env.Hermes.Runs()) > 0 })
	check.Equal(t, "turns before the restart", len(env.Hermes.Runs()), 0)
	env.Hermes.Kill()
	env.Hermes.SetFault(nil)
	time.Sleep(3 * time.Second) // Hermes takes longer to start, and init asks twice a second
	env.Hermes.StartAgain()
	console.See(`Hermes answered: "pong"`)
}
