package runtime

import "strings"

// ReasoningRemover takes reasoning out of a message that is shown while it is written. It is stricter
// than the rules for an answer: a tag counts wherever it stands. The zero value is at the start of a message.
type ReasoningRemover struct {
	held string // what may yet become a tag
	open string // the name of the block that is open
}

// Write returns what may be shown of the next piece. Retracted says that all the text before that was
// reasoning, as a closing tag shows that closes no block.
func (r *ReasoningRemover) Write(piece string) (text string, retracted bool) {
	var shown strings.Builder
	show := func(words string) {
		if r.open == "" {
			shown.WriteString(words)
		}
	}
	rest := r.held + piece
	r.held = ""
	for {
		at := strings.IndexAny(rest, tagOpeners)
		if at < 0 {
			show(rest)
			return shown.String(), retracted
		}
		show(rest[:at])
		rest = rest[at:]
		t, mayGrow := tagAt(rest)
		switch {
		case mayGrow:
			r.held = rest
			return shown.String(), retracted
		case t.size == 0:
			show(rest[:1])
		case r.open == "" && t.closing:
			shown.Reset()
			retracted = true
		case r.open == "":
			r.open = t.name
		case t.closing && t.name == r.open:
			r.open = ""
		}
		rest = rest[max(t.size, 1):]
	}
}

// Flush ends the message, and returns what was held back.
func (r *ReasoningRemover) Flush() string {
	last := *r
	*r = ReasoningRemover{}
	if last.open != "" {
		return ""
	}
	return last.held
}
