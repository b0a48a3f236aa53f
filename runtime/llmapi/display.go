package llmapi

import (
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/textutil"
)

// maxTitle is how many characters of a call's subject fit on an editor's tool line.
const maxTitle = 120

// ToolKind classifies a tool by its name.
func ToolKind(tool string) runtime.ToolKind {
	switch tool {
	case "read_file", "read_skill", "list_skills", "skill_view", "skills_list", "vision_analyze":
		return runtime.ToolRead
	case "write_file", "patch", "skill_manage":
		return runtime.ToolEdit
	case "search_files", "session_search", "web_search":
		return runtime.ToolSearch
	case "terminal", "execute_code":
		return runtime.ToolExecute
	case "process", "process_manage":
		return runtime.ToolProcess
	case "todo", "todo_list":
		return runtime.ToolThink
	case "web_extract", "browser_navigate":
		return runtime.ToolFetch
	}
	return runtime.ToolOther
}

// ToolTitle names a call by its tool and its subject, such as a command or a path, which may be "".
func ToolTitle(tool, subject string) string {
	return strings.TrimSuffix(tool+": "+textutil.OneLine(subject, maxTitle), ": ")
}
