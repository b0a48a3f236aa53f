//go:build e2e && linux

package setup

import (
	"bytes"
	"cmp"
	"fmt"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// stockConfig has a model, and turns off what would download anything.
const stockConfig = `model: {provider: custom, default: %s, base_url: %q, api_key: scripted-key, context_length: %d}
security: {tirith_enabled: false, allow_lazy_installs: false}
model_catalog: {enabled: false}
`

const reminder = "Time to stretch."

// newcomerScript does what the last order in its input says, and then repeats the tools' results.
func newcomerScript(chart string) hermestest.Script {
	return func(p hermestest.Prompt) hermestest.Reply {
		call := func(name string, args map[string]any) hermestest.Reply {
			if strings.HasPrefix(name, "mcp__") && slices.Contains(p.Tools, "tool_call") { // from 0.20 on, MCP tools are behind this one
				name, args = "tool_call", map[string]any{"name": name, "arguments": args}
			}
			return hermestest.Reply{Calls: []hermestest.Call{{Name: name, Args: args}}}
		}
		pdf := regexp.MustCompile(`/\S+/q3\.pdf`).FindString(p.Input)
		switch order := p.Input[max(0, strings.LastIndex(p.Input, "order:")):]; {
		case strings.HasPrefix(order, "order:fire"):
			return hermestest.Say(reminder)
		case strings.HasPrefix(order, "order:chart") && p.Round == 0:
			return hermestest.Shell(fmt.Sprintf("cat %s && cp %s %s/chart.png", pdf, chart, filepath.Dir(filepath.Dir(pdf))))
		case strings.HasPrefix(order, "order:chart"):
			return hermestest.Say(p.ToolResults[0], "\nMEDIA:chart.png")
		case p.Round > 0:
			return hermestest.Say(strings.Join(p.ToolResults, " "))
		case strings.HasPrefix(order, "order:clean"):
			return hermestest.Shell("rm -rf ./scratch && echo removed-it")
		case strings.HasPrefix(order, "order:remind"):
			return call("cronjob", map[string]any{
				"action": "create", "schedule": time.Now().Add(5 * time.Second).Format(time.RFC3339), "prompt": "order:fire",
				"enabled_toolsets": []string{"todo", "session_search"},
			})
		case strings.HasPrefix(order, "order:project"):
			return call("mcp__buzz__project_read", map[string]any{"path": "notes.txt", "token": regexp.MustCompile(`bzp_[\w-]+`).FindString(p.System + p.Input)})
		case strings.HasPrefix(order, "order:read"):
			return call("mcp__buzz__read_channel", map[string]any{"token": regexp.MustCompile(`bzt_[\w-]+`).FindString(p.System)})
		}
		return hermestest.Say("ready")
	}
}

// newStockEnv returns a home with no settings, in which a Hermes is installed that has only a model.
func newStockEnv(t *testing.T) (*testenv.Env, *hermestest.Model) {
	env := testenv.New(t, testenv.Options{})
	env.ClearSettings()
	delete(env.Vars, sameUser)
	model := hermestest.StartModel(newcomerScript(env.WriteFile("plot.png", string(testenv.PNG(32)))))
	t.Cleanup(model.Close)
	env.WriteFile(hermesConfig, fmt.Sprintf(stockConfig, hermestest.DefaultModel, model.URL(), llmtest.ContextLength))
	return env, model
}

func startGateway(env *testenv.Env) {
	gateway := exec.Command(testenv.RequireVariable(env.T, "HERMES_BIN"), "gateway", "run")
	gateway.Dir, gateway.Env = env.Dir, []string{"PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "HOME=" + env.Dir}
	env.StartCommand(gateway)
}

// The relay is the real one if that is named. Hermes starts before the agent, as init has it do.
func TestInitAloneSetsUpAStockRealHermes(t *testing.T) {
	env, model := newStockEnv(t)
	relayURL := cmp.Or(os.Getenv(relaytest.RealURLVariable), env.Relay.URL())
	owner, name := env.ConnectOwner(relayURL), "general-"+string(env.Owner.Public()[:8])
	channel := check.Must(relaytest.CreateChannel(t.Context(), owner.Client, env.Owner, relaytest.Channel{Name: name, Open: true}))

	// Only the ports are given, so that the test disturbs no other Hermes, and a file of settings, so that it installs no service.
	env.Vars["BUZZ_HERMES_LISTEN"] = testenv.FreeAddress(t)
	console := testenv.StartConsole(env, env.Command("init", "--hermes-url", "http://"+testenv.FreeAddress(t), "--env-file", "agent.env"))
	console.See("It does not answer", "relay's URL")
	console.Press(relayURL+"\n", "Accept the risk")
	console.Press("y\n", "Paste the tag")
	env.Posts.Author = agentIn(t, console.Screen.String())
	console.Press(env.Owner.Public().Npub()+"\n", "Make these changes?")
	console.Press("\n", "outside your team")
	console.Press("y\n", "start or restart Hermes", "Waiting")
	startGateway(env)
	awaitSlowly(t, "Hermes to start", func() bool { return strings.Contains(console.Screen.String(), "An open channel") })
	console.Press(name+"\n", "nothing for no team")
	console.Press("\n", "a test answer")
	awaitSlowly(t, "init to end", func() bool { return strings.Contains(console.Screen.String(), "Next: run") })
	t.Log(console.Screen.String())
	check.Contains(t, console.Screen.String(), "has only safe toolsets", `Hermes answered: "ready"`)
	check.Lacks(t, console.Screen.String(), "has not started")

	config := env.ReadFile(hermesConfig)
	check.Lacks(t, env.MustRun("", "init", "--yes", "--env-file", "agent.env").Stdout, "need changes", "restart")
	check.Equal(t, "config.yaml after a second run", env.ReadFile(hermesConfig), config)
	env.StartRelayMode("--env-file", "agent.env")
	useEverything(env, owner, channel, model)
}

// The other machine is another home directory. One entry in Hermes reaches the tools of both.
func TestInitJoinsARealHermesOnAnotherMachine(t *testing.T) {
	host, model := newStockEnv(t)
	host.Vars["BUZZ_HERMES_LISTEN"] = testenv.FreeAddress(t)
	console := testenv.StartConsole(host, host.Command("init", "--hermes-url", "http://"+testenv.FreeAddress(t), "--env-file", "host.env"))
	console.See("relay's URL")
	console.Press("\n", "on another machine?")
	console.Press("y\n", "for an SSH tunnel")
	console.Press("\n", "a Buzz agent")
	console.Press("127.0.0.1\n", "Make these changes?")
	console.Press("\n", "Waiting")
	startGateway(host)
	awaitSlowly(t, "init to end", func() bool { return strings.Contains(console.Screen.String(), "Next: run") })
	t.Log(console.Screen.String())
	host.Start("serve", "--env-file", "host.env")
	host.Log.Await(t, "listening")

	other := testenv.New(t, testenv.Options{})
	other.ClearSettings()
	lines := other.WriteFile("lines", console.Screen.String())
	out := other.MustRun("", "init", "--yes", "--connect", lines, "--relay", other.Relay.URL(), "--owner", other.Owner.Public().Npub()).Stdout
	check.Contains(t, out, "for files and an editor's project", `Hermes answered: "ready"`)
	notes := other.WriteFile("project/notes.txt", "only on the laptop")
	check.Contains(t, other.MustRun("", "chat", "--project", filepath.Dir(notes), "order:project").Stdout, "only on the laptop")

	other.Posts.Author = agentIn(t, out)
	other.Relay.AddBot(other.Channel.ID, other.Posts.Author)
	other.StartRelayMode()
	useEverything(other, other.ConnectOwner(other.Relay.URL()), other.Channel.ID, model)
}

// useEverything has a reminder, an approval, a Buzz tool, a PDF in and a chart out.
func useEverything(env *testenv.Env, owner *testenv.OwnerClient, channel nostr.ChannelID, model *hermestest.Model) {
	t := env.T
	ask := func(text string, tags ...nostr.Tag) nostr.Event {
		e := testenv.Message(channel, "", text, env.Posts.Author)
		e.Tags = append(e.Tags, tags...)
		return owner.Publish(e)
	}
	wantAnswer(env, owner, ask("order:remind me"), "job_id")
	prompts := model.Prompts()
	prompt := prompts[len(prompts)-1]
	check.Contains(t, prompt.System, "Your answers are shown as Markdown.")
	check.Lacks(t, prompt.System, "No markdown formatting")
	check.Contains(t, fmt.Sprint(prompt.Tools), "terminal", "memory", "delegate_task")
	check.Lacks(t, fmt.Sprint(prompt.Tools), "session_search", "clarify")

	risky := ask("order:clean")
	owner.Publish(testenv.Reaction(awaitReply(env, owner, risky, "notice", "approval"), "✅"))
	wantAnswer(env, owner, risky, "removed-it")
	wantAnswer(env, owner, ask("order:read"), "order:remind me")

	pdf := check.Must(owner.Client.Media.Upload(t.Context(), "q3.pdf", []byte("%PDF-1.4\n% sales rose\n%%EOF\n")))
	answer := wantAnswer(env, owner, ask("order:chart", pdf.Tag()), "sales rose")
	files := owner.Client.Media.Attachments(&answer)
	if len(files) != 1 {
		t.Fatalf("attached: %+v to %q", files, answer.Content)
	}
	check.Must(png.Decode(bytes.NewReader(check.Must(owner.Client.Media.Download(t.Context(), files[0], 1<<20)))))

	posts := env.Posts.Filter(nostr.KindMessage)
	posts.Channels = []nostr.ChannelID{channel}
	awaitSlowly(t, "the reminder", func() bool {
		return slices.ContainsFunc(owner.Query(posts), func(e nostr.Event) bool { return strings.Contains(e.Content, reminder) })
	})
	for _, p := range model.Prompts() { // one of them is the job's, which has asked for that tool
		check.Lacks(t, fmt.Sprint(p.Tools), "session_search")
	}
}

// awaitSlowly allows for Hermes's start on a busy machine, and for its scheduler, which ticks once a minute.
func awaitSlowly(t testenv.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(4 * time.Minute); !done(); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
