package delivery

import (
	"strings"
)

const (
	// minEncoded is the length from which a run of letters and digits is taken for an encoded file.
	// It is longer than any usual hash.
	minEncoded = 80
	elided     = "[encoded data]"
)

// Elider takes encoded files out of the delivery blocks in a text that arrives in pieces, so that
// nobody is shown pages of base64. It leaves all else as it is. The zero value is ready.
type Elider struct {
	inBlock  bool
	matched  int    // how much of the next tag has been seen
	opened   bool   // the opening tag has been seen, and only white space after it
	run      []byte // characters of base64 that are held back, until it is known how many there are
	eliding  bool   // the run has reached minEncoded
	escaped  bool   // a backslash is held back
	unbroken int    // the length of the run since its last line break
}

// Write returns what may be shown of the next piece. It holds back a few dozen bytes at most.
func (e *Elider) Write(piece string) string {
	if !e.inBlock && !e.opened && e.matched == 0 && !strings.Contains(piece, "<") {
		return piece
	}
	var shown strings.Builder
	for i := range len(piece) {
		b := piece[i]
		if e.inBlock {
			e.filter(&shown, b)
		} else {
			shown.WriteByte(b)
		}
		e.followTags(b)
	}
	return shown.String()
}

// Flush returns what is held back, at the end of a text.
func (e *Elider) Flush() string {
	rest := string(e.run)
	if e.escaped {
		rest += `\`
	}
	*e = Elider{}
	return rest
}

func (e *Elider) followTags(b byte) {
	if e.opened && b > ' ' {
		e.opened, e.inBlock = false, b == '{'
	}
	tag := openTag
	if e.inBlock {
		tag = closeTag
	}
	switch b {
	case tag[e.matched]:
		e.matched++
	case '<':
		e.matched = 1
	default:
		e.matched = 0
	}
	if e.matched == len(tag) {
		e.matched, e.opened, e.inBlock = 0, !e.inBlock, false
	}
}

func (e *Elider) filter(shown *strings.Builder, b byte) {
	// Encoders break their lines at 60 characters or more. A list of words has shorter lines.
	const minLine = 60
	text, escaped := []byte{b}, e.escaped
	e.escaped = b == '\\' && !escaped
	if e.escaped {
		return
	}
	if escaped {
		text = []byte{'\\', b}
	}
	lineBreak := b == '\n' || b == '\r' || escaped && (b == 'n' || b == 'r')
	switch {
	case lineBreak && (e.eliding || e.unbroken >= minLine || e.unbroken == 0 && len(e.run) > 0):
		e.unbroken = 0
	case isBase64(b) && (!escaped || b == '/'):
		e.unbroken++
	default:
		shown.Write(e.run)
		shown.Write(text)
		e.run, e.eliding, e.unbroken = e.run[:0], false, 0
		return
	}
	if e.eliding {
		return
	}
	e.run = append(e.run, text...)
	if len(e.run) < minEncoded {
		return
	}
	if run := string(e.run); strings.ToLower(run) == run || strings.ToUpper(run) == run && !strings.Contains(run, "AAAA") {
		shown.WriteString(run) // a rule of dashes, a path or a number
	} else {
		shown.WriteString(elided)
		e.eliding = true
	}
	e.run = e.run[:0]
}

func isBase64(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte("+/=-_", b) >= 0
}

// Elide is [Elider] for a whole text.
func Elide(text string) string {
	var e Elider
	return e.Write(text) + e.Flush()
}
