package hermes

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
)

// speech passes on the model's text, and keeps enough of it to tell what an answer adds.
type speech struct {
	obs      runtime.Observer
	message  strings.Builder // since the last tool call began
	previous string          // the last message before that
	holed    bool            // deltas are missing, so the rest of this message would not make sense
}

func (s *speech) say(delta string) {
	if delta != "" && !s.holed {
		s.message.WriteString(delta)
		s.obs.Emit(runtime.Text(delta))
	}
}

// pause marks the end of a message.
func (s *speech) pause() {
	if s.message.Len() > 0 {
		s.previous = s.message.String()
		s.message.Reset()
	}
	s.holed = false
}

// finish emits whatever part of the answer has not been said.
func (s *speech) finish(answer string) {
	said := s.message.String()
	if strings.TrimSpace(said) == "" {
		said = s.previous
		// With nothing said since its tools, Hermes may answer with the commentary before them.
		if strings.TrimSpace(said) == strings.TrimSpace(answer) {
			return
		}
		if said != "" && answer != "" {
			answer = "\n\n" + answer
		}
	} else {
		answer = unsaid(said, answer)
	}
	if answer != "" {
		s.obs.Emit(runtime.Text(answer))
	}
}

// unsaid compares without regard to white space, which Hermes adds to deltas and trims from answers.
func unsaid(said, answer string) string {
	if strings.Contains(said, strings.TrimSpace(answer)) {
		return ""
	}
	rest := answer
	for _, c := range said {
		if unicode.IsSpace(c) {
			rest = strings.TrimPrefix(rest, string(c))
			continue
		}
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		next, size := utf8.DecodeRuneInString(rest)
		switch {
		case size == 0:
			return ""
		case next != c: // what was said was commentary, or an attempt that Hermes gave up
			return "\n\n" + answer
		}
		rest = rest[size:]
	}
	return rest
}
