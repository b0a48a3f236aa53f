package provider

import (
	"strings"
	"unicode"

	"buzz-hermes-acp/runtime"
)

// maxTitle is how many characters of a call's subject fit on an editor's tool line.
const maxTitle = 120

// Kind sorts a tool by its name.
func Kind(tool string) runtime.ToolKind {
	switch tool {
	case "read_file", "read_skill", "list_skills", "skill_view", "skills_list", "vision_analyze":
		return runtime.ToolRead
	case "write_file", "patch", "skill_manage":
		return runtime.ToolEdit
	case "search_files", "session_search", "web_search":
		return runtime.ToolSearch
	case "terminal", "execute_code", "process":
		return runtime.ToolExecute
	case "todo":
		return runtime.ToolThink
	case "web_extract", "browser_navigate":
		return runtime.ToolFetch
	}
	return runtime.ToolOther
}

// Title names a call by its tool and its subject, such as a command or a path, which may be "".
func Title(tool, subject string) string {
	return strings.TrimSuffix(tool+": "+oneLine(subject, maxTitle), ": ")
}

// oneLine folds text into one line without control characters, and ends it with an ellipsis if it
// has more than limit characters.
func oneLine(text string, limit int) string {
	var line []rune
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
		if len(line) > 0 {
			line = append(line, ' ')
		}
		if line = append(line, []rune(word)...); len(line) > limit {
			return string(line[:limit]) + "…"
		}
	}
	return string(line)
}
