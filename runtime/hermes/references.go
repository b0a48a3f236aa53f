package hermes

import (
	"strings"

	"buzz-hermes-acp/runtime"
)

// escapeGuestText keeps a guest's text from being read as a slash command or as references. The newest Hermes takes
// the input of a run along the same path as a chat message, and acts on both before any toolset has a say.
func escapeGuestText(text string) string {
	if strings.HasPrefix(strings.TrimSpace(text), "/") {
		text = "\u2060" + text
	}
	return runtime.BreakReferences(text)
}
