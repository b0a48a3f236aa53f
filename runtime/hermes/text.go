package hermes

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
)

// textStream emits the model's text as it arrives. It remembers the last two messages, so that it can
// emit whatever part of the final answer the stream did not bring.
type textStream struct {
	obs      runtime.Observer
	message  strings.Builder // since the last tool call began
	previous string          // the last message before that
	gapped   bool            // deltas are missing, so the rest of this message would not make sense
}

func (s *textStream) write(delta string) {
	if delta != "" && !s.gapped {
		s.message.WriteString(delta)
		s.obs.Emit(runtime.Text(delta))
	}
}

// endMessage marks the end of a message.
func (s *textStream) endMessage() {
	if s.message.Len() > 0 {
		s.previous = s.message.String()
		s.message.Reset()
	}
	s.gapped = false
}

// finish emits whatever part of the answer has not been emitted.
func (s *textStream) finish(answer string) {
	emitted := s.message.String()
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
