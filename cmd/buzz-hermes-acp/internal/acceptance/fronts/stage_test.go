// Package fronts uses the real binary as people do: in a terminal, through the HTTP doors and for jobs.
package fronts

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	webhookToken = "webhook-token-0123456789"
	acpToken     = "acp-token-0123456789"
	mcpToken     = "mcp-token-0123456789"

	// csv has what a careless front end would change: CRLF, quotes, and no line break at the end.
	csv = "city,note\r\nZürich,\"a, \"\"b\"\"\"\r\n東京,<&>"
)

type (
	prompt = hermestest.Prompt
	reply  = hermestest.Reply
	args   = map[string]any
)

// stage adds to the rig what the tests of this package share.
type stage struct {
	*rig.Stage
	prompts func() []prompt // what the model has been asked
}

// onHermes sets a stage with a fake Hermes.
func onHermes(t *testing.T, script hermestest.Script) *stage {
	t.Parallel()
	s := rig.NewStage(t, hermestest.Options{Script: script}, relaytest.Options{})
	return &stage{s, s.Hermes.Prompts}
}

// onProvider sets a stage whose backend is a direct provider.
func onProvider(t *testing.T, script hermestest.Script) *stage {
	s, model := onHermes(t, nil), hermestest.StartModel(script)
	t.Cleanup(model.Close)
	delete(s.Env, "BUZZ_HERMES_URL")
	delete(s.Env, "BUZZ_HERMES_API_KEY")
	s.Env["BUZZ_AGENT_BASE_URL"], s.Env["BUZZ_AGENT_API_KEY"], s.Env["BUZZ_AGENT_MODEL"] = model.URL(), "provider-key", hermestest.DefaultModel
	s.prompts = model.Prompts
	return s
}

var backends = map[string]func(*testing.T, hermestest.Script) *stage{"hermes": onHermes, "provider": onProvider}

func says(text string) hermestest.Script { return func(prompt) reply { return hermestest.Say(text) } }

func echo(p prompt) reply { return hermestest.Say("heard <" + p.Input + ">") }

func use(tool string, a args) reply { return reply{Calls: []hermestest.Call{{Name: tool, Args: a}}} }

// obedient runs the commands of "run A, B", waits for ever on "wait", and echoes anything else.
func obedient(p prompt) reply {
	list, run := strings.CutPrefix(p.Input, "run ")
	switch commands := strings.Split(list, ", "); {
	case p.Input == "wait":
		return reply{Wait: make(chan struct{})}
	case !run:
		return echo(p)
	case p.Round < len(commands):
		return hermestest.Shell(commands[p.Round])
	}
	return hermestest.Say("finished")
}

// block returns a delivery block of names and contents, in turn.
func block(files ...string) string {
	var entries []args
	for i := 0; i < len(files); i += 2 {
		entries = append(entries, args{"name": files[i], "content": files[i+1]})
	}
	return "<arc402_delivery>" + encode(args{"files": entries}) + "</arc402_delivery>"
}

func encode(value any) string {
	text, _ := json.Marshal(value) // tests pass only what encodes
	return string(text)
}

// is compares values as they print.
func (s *stage) is(what string, got, want any) {
	s.T.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.T.Errorf("%s: got %q, want %q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s *stage) has(what, text string, parts ...string) {
	s.T.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.T.Errorf("%s lacks %q:\n%.3000s", what, part, text)
		}
	}
}

func (s *stage) lacks(what, text string, parts ...string) {
	s.T.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			s.T.Errorf("%s holds %q:\n%.3000s", what, part, text)
		}
	}
}

// write creates a file under the stage's directory.
func (s *stage) write(name, text string) {
	s.T.Helper()
	path := filepath.Join(s.Dir, name)
	s.Must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.Must(os.WriteFile(path, []byte(text), 0o600))
}

func (s *stage) read(name string) string {
	s.T.Helper()
	data, err := os.ReadFile(filepath.Join(s.Dir, name))
	s.Must(err)
	return string(data)
}

// list returns the names in a directory under the stage's.
func (s *stage) list(dir string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(s.Dir, dir)) // a missing one has none
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (s *stage) lastPrompt() prompt {
	s.T.Helper()
	all := s.prompts()
	if len(all) == 0 {
		s.T.Fatal("the model was not asked")
	}
	return all[len(all)-1]
}

// addChannel adds a channel of the owner and the agent.
func (s *stage) addChannel(name string) nostr.ChannelID {
	return s.Relay.AddChannel(relaytest.Channel{Name: name, Members: []nostr.PubKey{s.Owner.Public()}, Bots: []nostr.PubKey{s.Agent.Public()}})
}

// posted returns the contents of the agent's events of one kind in a channel.
func (s *stage) posted(channel nostr.ChannelID, kind nostr.Kind) (texts []string) {
	for _, e := range s.Relay.Events(nostr.Filter{Kinds: []nostr.Kind{kind}, Authors: []nostr.PubKey{s.Agent.Public()}, Channels: []nostr.ChannelID{channel}}) {
		texts = append(texts, e.Content)
	}
	return texts
}

// offer gives events to a new copy of the harness's pool, and waits for the end of its prompt.
func (s *stage) offer(events ...nostr.Event) {
	s.T.Helper()
	_, err := s.Copy().Offer(events...).StopReason(s.T.Context())
	s.Must(err)
}

// server is a running serve or relay.
type server struct {
	*stage
	*rig.Process
	address string
	log     *rig.Log
}

var listening = regexp.MustCompile(`listening address=(\S+)`)

func (s *stage) openAllDoors() {
	s.Env["BUZZ_HERMES_WEBHOOK_TOKEN"], s.Env["BUZZ_HERMES_ACP_TOKEN"], s.Env["BUZZ_HERMES_MCP_TOKEN"] = webhookToken, acpToken, mcpToken
}

// listen starts a command on a port of the system's choice, with the doors that s.Env opens.
func (s *stage) listen(command string) *server {
	s.T.Helper()
	s.Env["BUZZ_HERMES_LISTEN"] = cmp.Or(s.Env["BUZZ_HERMES_LISTEN"], "127.0.0.1:0")
	cmd, log := s.Command(command), &rig.Log{}
	cmd.Stderr = io.MultiWriter(log, s.Log)
	process := s.Launch(cmd)
	s.Eventually("the listener", func() bool { return listening.MatchString(log.String()) })
	return &server{s, process, listening.FindStringSubmatch(log.String())[1], log}
}

// serve starts serve with every door open.
func (s *stage) serve() *server {
	s.T.Helper()
	s.openAllDoors()
	return s.listen("serve")
}

// request takes a route such as "POST /mcp", and further headers as names and values in turn.
func (v *server) request(route, token string, body io.Reader, headers ...string) (status int, answer string) {
	v.T.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(v.T.Context(), method, "http://"+v.address+path, body)
	v.Must(err)
	req.Close, req.Header = true, http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := http.DefaultClient.Do(req)
	v.Must(err)
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	v.Must(err)
	return res.StatusCode, string(data)
}

func (v *server) status(route, token, body string, headers ...string) int {
	v.T.Helper()
	status, _ := v.request(route, token, strings.NewReader(body), headers...)
	return status
}

func (v *server) metric(name string) string {
	v.T.Helper()
	_, page := v.request("GET /metrics", "", nil)
	_, rest, _ := strings.Cut(page, "buzz_hermes_"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// hook calls the webhook as a workflow does.
func (v *server) hook(channel nostr.ChannelID, event nostr.ID) {
	v.T.Helper()
	v.is("the webhook's status", v.status("POST /webhook", webhookToken, encode(args{"channel": channel, "event": event})), http.StatusAccepted)
}

// tool calls a tool over MCP, and returns its result and whether that is flagged as an error.
func (v *server) tool(name string, a args, headers ...string) (result gjson.Result, flagged bool) {
	v.T.Helper()
	call := encode(args{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": args{"name": name, "arguments": a}})
	_, answer := v.request("POST /mcp", mcpToken, strings.NewReader(call), headers...)
	return gjson.Parse(gjson.Get(answer, "result.content.0.text").Str), gjson.Get(answer, "result.isError").Bool()
}

func (v *server) call(name string, a args) gjson.Result {
	v.T.Helper()
	result, flagged := v.tool(name, a)
	if flagged || result.Get("status").Str != "ok" {
		v.T.Errorf("%s %v: %s", name, a, result)
	}
	return result
}

func (v *server) refuses(name string, a args, why string) {
	v.T.Helper()
	if result, flagged := v.tool(name, a); !flagged || result.Get("status").Str != "error" || !strings.Contains(result.Get("message").Str, why) {
		v.T.Errorf("%s %v: %s; want a refusal with %q", name, a, result, why)
	}
}

var tokenPattern = regexp.MustCompile(`bzt_\w+`)
