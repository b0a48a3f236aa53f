package setup

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

const sameUser = string(settings.SameUser)

func TestRelayAndServeRefuseAKeyThatHermesCanRead(t *testing.T) {
	env := newEnv(t)
	delete(env.Vars, sameUser)
	delete(env.Vars, "BUZZ_HERMES_DEBUG")
	env.EnableEndpoints()
	env.Vars["BUZZ_HERMES_LISTEN"] = "127.0.0.1:0"
	for _, command := range []string{"relay", "serve"} {
		check.Contains(t, env.WantExit(1, "", command).Stderr, "can read the agent's key", "sudo buzz-hermes-acp init", sameUser)
	}
	check.Equal(t, "calls to the relay", env.Relay.Calls(), 0)
	names, text := diagnose(env, "fail")
	check.Equal(t, "failed", names, []string{"key"})
	check.Contains(t, text, "sudo buzz-hermes-acp init", sameUser)

	asked := env.Channel.Ask("", "under the harness")
	env.Spawn().Handle(asked)
	check.Equal(t, "the answer", env.Posts.AwaitAnswer(asked).Content, "pong")
	env.UseProvider(nil)
	env.StartRelayMode()
}

// reservePort returns a bound socket and its URL. It keeps the port for this test, and takes no connection until it listens.
func reservePort(t *testing.T) (socket int, url string) {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	check.NoError(t, err)
	t.Cleanup(func() { syscall.Close(socket) })
	check.NoError(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte(net.IPv4(127, 0, 0, 1).To4())}))
	address, err := syscall.Getsockname(socket)
	check.NoError(t, err)
	return socket, fmt.Sprint("http://127.0.0.1:", address.(*syscall.SockaddrInet4).Port)
}

func TestTheKeyIsGuardedWhenHermesStartsSecond(t *testing.T) {
	env := newEnv(t)
	delete(env.Vars, sameUser)
	socket, url := reservePort(t)
	env.Vars["BUZZ_HERMES_URL"] = url

	env.WriteFile(".hermes/config.yaml", "")
	check.Contains(t, env.WantExit(1, "", "init", "--yes", "--env-file", "new.env").Stdout, "--same-user")
	check.Equal(t, "Hermes's files", env.ListDir(".hermes"), []string{"config.yaml"})
	writeHermesHome(env, "approvals: {mode: manual}")
	check.Contains(t, env.WantExit(1, "", "relay").Stderr, "can read the agent's key")

	check.NoError(t, os.RemoveAll(filepath.Join(env.Dir, ".hermes")))
	relay := env.StartRelayMode()
	check.NoError(t, syscall.Listen(socket, 1))
	check.Equal(t, "exit code", relay.Wait(), 1)
	check.Contains(t, env.Log.String(), "can read the agent's key", sameUser)
}

func TestInitRecommendsNoCommandThatWouldRefuse(t *testing.T) {
	env := newBareEnv(t)
	delete(env.Vars, sameUser)
	for _, args := range [][]string{initArgs(env), initArgs(env, "--systemd", "agent.service")} {
		out := env.MustRun("", args...).Stdout
		check.Contains(t, out, "Hermes can read the agent's key", "Keep the key from Hermes", "`buzz-hermes-acp init --same-user`")
		check.Lacks(t, out, "run `buzz-hermes-acp relay`", "systemctl enable")
		check.Equal(t, "saved", savedSettings(t, out)[settings.SameUser], "")
	}
	check.Contains(t, env.MustRun("", "init", "--same-user").Stdout, "run `buzz-hermes-acp relay`")
	env.StartRelayMode()
}

func TestAProcessOfTheSameUserCannotReadOurEnvironment(t *testing.T) {
	env := newEnv(t)
	dir, err := os.MkdirTemp("", "unprivileged") // the test's own directory is closed to other users
	check.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	program, err := os.ReadFile(env.Bin)
	check.NoError(t, err)
	env.Bin, env.Dir = filepath.Join(dir, "program"), dir
	check.NoError(t, os.Chmod(dir, 0o777))
	syscall.ForkLock.RLock() // a child that is forked meanwhile would keep the file open for writing
	err = os.WriteFile(env.Bin, program, 0o755)
	syscall.ForkLock.RUnlock()
	check.NoError(t, err)
	env.ClearSettings()
	env.Vars["BUZZ_HERMES_URL"], env.Vars["BUZZ_HERMES_LISTEN"], env.Vars["BUZZ_PRIVATE_KEY"] = env.Hermes.URL(), "127.0.0.1:0", env.Agent.Nsec()

	unprivileged := func(cmd *exec.Cmd) *exec.Cmd {
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 54321, Gid: 54321}}
		}
		return cmd
	}
	environOf := func(p *testenv.Process) string {
		out, _ := unprivileged(exec.Command("cat", fmt.Sprintf("/proc/%d/environ", p.Cmd.Process.Pid))).CombinedOutput()
		return string(out)
	}
	plain := unprivileged(exec.Command("sleep", "600"))
	plain.Env = []string{"SEEN=yes"}
	ordinary := env.StartCommand(plain)
	check.Eventually(t, "an ordinary environment to be read", func() bool { return environOf(ordinary) == "SEEN=yes\x00" })

	cmd := unprivileged(env.Command("serve"))
	cmd.Stderr = env.Log
	server := &testenv.Server{Process: env.StartCommand(cmd), Address: env.Log.Await(t, `listening address=(\S+)`)[1]}
	seen := environOf(server.Process)
	check.Contains(t, seen, "/environ: ")
	check.Lacks(t, seen, env.Agent.Nsec())
	page := server.Metrics()
	check.Matches(t, page, `(?m)^process_open_fds [1-9]`)
	check.Matches(t, page, `(?m)^process_io_read_syscalls_total [1-9]`)
	check.Lacks(t, env.Log.String(), "ERROR")
}
