package harness

import (
	"slices"
	"strings"
)

// topic names a section of instructions. The harness writes them in this order, except that
// the first two may be swapped.
type topic int

const (
	topicWorkspace topic = iota
	topicBase
	topicPersona
	topicTeam
	topicMemory
	topicHuddle
	topicCanvas
)

// part is one section of instructions.
type part struct {
	topic topic
	body  string
}

// heartbeatLabel starts the harness's own heartbeat, and so ends the instructions in the same block.
const heartbeatLabel = "[System: Heartbeat]"

// Persona returns what a model should see of the harness's system prompt: the persona, then team
// instructions, core memory, huddle instructions and canvas, each under a heading. The base and
// workspace sections and the hints about the buzz CLI are dropped, since they describe a shell
// that our model does not have. Text that does not start with a section is returned unchanged.
func Persona(systemPrompt string) string {
	parts, rest := splitInstructions(systemPrompt)
	if len(parts) == 0 {
		return systemPrompt
	}
	return render(append(parts, part{topicPersona, rest}))
}

func topicOf(label string) (topic, bool) {
	switch label {
	case "[Workspace]", "<workspace>":
		return topicWorkspace, true
	case "[Base]", "<base>":
		return topicBase, true
	case "[System]", "<system>", "[Agent Instructions]", "<agent-instructions>":
		return topicPersona, true
	case "[Team Instructions]", "<team-instructions>":
		return topicTeam, true
	case "[Agent Memory — core]", "<core-memory>":
		return topicMemory, true
	case "[Huddle Instructions]", "<huddle-instructions>":
		return topicHuddle, true
	case "[Channel Canvas]", "<channel-canvas>":
		return topicCanvas, true
	}
	return 0, false
}

// splitInstructions takes the sections off the front of text. Bodies are not escaped, so a label counts
// only alone on a line, after a blank one, and where the harness's order allows it.
func splitInstructions(text string) (parts []part, rest string) {
	opens := func(text string) bool {
		label, _, _ := strings.Cut(text, "\n")
		t, ok := topicOf(label)
		return ok && !slices.ContainsFunc(parts, func(p part) bool {
			// Only the canvas ever precedes the base, in the first message of a version 1 session.
			return p.topic == t || p.topic > max(t, topicBase) && (p.topic != topicCanvas || len(parts) > 1)
		})
	}
	for opens(text) {
		label, _, _ := strings.Cut(text, "\n")
		t, _ := topicOf(label)
		parts = append(parts, part{topic: t})
		parts[len(parts)-1].body, text = cutBody(text[len(label):], closingLine(label), opens)
	}
	return parts, text
}

// cutBody ends a body at the first closing and blank line that another section follows, or else
// at the last closing. Bracket sections have an empty closing.
func cutBody(text, closing string, opens func(string) bool) (body, rest string) {
	separator := closing + "\n\n"
	for from := 0; ; {
		i := strings.Index(text[from:], separator)
		if i < 0 {
			break
		}
		body, rest = text[:from+i], text[from+i+len(separator):]
		if opens(rest) || strings.HasPrefix(rest, heartbeatLabel) {
			return strings.TrimSpace(body), rest
		}
		from += i + 1
	}
	if end := strings.LastIndex(text, closing); end >= 0 {
		return strings.TrimSpace(text[:end]), strings.TrimSpace(text[end+len(closing):])
	}
	return strings.TrimSpace(text), ""
}

func render(parts []part) string {
	var kept []string
	for _, p := range parts {
		heading, body := "", p.body
		switch p.topic {
		case topicWorkspace, topicBase:
			continue
		case topicTeam:
			heading = "## Team instructions\n\n"
		case topicMemory:
			heading = "## Core memory\n\n"
			if strings.HasPrefix(body, "No core memory found.") && strings.Contains(body, "buzz mem ") {
				continue
			}
		case topicHuddle:
			heading = "## Huddle instructions\n\n"
		case topicCanvas:
			heading = "## Channel canvas\n\n"
			body = withoutLines(body, "buzz canvas get")
		}
		body = strings.TrimSpace(body)
		if body != "" {
			kept = append(kept, heading+body)
		}
	}
	return strings.Join(kept, "\n\n")
}

// withoutLines returns text without the lines that contain phrase.
func withoutLines(text, phrase string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if !strings.Contains(line, phrase) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
