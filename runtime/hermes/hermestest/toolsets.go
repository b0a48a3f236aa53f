package hermestest

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// toolsets has the tools of each toolset that the fake knows, under the names that scripts call.
var toolsets = map[string][]string{
	"browser": {"browser_navigate"}, "clarify": {"clarify"}, "code_execution": {"execute_code"}, "cronjob": {"cronjob"},
	"delegation": {"delegate_task"}, "file": {"patch", "read_file", "write_file"}, "memory": {"memory"}, "session_search": {"session_search"},
	"skills": {"skill_manage", "skill_view", "skills_list"}, "terminal": {"process", "terminal"}, "todo": {"todo"}, "tts": {"text_to_speech"},
	"vision": {"vision_analyze"}, "web": {"web_extract", "web_search"},
}

// Tools is what a profile gives its model. The zero value is a full Hermes.
type Tools struct {
	// Toolsets, unless it is nil, names the only toolsets that are enabled. The model is refused any other tool.
	Toolsets []string
	// Plugins adds tools to toolsets, which may be new ones. /v1/toolsets lists them.
	Plugins map[string][]string
	// MCP has the tools of MCP servers. The model can call them, and /v1/toolsets does not list them.
	MCP []string
}

// Restricted returns the options of a profile that is fit for guests.
func Restricted(script Script) Options {
	return Options{Script: script, Tools: Tools{Toolsets: []string{"todo"}}}
}

// SetTools changes the tools of later runs, as an edit of config.yaml does.
func SetTools(s *Server, tools Tools) { s.locked(func() { s.tools = tools }) }

// byToolset returns the tools of every toolset, enabled or not.
func (t Tools) byToolset() map[string][]string {
	all := maps.Clone(toolsets)
	for name, added := range t.Plugins {
		all[name] = slices.Concat(all[name], added)
	}
	return all
}

// offered returns the tools that the model is told of.
func (t Tools) offered() []string {
	if t.Toolsets == nil {
		return slices.Concat(defaultTools, t.MCP)
	}
	names, all := slices.Clone(t.MCP), t.byToolset()
	for _, toolset := range t.Toolsets {
		names = append(names, all[toolset]...)
	}
	slices.Sort(names)
	return names
}

// list serves /v1/toolsets.
func (t *Tools) list(gen Generation) response {
	data, all := []object{}, t.byToolset()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		tools := slices.Clone(all[name])
		for i, tool := range tools {
			if gen == Durable {
				tools[i] = cmp.Or(renamedTools[tool], tool)
			}
		}
		enabled := slices.Contains(t.Toolsets, name) || t.Toolsets == nil && name != "clarify"
		data = append(data, object{"name": name, "label": name, "description": strings.Join(tools, ", "), "enabled": enabled, "configured": true, "tools": tools})
	}
	return llmtest.OK(object{"object": "list", "platform": "api_server", "data": data})
}

func (d discoveryRoutes) toolsets(*http.Request, gjson.Result) response {
	return d.server.tools.list(d.server.gen)
}

// refuseCalls answers a message that calls a tool which the profile lacks. As in Hermes, nothing runs and no event tells of it.
func (a *agent) refuseCalls(calls []Call, ids []string) (refused bool) {
	if !a.restricted || !slices.ContainsFunc(calls, func(c Call) bool { return !slices.Contains(a.prompt.Tools, c.Name) }) {
		return false
	}
	for i, c := range calls {
		text := "Tool '" + c.Name + "' does not exist. Available tools: " + strings.Join(a.prompt.Tools, ", ")
		if slices.Contains(a.prompt.Tools, c.Name) {
			text = "Skipped: another call of this message was invalid."
		}
		a.prompt.ToolResults = append(a.prompt.ToolResults, text)
		a.step(func() {
			a.server.sessions.record(a.session, row{Role: "tool", Content: text, ToolCallID: ids[i], ToolName: c.Name})
		})
	}
	return true
}
