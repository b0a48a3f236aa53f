package runtime

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/markdown"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	// tagOpeners are the characters with which a reasoning tag can begin.
	tagOpeners = "<[◁"
	// maxTag is the most bytes that a reasoning tag has.
	maxTag = 64
)

// reasoningTag matches the tags between which models think aloud. Each form has two groups:
// the mark of a closing tag, and the name.
var reasoningTag = textutil.Pattern(`^(?:(?i:<(/?)(?:\w+:)?(think|thought|reasoning)(?:ing|s|_scratchpad)?(?: +\w+="[^"<>]*")* *>)` +
	`|\[(/?)(THINK)\]|◁(/?)(think)▷|<\|(?:begin|(end))_of_(thought)\|>)`)

// tag is a reasoning tag. The zero value is none.
type tag struct {
	name    string // without a namespace or an ending, so that </think> closes <mm:thinking>
	closing bool
	size    int
}

// tagAt returns the tag with which text begins. If there is none, mayGrow says whether more text could make one.
func tagAt(text string) (t tag, mayGrow bool) {
	first, _ := utf8.DecodeRuneInString(text)
	if !strings.ContainsRune(tagOpeners, first) {
		return tag{}, !utf8.FullRuneInString(text)
	}
	groups := reasoningTag().FindStringSubmatch(text[:min(len(text), maxTag)])
	if groups == nil {
		return tag{}, len(text) < maxTag && !strings.ContainsAny(text, ">]▷\n")
	}
	found := slices.DeleteFunc(groups[1:], func(group string) bool { return group == "" })
	return tag{name: strings.ToLower(found[len(found)-1]), closing: len(found) == 2, size: len(groups[0])}, false
}

// reasoningFilter divides the pieces of a model's message into the reasoning blocks that lead it and
// the rest. It holds back only what may yet become a tag. The zero value is at the start of a message.
type reasoningFilter struct {
	held      string
	open      string // the name of the block that is open
	backticks int    // at the end of the reasoning so far; a tag in inline code closes nothing
	thought   bool   // the message began with a reasoning tag
	answering bool   // the reasoning is over, and tags are text
}

// write takes the next piece, and returns what is now known to be reasoning and what follows that.
func (f *reasoningFilter) write(piece string) (thought, text string) {
	var thoughts strings.Builder
	rest := f.held + piece
	f.held = ""
	if !f.answering && !f.thought { // nothing has been passed on as text yet
		at := unopenedClosingTag(rest)
		thoughts.WriteString(rest[:at])
		rest = rest[at:]
	}
	for !f.answering && rest != "" {
		if f.open != "" {
			rest = f.readBlock(rest, &thoughts)
			continue
		}
		trimmed := strings.TrimLeftFunc(rest, unicode.IsSpace)
		t, mayGrow := tagAt(trimmed)
		switch {
		case mayGrow && len(rest)-len(trimmed) < 16*maxTag:
			f.held, rest = rest, ""
		case t.size == 0 && f.thought:
			f.answering, rest = true, trimmed
		case t.size == 0:
			f.answering = true
		default:
			f.thought, f.backticks, rest = true, 0, trimmed[t.size:]
			if !t.closing {
				f.open = t.name
			}
		}
	}
	return thoughts.String(), rest
}

// readBlock adds text to thoughts as far as the open block's closing tag, and returns what follows that.
func (f *reasoningFilter) readBlock(text string, thoughts *strings.Builder) (rest string) {
	for i, r := range text {
		t, mayGrow := tagAt(text[i:])
		switch {
		case mayGrow, f.backticks == 1 && t.size == len(text)-i:
			thoughts.WriteString(text[:i])
			f.held = text[i:]
			return ""
		case t.closing && t.name == f.open && (f.backticks != 1 || !strings.HasPrefix(text[i+t.size:], "`")):
			thoughts.WriteString(text[:i])
			f.open = ""
			return text[i+t.size:]
		}
		f.backticks++
		if r != '`' {
			f.backticks = 0
		}
	}
	thoughts.WriteString(text)
	return ""
}

// flush ends the message, and returns what was held back. A block that was never closed is all reasoning.
func (f *reasoningFilter) flush() (thought, text string) {
	last := *f
	*f = reasoningFilter{}
	switch {
	case last.open != "":
		return last.held, ""
	case last.thought:
		return "", strings.TrimLeftFunc(last.held, unicode.IsSpace)
	default:
		return "", last.held
	}
}

// WithoutReasoning returns a model's message without the reasoning that leads it. A backend that joins
// several messages into one answer calls it for each; the runtime does so for the whole.
func WithoutReasoning(message string) string {
	_, answer := splitReasoning(message)
	return answer
}

// splitReasoning divides a whole message into the reasoning that leads it and the answer.
func splitReasoning(message string) (thought, answer string) {
	var f reasoningFilter
	thought, answer = f.write(message)
	lastThought, lastText := f.flush()
	thought, answer = thought+lastThought, answer+lastText
	if answer == message {
		return thought, answer
	}
	later, answer := cutLaterBlocks(answer)
	return thought + later, answer
}

// cutLaterBlocks takes out the closed reasoning blocks that begin a paragraph outside code. A model
// that began by thinking aloud may do so again.
func cutLaterBlocks(answer string) (thought, rest string) {
	var thoughts, kept strings.Builder
	code, done := markdown.CodeSpans(answer), 0
	for at := 0; at < len(answer); {
		for len(code) > 0 && code[0].End <= at {
			code = code[1:]
		}
		t, _ := tagAt(answer[at:])
		if t.size == 0 || t.closing || len(code) > 0 && code[0].Start <= at {
			_, next, _ := strings.Cut(answer[at:], "\n\n")
			at = len(answer) - len(strings.TrimLeft(next, "\n"))
			continue
		}
		var block strings.Builder
		f := reasoningFilter{open: t.name}
		after := f.readBlock(answer[at+t.size:], &block)
		if f.open != "" {
			break
		}
		thoughts.WriteString(block.String())
		kept.WriteString(answer[done:at])
		at = len(answer) - len(strings.TrimLeftFunc(after, unicode.IsSpace))
		done = at
	}
	return thoughts.String(), kept.String() + answer[done:]
}

// unopenedClosingTag returns where a message closes a block that it did not open, or 0. A model
// writes that when its prompt template has the opening tag. A tag in code or within a sentence is text.
func unopenedClosingTag(message string) int {
	for i, r := range message {
		if !strings.ContainsRune(tagOpeners, r) {
			continue
		}
		t, _ := tagAt(message[i:])
		if t.size == 0 {
			continue
		}
		inCode := func(code markdown.Span) bool { return code.Start <= i && i < code.End }
		if !t.closing || !endsReasoning(message[:i], message[i+t.size:]) || slices.ContainsFunc(markdown.CodeSpans(message), inCode) {
			return 0
		}
		return i
	}
	return 0
}

// endsReasoning reports whether a closing tag between before and after parts two texts, rather than being a word of one.
func endsReasoning(before, after string) bool {
	trimmed := strings.TrimRight(before, " ")
	last, _ := utf8.DecodeLastRuneInString(trimmed)
	next, _ := utf8.DecodeRuneInString(after)
	switch {
	case strings.TrimSpace(after) == "":
		return false
	case strings.ContainsRune("\n.!?。！？", last):
		return true
	case trimmed != before:
		return false
	default:
		return next == '\n' || unicode.IsUpper(next) || unicode.IsDigit(next)
	}
}
