package status

import (
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// shownBytes and shownLines bound how much of the model's words is shown, since the relay keeps every edit.
	shownBytes, shownLines = 2000, 30
	// keptBytes is how much of a message's end is kept. It is far more than is shown, so that text is
	// censored together with what came before it.
	keptBytes = 8 << 10
	// keptMessages is how many messages are shown before the one that is being written.
	keptMessages = 3
)

// ReasoningStyle remembers from turn to turn whether the model begins its messages with reasoning that has
// only a closing tag, as one does whose prompt template holds the opening tag. Until that tag comes,
// such reasoning looks like any other words. The zero value has seen none.
type ReasoningStyle struct{ thinksFirst atomic.Bool }

// modelText holds the end of what the model has said in a turn. Its memory is bounded, and its time is
// linear in the text.
type modelText struct {
	censor    Censor
	style     *ReasoningStyle
	reasoning runtime.ReasoningRemover
	blocks    delivery.Remover
	earlier   []string // finished messages, not yet passed through Preview
	current   []byte
	thought   bool // the current message has closed a block of reasoning that it did not open
}

func (s *modelText) write(piece string) {
	for piece != "" {
		var head string
		head, piece = textutil.Cut(piece, keptBytes)
		text, retracted := s.reasoning.Write(s.blocks.Write(head))
		if retracted {
			s.current, s.thought = s.current[:0], true
			s.style.thinksFirst.Store(true)
		}
		s.current = append(s.current, text...)
		if len(s.current) > 2*keptBytes {
			s.current = append(s.current[:0], tail(s.censor.Mask(string(s.current)), keptBytes)...)
		}
	}
}

// endMessage is called when a tool begins, and when the turn ends.
func (s *modelText) endMessage() {
	thought := s.thought
	if text := s.take(); strings.TrimSpace(text) != "" {
		s.style.thinksFirst.Store(thought)
		s.earlier = append(s.earlier, text)
		s.earlier = s.earlier[max(0, len(s.earlier)-keptMessages):]
	}
}

// take ends the current message and returns it.
func (s *modelText) take() string {
	text := string(s.current) + s.reasoning.Flush()
	s.current, s.blocks, s.thought = s.current[:0], delivery.Remover{}, false
	return text
}

// finish ends the current message, and returns what may be shown of it.
func (s *modelText) finish() string { return s.censor.apply(s.take()) }

// quote returns the latest words as a block quote, or "".
func (s *modelText) quote() string {
	var text string
	if s.thought || !s.style.thinksFirst.Load() {
		text = s.censor.apply(string(s.current))
	}
	for i := len(s.earlier) - 1; i >= 0 && len(text) < shownBytes; i-- {
		text = paragraphs(s.censor.apply(s.earlier[i]), text)
	}
	if text == "" {
		return ""
	}
	shown := tail(text, shownBytes)
	for lines := strings.Count(shown, "\n") + 1; lines > shownLines; lines-- {
		_, shown, _ = strings.Cut(shown, "\n")
	}
	if cut := len(text) - len(shown); cut > 0 {
		shown = "…\n" + markdown.FenceOpenAt(text, cut) + shown
	}
	return markdown.Quote(markdown.Inert(shown))
}

// tail returns at most limit bytes from the end of text. It begins with a line, if one begins in its first half.
func tail(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	text = text[len(text)-limit:]
	if i := strings.IndexByte(text[:limit/2], '\n'); i >= 0 {
		return text[i+1:]
	}
	for text != "" && !utf8.RuneStart(text[0]) {
		text = text[1:]
	}
	return text
}
