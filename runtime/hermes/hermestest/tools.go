package hermestest

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/wait"
)

var (
	defaultTools = []string{"memory", "patch", "read_file", "terminal", "todo", "write_file"}
	dangerous    = regexp.MustCompile(`\brm\s+-\w*[rR]|\bmkfs\b|\bdd\s+if=|\bchmod\s+(-R\s+)?777|\|\s*(ba)?sh\b|(?i:\bdrop\s+(table|database)\b)|\bgit\s+(reset\s+--hard|push\s+(-f|--force))`)
	separator    = regexp.MustCompile(`;|&&|\n`)
)

// renamedTools has the names that Durable gives to the tools that scripts call by their old ones.
var renamedTools = map[string]string{"todo": "todo_list", "process": "process_manage", "cronjob": "cronjob_manage"}

// toolName is the name in a call's events.
func (a *agent) toolName(c Call) string {
	if a.run.gen != Durable {
		return c.Name
	}
	return cmp.Or(renamedTools[c.Name], c.Name)
}

// asStored is the call as the transcript has it. Durable reaches renamed tools and MCP tools through tool_call.
func (a *agent) asStored(c Call) Call {
	if a.run.gen != Durable || renamedTools[c.Name] == "" && !strings.HasPrefix(c.Name, "mcp__") {
		return c
	}
	return Call{Name: "tool_call", Args: object{"calls": []object{{"name": a.toolName(c), "arguments": c.Args}}}}
}

type result struct {
	body   object
	failed bool
}

func failure(format string, args ...any) result {
	return result{object{"error": fmt.Sprintf(format, args...)}, true}
}

// preview is the summary of a call in its tool.started event. Like Hermes's, it leaves much out.
func preview(c Call) string {
	if strings.HasPrefix(c.Name, mcpPrefix) {
		return mcpPreview(c)
	}
	if c.Name == "todo" {
		return fmt.Sprintf("planning %d task(s)", gjson.Get(c.Arguments(), "todos.#").Int())
	}
	parts := separator.Split(cmp.Or(stringArg(c, "command"), stringArg(c, "path")), -1)
	if len(parts) == 1 {
		return parts[0]
	}
	return fmt.Sprintf("%s + %d command", strings.TrimSpace(parts[0]), len(parts)-1)
}

func (a *agent) call(ctx context.Context, c Call) result {
	var res result
	switch {
	case strings.HasPrefix(c.Name, mcpPrefix) && a.server.opts.MCP != nil:
		return a.server.opts.MCP.call(ctx, c)
	case c.Name == "cronjob":
		a.server.locked(func() { res = a.server.Jobs.call(c) })
		return res
	case c.Name == "delegate_task":
		a.server.locked(func() { res = a.delegate(c) })
		return res
	case c.Name == "process":
		a.server.locked(func() { res = a.server.processes.poll(c) })
		return res
	case c.Name == "terminal" && c.Args["background"] == true:
		a.server.locked(func() { res = a.server.processes.start(c) })
		return res
	case c.Name == "terminal":
		return a.terminal(ctx, stringArg(c, "command"))
	case c.Name == "todo":
		return result{body: object{"todos": c.Args["todos"], "summary": object{"total": gjson.Get(c.Arguments(), "todos.#").Int()}}}
	case c.Name == "text_to_speech":
		return speechResult()
	case c.Name == "memory":
		return result{body: object{"success": true}}
	case c.Name == "clarify" && a.run.gen == Durable:
		return a.clarify(ctx, c)
	}
	a.server.locked(func() { res = a.server.files.call(c) })
	return res
}

// memoryFiles is the contents of the fake's files, by path.
type memoryFiles map[string]string

// call runs one of the file tools.
func (files memoryFiles) call(c Call) result {
	path := stringArg(c, "path")
	text, exists := files[path]
	switch {
	case c.Name == "write_file":
		files[path] = stringArg(c, "content")
		return result{body: object{"bytes_written": len(files[path]), "dirs_created": false}}
	case c.Name != "read_file" && c.Name != "patch":
		return failure("Unknown tool: %s", c.Name)
	case !exists:
		return failure("File not found: %s", path)
	case c.Name == "read_file":
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			lines[i] = fmt.Sprintf("%d|%s", i+1, line)
		}
		return result{body: object{"content": strings.Join(lines, "\n"), "total_lines": len(lines), "file_size": len(text), "truncated": false}}
	}
	before, after := stringArg(c, "old_string"), stringArg(c, "new_string")
	if !strings.Contains(text, before) {
		return result{object{"success": false, "error": "No match for old_string in " + path}, true}
	}
	files[path] = strings.Replace(text, before, after, 1)
	diff := fmt.Sprintf("--- a/%s\n+++ b/%s\n@@ -1 +1 @@\n-%s\n+%s\n", path, path, before, after)
	return result{body: object{"success": true, "diff": diff, "files_modified": []string{path}}}
}

func (a *agent) terminal(ctx context.Context, command string) result {
	body, allowed := a.guard(ctx, command)
	if !allowed {
		return result{body, true}
	}
	a.step(func() { a.server.executed = append(a.server.executed, command) })
	if onCommand := a.server.opts.OnCommand; onCommand != nil {
		onCommand(ctx, command)
	}
	var output []string
	code := 0
	for _, part := range separator.Split(command, -1) {
		name, rest, _ := strings.Cut(strings.TrimSpace(part), " ")
		switch name {
		case "echo":
			output = append(output, strings.Trim(rest, `"'`))
		case "false":
			code = 1
		case "sleep":
			if !wait.For(ctx, sleepOf(part)) {
				output, code = append(output, "[Command interrupted]"), 130
			}
		}
		if code != 0 {
			break
		}
	}
	body["output"], body["exit_code"], body["error"] = strings.Join(output, "\n"), code, nil
	return result{body, code != 0}
}

// stringArg returns an argument that is a string, or "".
func stringArg(c Call, arg string) string {
	s, _ := c.Args[arg].(string)
	return s
}
