package localhermes

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// listenAs has a process called name hold a listening socket, with the given environment, and returns the port.
func listenAs(t *testing.T, name string, env ...string) int {
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check.NoError(t, err)
	defer socket.Close()
	file, err := socket.File()
	check.NoError(t, err)
	defer file.Close()
	program := filepath.Join(t.TempDir(), name)
	check.NoError(t, os.Symlink("/bin/sh", program))
	cmd := exec.Command(program, "-c", "echo; read line", "gateway")
	cmd.Env, cmd.ExtraFiles = append([]string{"HERMES_MANAGED_DIR=" + t.TempDir()}, env...), []*os.File{file}
	stdin, err := cmd.StdinPipe()
	check.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	check.NoError(t, err)
	check.NoError(t, cmd.Start())
	t.Cleanup(func() { stdin.Close(); _ = cmd.Wait() })
	_, err = stdout.Read(make([]byte, 1)) // it has started
	check.NoError(t, err)
	return socket.Addr().(*net.TCPAddr).Port
}

func TestTheListenerDecidesWhoseConfigurationCounts(t *testing.T) {
	theirs := newHome(t, files{"config.yaml": "approvals: {mode: off}"})
	for _, c := range []struct {
		program, key string
		place        Place
		mode         string
		exposed      bool
	}{
		{"hermes", "ours", Here, "off", true},
		{"ssh", "ours", Elsewhere, "unknown", false},
		{"docker-proxy", "ours", Forwarded, "smart", false},
		{"nginx", "ours", Forwarded, "smart", true},
		{"nginx", "another", Forwarded, "unknown", false},
		{"stranger", "ours", Here, "smart", true},
		{"stranger", "another", Here, "unknown", true},
	} {
		port := listenAs(t, c.program, "HERMES_HOME="+theirs["HERMES_HOME"])
		ours := newHome(t, files{"config.yaml": "approvals: {mode: smart}", ".env": fmt.Sprint("API_SERVER_KEY=ours\nAPI_SERVER_PORT=", port)})
		found, mode := (&Finder{URL: fmt.Sprint("http://127.0.0.1:", port), Key: c.key, Env: ours}).Find(), "unknown"
		if config := found.Config(); config != nil {
			mode = string(config.Mode())
		}
		exposed := found.Exposure(nostr.GenerateKey(), nil) != ""
		check.Equal(t, c.program+" with key "+c.key, []any{found.Place, mode, exposed}, []any{c.place, c.mode, c.exposed})
	}
}

func TestAnotherUserReadsWhatTheModeBitsAllow(t *testing.T) {
	dir, err := os.MkdirTemp("", "key") // the test's own directory is closed to other users
	check.NoError(t, err)
	defer os.RemoveAll(dir)
	file, key := filepath.Join(dir, "key"), nostr.GenerateKey()
	check.NoError(t, os.WriteFile(file, nil, 0o600))
	for _, c := range []struct {
		dir, file os.FileMode
		group     int
		exposed   bool
	}{
		{0o755, 0o600, os.Getegid(), false},
		{0o755, 0o644, -2, true},
		{0o700, 0o644, -2, false},
		{0o755, 0o640, -2, false},
		{0o710, 0o640, os.Getegid(), true},
	} {
		check.NoError(t, os.Chmod(dir, c.dir))
		check.NoError(t, os.Chmod(file, c.file))
		other := Hermes{User: &User{ID: os.Geteuid() + 54321, Groups: []int{c.group}}}
		check.Equal(t, fmt.Sprint(c), other.Exposure(key, []string{file}) != "", c.exposed)
	}
	env := newHome(t, files{".env": "BUZZ_PRIVATE_KEY=" + key.Nsec()})
	other := Hermes{User: &User{ID: os.Geteuid() + 54321}, home: &home{dir: env["HERMES_HOME"], env: env}}
	check.Contains(t, other.Exposure(key, nil), "its own environment")
}

func TestYoloIsAChoiceOnlyWhereItIsWrittenOut(t *testing.T) {
	const on = "HERMES_YOLO_MODE=1"
	for _, c := range []struct {
		environment, dotEnv string
		yolo, inherited     bool
	}{
		{"A=1", "", false, false},
		{on, "", true, true},
		{on, on, true, false},
		{"A=1", on, true, false},
		{on, "HERMES_YOLO_MODE=0", false, false},
	} {
		theirs := newHome(t, files{"config.yaml": "approvals: {mode: manual}", ".env": c.dotEnv})
		port := listenAs(t, "hermes", "HERMES_HOME="+theirs["HERMES_HOME"], c.environment)
		config := (&Finder{URL: fmt.Sprint("http://127.0.0.1:", port)}).Find().Config()
		check.Equal(t, fmt.Sprint(c), []bool{config.Yolo(), config.InheritsYolo}, []bool{c.yolo, c.inherited})
	}
	ours := newHome(t, files{})
	ours[yoloVariable] = "1"
	check.Equal(t, "inherited by this program, and not by Hermes", OwnConfig(ours).InheritsYolo, false)
}
