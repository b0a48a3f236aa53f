package workspace

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/textutil"
)

// Half of a secret is not recognised later, so whatever cuts an output also masks it at the cut.

// run is [Editor.Execute], with the output cut to about [MaxOutput] bytes.
func (e Editor) run(ctx context.Context, secrets secret.Set, p Process) (Exit, error) {
	exit, err := e.Execute(ctx, p)
	if exit.StartCut {
		exit.Output = "[The start of the output is left out.]\n" + secrets.MaskPiece(exit.Output)
	}
	if len(exit.Output) > MaxOutput+noteRoom {
		exit.Output = abridge(exit.Output, secrets)
	}
	return exit, err
}

func abridge(output string, secrets secret.Set) string {
	kept := headAndTail{secrets: secrets}
	_, _ = kept.Write([]byte(output)) // it never fails
	return kept.String()
}

// headAndTail keeps the start and the end of a long output, where a failure is usually reported.
type headAndTail struct {
	secrets    secret.Set
	head, tail []byte
	total      int
}

const (
	headSize = MaxOutput / 4
	tailSize = MaxOutput - headSize
	// noteRoom keeps an output that the editor has cut from being cut again for the sake of the note that says so.
	noteRoom = 100
)

func (b *headAndTail) Write(p []byte) (int, error) {
	b.total += len(p)
	room := min(headSize-len(b.head), len(p))
	b.head, b.tail = append(b.head, p[:room]...), append(b.tail, p[room:]...)
	if len(b.tail) > 2*tailSize {
		b.tail = append(b.tail[:0], b.tail[len(b.tail)-tailSize:]...)
	}
	return len(p), nil
}

func (b *headAndTail) String() string {
	if b.total <= MaxOutput {
		return string(b.head) + string(b.tail)
	}
	head := wholeHead(b.secrets.MaskPiece(string(b.head)))
	tail := wholeTail(b.secrets.MaskPiece(string(b.tail[len(b.tail)-tailSize:])))
	return fmt.Sprintf("%s\n[%d bytes are left out]\n%s", head, b.total-len(head)-len(tail), tail)
}

// wholeHead ends text with a whole line, or else a whole character.
func wholeHead(text string) string {
	if end := strings.LastIndexByte(text, '\n'); end > 0 {
		return text[:end]
	}
	return withoutLastCharacter(text)
}

// wholeTail is [wholeHead] for the start of text. It keeps at least half.
func wholeTail(text string) string {
	if start := strings.IndexByte(text[:len(text)/2], '\n'); start >= 0 {
		return text[start+1:]
	}
	_, tail := textutil.Cut(text, utf8.UTFMax-1)
	return tail
}

// withoutLastCharacter is for text that may have been cut inside a character.
func withoutLastCharacter(text string) string {
	head, _ := textutil.Cut(text, len(text)-1)
	return head
}
