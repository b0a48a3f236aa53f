package acp

import (
	"crypto/sha256"
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/acp/harness"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/tools"
)

const (
	// advertiseAfter gives Zed time to start listening to a session that it has just been told of.
	advertiseAfter = 100 * time.Millisecond
	// maxSessionID leaves room for any UUID or name that a script would choose.
	maxSessionID = 128
)

// sessionParams are those of session/new, session/load and session/resume. All are optional.
type sessionParams struct {
	sessionRef
	Cwd          string                 `json:"cwd"`
	MCPServers   []mcpServer            `json:"mcpServers"`
	SystemPrompt json.RawMessage        `json:"systemPrompt"`
	ReplayFrom   *struct{ Type string } `json:"replayFrom"`
	Meta         struct {
		sessionRef
		SystemPrompt json.RawMessage `json:"systemPrompt"`
	} `json:"_meta"`
}

type mcpServer struct {
	Type    string       `json:"type,omitempty"`
	Name    string       `json:"name"`
	Command string       `json:"command,omitempty"`
	Args    []string     `json:"args,omitempty"`
	Env     []namedValue `json:"env,omitempty"`
	Headers []namedValue `json:"headers,omitempty"`
}

type namedValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// instructions returns what the model should see of the client's system prompts.
func (s *server) instructions(p sessionParams) (string, error) {
	var texts []string
	for _, raw := range []json.RawMessage{p.SystemPrompt, p.Meta.SystemPrompt} {
		switch prompt := gjson.ParseBytes(raw); {
		case prompt.Type == gjson.Null:
		case prompt.Type == gjson.String:
			texts = append(texts, prompt.Str)
		case prompt.Get("append").Type == gjson.String:
			texts = append(texts, prompt.Get("append").Str)
		case prompt.Get("mode").Str == "append" && prompt.Get("content").IsArray():
			for _, block := range prompt.Get("content").Array() {
				if block.Get("type").Str != "text" {
					return "", refuse(codeInvalidParams, "A system prompt can hold only text.")
				}
				texts = append(texts, block.Get("text").Str)
			}
		default:
			return "", refuse(codeInvalidParams, `A system prompt is a string, {"append":…} or {"mode":"append","content":[…]}. The agent's own cannot be overridden.`)
		}
	}
	text := strings.Join(texts, "\n\n")
	if s.client.harness {
		return s.sessions.share(harness.Persona(text)), nil
	}
	return text, nil
}

func checkChosenID(id runtime.ConversationID) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._:-"
	if len(id) > maxSessionID || strings.Trim(string(id), allowed) != "" {
		return refuse(codeInvalidParams, "params._meta.sessionId can have up to %d letters, digits, dots, colons, dashes and underscores.", maxSessionID)
	}
	return nil
}

// startsMCP is false for the harness, whose MCP server is handed the signing key.
func (s *server) startsMCP() bool {
	opts := s.options()
	return opts.StartMCP != nil && !opts.RemoteTools && !opts.Remote && !s.client.harness
}

// install puts a session in the table, or gives the one that is there a new setup.
// Of fresh it needs the session and its runtime.
func (s *server) install(r *request, fresh setup, p sessionParams) (*session, error) {
	open, ok := s.sessions.open.Get(fresh.ID())
	if !ok {
		if err := s.makeRoom(r); err != nil {
			return nil, err
		}
		open = &session{server: s, client: s.client, submissions: newCache[[sha256.Size]byte, string](maxSubmissions)}
	}
	fresh.advertise = sync.OnceFunc(open.advertise)
	servers, unused := s.usableServers(p)
	if len(servers) > 0 {
		fresh.tools, fresh.reap = s.options().StartMCP(servers)
	}
	var told atomic.Bool
	told.Store(s.client.harness || fresh.Title() != "")
	fresh.remarks = func() []string {
		if told.Swap(true) {
			return nil
		}
		return s.remarks(unused)
	}

	open.mu.Lock()
	if old := open.setup.reap; old != nil {
		r.then(old)
	}
	open.setup = fresh
	open.mu.Unlock()
	s.sessions.open.Add(fresh.ID(), open)
	s.sessions.evicted.Remove(fresh.ID())
	return open, nil
}

// usableServers returns the MCP servers that we can start, and the names of the others.
func (s *server) usableServers(p sessionParams) (usable []tools.Server, unused []string) {
	for _, m := range p.MCPServers {
		if !s.startsMCP() || m.Command == "" {
			unused = append(unused, m.Name)
			continue
		}
		server := tools.Server{Name: m.Name, Command: m.Command, Args: m.Args, Dir: p.Cwd}
		for _, v := range m.Env {
			server.Env = append(server.Env, v.Name+"="+v.Value)
		}
		usable = append(usable, server)
	}
	return usable, unused
}

func (s *server) remarks(unusedServers []string) (remarks []string) {
	why := "Only stdio servers can be started, and only by an agent on your own machine."
	if s.options().RemoteTools {
		why = "Hermes takes its tools from its own configuration."
		remarks = append(remarks, "Tools run on the Hermes host, not in this editor's workspace. Attach any file that Hermes should read.")
	}
	if len(unusedServers) > 0 {
		remarks = append(remarks, "These MCP servers are not used: "+strings.Join(unusedServers, ", ")+". "+why)
	}
	return remarks
}

// advertiseSoon sends the slash commands a moment after the reply, unless a prompt comes first.
func (s *session) advertiseSoon(r *request) {
	advertise := s.current().advertise
	r.then(func() {
		select {
		case <-time.After(advertiseAfter):
		case <-s.server.link.listening.Done():
		}
		if open, _ := s.server.sessions.open.Peek(s.ref().SessionID); open == s {
			advertise()
		}
	})
}
