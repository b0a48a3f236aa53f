//go:build e2e

package acp_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func setting(t *testing.T, name string) string {
	if os.Getenv(name) == "" {
		t.Fatalf("%s is not set; make e2e sets it", name)
	}
	return os.Getenv(name)
}

// commandModel is a model that does as it is told: "run COMMAND", "edit FILE", or else it repeats itself.
func commandModel(p hermestest.Prompt) hermestest.Reply {
	use := func(tool string, args object) hermestest.Reply {
		return hermestest.Reply{Reasoning: "Next, " + tool + ".", Calls: []hermestest.Call{{Name: tool, Args: args}}}
	}
	var rounds []hermestest.Reply
	switch verb, rest, _ := strings.Cut(p.Input, " "); verb {
	case "run":
		rounds = append(rounds, hermestest.Shell(rest))
	case "edit":
		rounds = append(rounds,
			use("todo", object{"todos": []object{{"id": "1", "content": "Write the file", "status": "in_progress"}}}),
			use("write_file", object{"path": rest, "content": "old line\n"}),
			use("patch", object{"mode": "replace", "path": rest, "old_string": "old", "new_string": "new"}),
			hermestest.Shell("cat "+rest))
	}
	if p.Round < len(rounds) {
		return rounds[p.Round]
	}
	said := []string{p.Model, " heard"}
	for _, m := range p.History {
		if m.Role == "user" {
			said = append(said, " "+m.Content+",")
		}
	}
	return hermestest.Say(append(said, " "+p.Input)...)
}

// userMachine is a user's machine, with a home of its own.
type userMachine struct {
	t            *testing.T
	home, agent  string
	modules, log string
	env          []string
}

func newUserMachine(t *testing.T, settings ...string) *userMachine {
	d := &userMachine{t: t, home: t.TempDir(), agent: setting(t, "BUZZ_HERMES_BIN"), modules: filepath.Join(setting(t, "ACP_NODE_DIR"), "node_modules")}
	d.log = filepath.Join(d.home, "wire.log")
	d.env = slices.Concat(settings, []string{
		"HOME=" + d.home, "XDG_CONFIG_HOME=" + d.home, "BUZZ_HERMES_STATE_DIR=" + filepath.Join(d.home, "state"),
		"BUZZ_HERMES_LOG_FILE=" + d.log, "BUZZ_HERMES_KEEPALIVE=1s", "LOG_LEVEL=error", "ACP_NODE_DIR=" + filepath.Dir(d.modules),
		"PATH=" + filepath.Join(d.modules, ".bin") + string(os.PathListSeparator) + os.Getenv("PATH"),
	})
	return d
}

// run runs a Node program. Its exit status must be as given.
func (d *userMachine) run(status int, program string, args ...string) (stdout, stderr string) {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), 2*time.Minute)
	defer cancel()
	var out, errs bytes.Buffer
	cmd := exec.CommandContext(ctx, filepath.Join(d.modules, ".bin", program), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = d.home, d.env, &out, &errs, time.Second
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		d.t.Fatalf("%s %q: %v\n%s\n%s", program, args, err, &out, &errs)
	}
	return out.String(), errs.String()
}

// acpx returns what a user of acpx sees, and fails if acpx rejected a frame.
func (d *userMachine) acpx(status int, args ...string) string {
	d.t.Helper()
	stdout, stderr := d.run(status, "acpx", append([]string{"--agent", d.agent, "--ttl", "1"}, args...)...)
	check.Lacks(d.t, stderr, "Error handling")
	return strings.TrimSpace(stdout)
}

// validate checks the wire log against the SDK's schema, since its clients forgive bad optional fields.
func (d *userMachine) validate(version string) {
	published, err := loadSchemas(filepath.Join(d.modules, "@agentclientprotocol", "sdk", "schema", version, "schema.json"))
	check.NoError(d.t, err)
	log, err := os.ReadFile(d.log)
	check.NoError(d.t, err)
	var requests string
	var frames []json.RawMessage
	for line := range strings.Lines(string(log)) {
		switch frame := gjson.Get(line, "frame"); {
		case frame.Get("method").Str == "initialize": // another process, whose ids start again
			published.validate(d.t, requests, frames)
			requests, frames = frame.Raw+"\n", nil
		case gjson.Get(line, "from").Str == "client":
			requests += frame.Raw + "\n"
		case frame.Exists():
			frames = append(frames, json.RawMessage(frame.Raw))
		}
	}
	check.Equal(d.t, "frames were logged", len(frames) > 0, true)
	published.validate(d.t, requests, frames)
}

func TestRealClientsOnRealHermes(t *testing.T) {
	hermes, err := hermestest.StartReal(t.Context(), hermestest.RealOptions{Bin: setting(t, "HERMES_BIN"), Dir: t.TempDir(), Script: commandModel})
	check.NoError(t, err)
	defer hermes.Close()
	settings := []string{"BUZZ_HERMES_URL=" + hermes.URL(), "BUZZ_HERMES_API_KEY=" + hermes.Key(), "BUZZ_HERMES_CONTEXT_LENGTH=128000"}
	dirToRemove := func(t *testing.T, name string) (gone func() bool) {
		dir := filepath.Join(hermes.WorkDir(), name)
		check.NoError(t, os.Mkdir(dir, 0o700))
		return func() bool {
			_, err := os.Stat(dir)
			return os.IsNotExist(err)
		}
	}

	t.Run("acpx runs a turn and switches model", func(t *testing.T) {
		d := newUserMachine(t, settings...)
		check.Equal(t, "the answer alone", d.acpx(0, "--format", "quiet", "exec", "hello"), "scripted heard hello")
		check.Equal(t, "another model", d.acpx(0, "--format", "quiet", "--model", "fast", "exec", "hi"), "scripted-fast heard hi")
		check.Contains(t, d.acpx(0, "exec", "run sleep 3; echo rested"), "sleep 3", "(completed)")
		d.validate("v1")
	})

	t.Run("acpx denies and allows", func(t *testing.T) {
		const denied = 5 // acpx's exit status
		d, gone := newUserMachine(t, settings...), dirToRemove(t, "acpx")
		// By default acpx allows by itself what looks like reading.
		for _, mode := range []string{"--deny-all", "--approve-reads"} {
			d.acpx(denied, mode, "exec", "run cat /dev/null; rm -rf ./acpx")
			check.Equal(t, "removed with "+mode, gone(), false)
		}
		d.acpx(0, "--approve-all", "exec", "run rm -rf ./acpx")
		check.Equal(t, "removed", gone(), true)
		d.validate("v1")
	})

	t.Run("acpx resumes in a new process", func(t *testing.T) {
		d := newUserMachine(t, settings...)
		d.acpx(0, "sessions", "new")
		defer d.acpx(0, "sessions", "close")
		check.Equal(t, "first", d.acpx(0, "--format", "quiet", "prompt", "one"), "scripted heard one")
		check.Eventually(t, "the agent to exit", func() bool { return !strings.Contains(d.acpx(0, "status"), "status: running") })
		check.Equal(t, "second", d.acpx(0, "--format", "quiet", "prompt", "two"), "scripted heard one, two")
		log, err := os.ReadFile(d.log)
		check.NoError(t, err)
		check.Equal(t, "sessions made", strings.Count(string(log), `"session/new"`), 1)
		check.Equal(t, "sessions resumed", strings.Count(string(log), `"session/resume"`), 2)
		d.validate("v1")
	})

	for _, version := range []string{"1", "2"} {
		t.Run("the TypeScript SDK speaks version "+version, func(t *testing.T) {
			d, gone := newUserMachine(t, settings...), dirToRemove(t, "v"+version)
			script, err := filepath.Abs("testdata/sdk-client.mjs")
			check.NoError(t, err)
			stdout, stderr := d.run(0, "node", script, version, d.agent)
			check.Equal(t, "rejected frames", stderr, "")
			live, replayed, _ := strings.Cut(stdout, `{"listed":["edit v`+version+`.txt"]}`)
			for _, updates := range []string{live, replayed} {
				check.Contains(t, updates, `"content":"Write the file"`, `-old line\n+new line`, `"rawInput":{"command":"cat v`, "new line", "Next, patch.", "scripted-fast")
			}
			check.Contains(t, live, `"name":"status"`, `{"permission":"rm -rf ./v`+version+`"}`)
			check.Contains(t, live, `"usage_update"`, `"used":110`, `"size":128000`)
			check.Equal(t, "stop reasons", gjson.Get(live, "..#.ended").Raw, `["end_turn","end_turn","end_turn","cancelled"]`)
			check.Equal(t, "removed", gone(), true)
			d.validate("v" + version)
		})
	}
}

func TestRealMCPServerIsCalledOnlyWithPermission(t *testing.T) {
	model := hermestest.StartModel(func(p hermestest.Prompt) hermestest.Reply {
		if i := slices.IndexFunc(p.Tools, func(name string) bool { return strings.HasSuffix(name, "greet") }); i >= 0 && p.Round == 0 {
			return hermestest.Reply{Calls: []hermestest.Call{{Name: p.Tools[i], Args: object{"name": p.Input}}}}
		}
		return hermestest.Say(p.ToolResults...)
	})
	defer model.Close()
	d := newUserMachine(t, "BUZZ_AGENT_BASE_URL="+model.URL(), "BUZZ_AGENT_API_KEY="+testSecret, "BUZZ_AGENT_MODEL="+hermestest.DefaultModel)
	cmd := exec.Command(d.agent)
	cmd.Env, cmd.Stderr = d.env, t.Output()
	client, err := acptest.Spawn(cmd)
	check.NoError(t, err)
	defer client.Kill()
	p := &testClient{Client: client, t: t, ctx: t.Context()}
	p.OnRequest(func(_ string, params json.RawMessage) any {
		if strings.Contains(gjson.GetBytes(params, "toolCall.title").Str, "Ann") {
			return choose("allow_once")
		}
		return choose("deny")
	})
	script, err := filepath.Abs("testdata/mcp_server.py")
	check.NoError(t, err)
	check.NoError(t, p.InitEditor(p.ctx))
	id := p.call("session/new", object{"cwd": d.home, "mcpServers": []object{{
		"name": "greeter", "command": filepath.Join(filepath.Dir(setting(t, "HERMES_BIN")), "python"),
		"args": []string{script}, "env": []object{{"name": "GREETING", "value": "Howdy"}},
	}}}).Get("sessionId").Str
	p.say(id, "Ann")
	p.say(id, "Bob")
	check.Contains(t, p.Text(id), "Howdy, Ann; no key")
	check.Lacks(t, p.Text(id), "Howdy, Bob")
	check.Equal(t, "requests", strings.Count(p.transcript(), "session/request_permission"), 2)
	check.NoError(t, p.Close())
	d.validate("v1")
}
