package harness

import (
	"strconv"
	"strings"
)

// role says what the events of a section are to the turn.
type role string

const (
	roleCurrent    role = "current"
	roleContinued  role = "continued"
	roleSuperseded role = "superseded"
)

// section is a block of event records.
type section struct {
	role   role
	tagged bool
	single bool   // the one-event form, whose record has no "--- Event" line
	count  int    // the number of records; 0 if the label does not say, and -1 if it is unreadable
	body   string // the records; empty if the closing tag is missing
}

// sectionOf recognises a block of event records by its first line.
func sectionOf(block string) (section, bool) {
	label, body, _ := strings.Cut(block, "\n")
	s := section{role: roleCurrent, count: 1, tagged: strings.HasPrefix(label, "<")}
	starts := func(bracket, tag string) bool {
		return strings.HasPrefix(label, "["+bracket) || label == "<"+tag+">" || strings.HasPrefix(label, "<"+tag+" ")
	}
	switch {
	case starts("Buzz event: ", "buzz-event"):
		s.single = true
	case starts("Buzz events ", "buzz-events"),
		starts("New message", "new-message-arrived-while-you-were-working"),
		starts("New request ", "new-request-supersedes-previous"):
		s.count = countOf(label)
	case starts("What you were working on]", "what-you-were-working-on"):
		s.role, s.count = roleContinued, 0
	case starts("Previous request ", "previous-request-interrupted-before-completion"):
		s.role, s.count = roleSuperseded, 0
	default:
		return section{}, false
	}
	if !s.tagged {
		s.body = strings.TrimPrefix(body, "\n")
	} else if inner, ok := strings.CutSuffix(body, closingLine(label)); ok {
		s.body = inner
	}
	return s, true
}

func countOf(label string) int {
	digits := "1"
	if _, rest, ok := strings.Cut(label, ` count="`); ok {
		digits, _, _ = strings.Cut(rest, `"`)
	} else if rest, ok := strings.CutSuffix(label, " events]"); ok {
		digits = rest[strings.LastIndexByte(rest, ' ')+1:]
	}
	if n, err := strconv.Atoi(digits); err == nil && n > 0 {
		return n
	}
	return -1
}

// closingLine returns the line feed and tag that close an opening tag, or "" for a bracket label.
func closingLine(label string) string {
	name, ok := strings.CutPrefix(label, "<")
	if !ok {
		return ""
	}
	name, _, _ = strings.Cut(strings.TrimSuffix(name, ">"), " ")
	return "\n</" + name + ">"
}
