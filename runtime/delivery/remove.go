package delivery

import "strings"

// Remover takes the delivery blocks out of a text that arrives in pieces. It holds back what may become
// an opening tag, and a block that is never closed takes the rest of the text. The zero value is ready.
type Remover struct {
	matched           int // how much of the next tag has been seen
	inBlock           bool
	inString, escaped bool // of the block's JSON, in which a file may contain the closing tag
}

// Write returns what may be shown of the next piece.
func (r *Remover) Write(piece string) string {
	if *r == (Remover{}) && !strings.Contains(piece, "<") {
		return piece
	}
	var shown strings.Builder
	for i := range len(piece) {
		if r.inBlock {
			r.skip(piece[i])
			continue
		}
		if piece[i] != openTag[r.matched] {
			shown.WriteString(openTag[:r.matched])
			r.matched = 0
		}
		if piece[i] != openTag[r.matched] {
			shown.WriteByte(piece[i])
			continue
		}
		r.matched++
		if r.matched == len(openTag) {
			*r = Remover{inBlock: true}
		}
	}
	return shown.String()
}

// skip reads one byte of a block.
func (r *Remover) skip(b byte) {
	switch {
	case r.inString:
		r.inString, r.escaped = b != '"' || r.escaped, b == '\\' && !r.escaped
	case b == closeTag[r.matched]:
		r.matched++
	default:
		r.matched, r.inString = 0, b == '"'
	}
	if r.matched == len(closeTag) {
		*r = Remover{}
	}
}
