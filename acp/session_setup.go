package acp

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/slash"
	"buzz-hermes-acp/tools"
)

const (
	// commandsDelay gives Zed time to start listening to a session that it has just been told of.
	commandsDelay = 100 * time.Millisecond
	// maxSessionID leaves room for any UUID or name that a script would choose.
	maxSessionID = 128
	// maxMCPServers bounds the processes that one session starts.
	maxMCPServers = 128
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
func (p sessionParams) instructions(d dialect) (string, error) {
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
					return "", rpcError(codeInvalidParams, "A system prompt can hold only text.")
				}
				texts = append(texts, block.Get("text").Str)
			}
		default:
			return "", rpcError(codeInvalidParams, `A system prompt is a string, {"append":…} or {"mode":"append","content":[…]}. The agent's own cannot be overridden.`)
		}
	}
	return d.instructions(strings.Join(texts, "\n\n")), nil
}

func (p sessionParams) checkServers() error {
	if len(p.MCPServers) > maxMCPServers {
		return rpcError(codeInvalidParams, "params.mcpServers has more than the limit of %d servers.", maxMCPServers)
	}
	return nil
}

func checkChosenID(id runtime.ConversationID) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._:-"
	if len(id) > maxSessionID || strings.Trim(string(id), allowed) != "" {
		return rpcError(codeInvalidParams, "params._meta.sessionId can have up to %d letters, digits, dots, colons, dashes and underscores.", maxSessionID)
	}
	return nil
}

// install puts a session in the table, or replaces the configuration of the one that is there.
// The caller sets fresh.inner and fresh.rt, and install fills in the rest.
func (s *server) install(r *request, fresh sessionConfig, p sessionParams) (*session, error) {
	id := fresh.inner.ID()
	open, ok := s.sessions.get(id)
	if !ok {
		if err := s.sessions.makeRoom(r); err != nil {
			return nil, err
		}
		open = &session{server: s, dialect: s.dialect, promptIDs: newCache[[sha256.Size]byte, string](maxIdempotencyKeys)}
	}
	fresh.sendCommands = sync.OnceFunc(open.sendCommands)
	fresh.cwd = cmp.Or(p.Cwd, open.config().cwd, fresh.inner.Cwd())
	// A stored session's directory may be one of another machine, so only the client's word counts.
	fresh.project = open.config().project
	if p.Cwd != "" && (fresh.project == nil || fresh.project.Root() != p.Cwd) {
		fresh.project = open.openProject(id, p.Cwd)
	}
	servers, unused := s.options().usableServers(p)
	if len(servers) > 0 {
		fresh.tools, fresh.stopMCP = s.options().StartMCP(servers)
	}
	var hinted atomic.Bool
	hinted.Store(!s.dialect.interactive() || fresh.inner.Title() != "")
	fresh.takeHints = func() []string {
		if hinted.Swap(true) {
			return nil
		}
		return s.options().hints(unused)
	}

	open.mu.Lock()
	if old := open.current.stopMCP; old != nil {
		r.afterReply(old)
	}
	open.current = fresh
	open.mu.Unlock()
	s.sessions.add(id, open)
	return open, nil
}

// usableServers returns the MCP servers that we can start, and the names of the others.
func (o *Options) usableServers(p sessionParams) (usable []tools.Server, unused []string) {
	for _, m := range p.MCPServers {
		if !o.startsMCP() || m.Command == "" {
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

func (o *Options) hints(unusedServers []string) (hints []string) {
	why := "Only stdio servers can be started, and only by an agent on your own machine."
	if o.RemoteTools {
		why = "Hermes takes its tools from its own configuration."
	}
	if len(unusedServers) > 0 {
		hints = append(hints, "These MCP servers are not used: "+strings.Join(unusedServers, ", ")+". "+why)
	}
	return hints
}

// sendCommandsSoon sends the slash commands a moment after the reply, unless a prompt has by then.
func (s *session) sendCommandsSoon(r *request) {
	send := s.config().sendCommands
	r.afterReply(func() {
		select {
		case <-time.After(commandsDelay):
		case <-s.server.conn.reading.Done():
		}
		if open, _ := s.server.sessions.peek(s.id()); open == s {
			send()
			s.refreshCommands()
		}
	})
}

// refreshCommands asks the backend for its skills, and lists the commands again if those have changed.
func (s *session) refreshCommands() {
	if !s.dialect.interactive() {
		return
	}
	rt := s.config().rt
	known := rt.Skills.Known()
	current, _ := rt.Skills.List(s.server.conn.reading) // after a failure they are the known ones
	if !slices.Equal(current, known) {
		s.sendCommands()
	}
}

// sendCommands lists the slash commands and the skills that are known, since Zed refuses to send any other.
func (s *session) sendCommands() {
	if !s.dialect.interactive() {
		return
	}
	var commands []sdk.AvailableCommand
	add := func(name, description, hint string) {
		command := sdk.AvailableCommand{Name: name, Description: description}
		if hint != "" {
			command.Input = &sdk.AvailableCommandInput{Unstructured: &sdk.UnstructuredCommandInput{Hint: hint}}
		}
		commands = append(commands, command)
	}
	for _, c := range runtime.Commands() {
		add(string(c.Name), c.Description, c.Hint)
	}
	for _, skill := range s.config().rt.Skills.Known() {
		name := slash.Name(skill.Name)
		if name != "" && !slices.ContainsFunc(commands, func(c sdk.AvailableCommand) bool { return c.Name == name }) {
			add(name, skill.Description, "request")
		}
	}
	s.send(s.dialect.commands(commands))
}
