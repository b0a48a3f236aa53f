package hermes

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
)

// textStream emits the model's text as it arrives. It remembers enough to tell which of that text is
// the answer, and to emit whatever part of the answer the stream did not bring.
type textStream struct {
	obs        runtime.Observer
	message    strings.Builder // since the last tool call began
	previous   string          // the last message before that
	beforeCall string          // the message before the next call, once it has ended
	aside      []string        // the messages that only housekeeping has followed
	gapped     bool            // deltas are missing, so the rest of this message would not make sense
	accepted   bool            // Hermes has taken the message as a whole one
	steered    bool            // the run was steered, so the message may be two answers
}

// isHousekeeping reports whether Hermes takes a tool for one that a model calls after it has answered.
func isHousekeeping(tool string) bool {
	return slices.Contains([]string{"memory", "todo", "todo_list", "skill_manage", "session_search"}, tool)
}

func (s *textStream) write(delta string) {
	if delta != "" && !s.gapped {
		s.accepted = false
		s.message.WriteString(delta)
		s.obs.Emit(runtime.Text(delta))
	}
}

// gap notes that events are missing. They may have been calls, so no earlier text counts as an aside.
func (s *textStream) gap() { s.gapped, s.aside = true, nil }

// endMessage marks the end of a message that is not the turn's last.
func (s *textStream) endMessage() {
	if s.message.Len() > 0 {
		s.previous = s.message.String()
		s.message.Reset()
		if !s.gapped {
			s.beforeCall = s.previous
		}
	}
	s.gapped, s.accepted = false, false
}

func (s *textStream) toolStarted(tool string) {
	s.endMessage()
	if !isHousekeeping(tool) {
		s.aside = nil
	} else if s.beforeCall != "" {
		s.aside = append(s.aside, s.beforeCall)
	}
	s.beforeCall = ""
}

// isLastMessage reports whether text is what has been streamed since the last tool call.
func (s *textStream) isLastMessage(text string) bool {
	streamed := strings.TrimSpace(s.message.String())
	return !s.gapped && streamed != "" && (streamed == text || withoutSpace(streamed) == withoutSpace(text))
}

// finishAnswer joins the parts of an answer, and emits those that have not been emitted. A model
// may repeat an earlier part in its last message, and Hermes does so if that message is empty.
func (s *textStream) finishAnswer(earlier []string, last string) string {
	var parts, unseen []string
	streamed := strings.Join(s.aside, "") + s.previous + s.message.String()
	for _, part := range earlier {
		part = fillMasks(strings.TrimSpace(part), streamed)
		if strings.Contains(last, part) || slices.Contains(parts, part) {
			continue
		}
		parts = append(parts, part)
		if !strings.Contains(streamed, part) {
			unseen = append(unseen, part)
		}
	}
	s.finish(joinParts(unseen, last))
	return joinAnswer(parts, last)
}

// joinAnswer leaves out the reasoning that begins each of several messages.
func joinAnswer(earlier []string, last string) string {
	if len(earlier) == 0 {
		return last
	}
	parts := append(slices.Clone(earlier), last)
	for i, part := range parts {
		parts[i] = runtime.WithoutReasoning(part)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n")
}

func joinParts(parts []string, last string) string {
	if last != "" {
		parts = append(parts, last)
	}
	return strings.Join(parts, "\n\n")
}

func withoutSpace(text string) string { return strings.Join(strings.Fields(text), "") }

// finish emits whatever part of the answer has not been emitted.
func (s *textStream) finish(answer string) {
	emitted := withoutDirectives(s.message.String())
	if strings.TrimSpace(emitted) == "" {
		emitted = s.previous
		// If the model wrote nothing after its tools, Hermes may answer with the commentary before them.
		if strings.TrimSpace(emitted) == strings.TrimSpace(answer) {
			return
		}
		if emitted != "" && answer != "" {
			answer = "\n\n" + answer
		}
	} else {
		answer = remainder(emitted, answer)
	}
	if answer != "" {
		s.obs.Emit(runtime.Text(answer))
	}
}

// remainder returns the part of answer that follows emitted. It ignores white space, which Hermes
// adds to deltas and trims from answers.
func remainder(emitted, answer string) string {
	if strings.Contains(emitted, strings.TrimSpace(answer)) {
		return ""
	}
	rest := answer
	for _, c := range emitted {
		if unicode.IsSpace(c) {
			rest = strings.TrimPrefix(rest, string(c))
			continue
		}
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		next, size := utf8.DecodeRuneInString(rest)
		switch {
		case size == 0:
			return ""
		case next != c: // the emitted text was commentary, or an attempt that Hermes gave up
			return "\n\n" + answer
		}
		rest = rest[size:]
	}
	return rest
}
