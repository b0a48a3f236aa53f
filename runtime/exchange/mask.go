package exchange

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"
	"unsafe"

	"buzz-hermes-acp/runtime/secret"
)

const (
	// maskChunk is how much text is masked at a time.
	maskChunk = 64 << 10
	// maxSecret is the longest secret that is found wherever it lies in a line of any length.
	maxSecret = 4 << 10
)

// MaskText returns a reader that hides secrets in content, if that begins like text. Other content passes
// unchanged. Mask must replace each secret with [secret.Placeholder], and must not keep the text that it is given.
func MaskText(content io.Reader, mask func(string) string) io.Reader {
	return &maskReader{source: bufio.NewReaderSize(content, maskChunk), mask: mask}
}

// HasSecret reports whether [MaskText] would change content.
func HasSecret(content io.Reader, mask func(string) string) (bool, error) {
	r := &maskReader{source: bufio.NewReaderSize(content, maskChunk), mask: mask}
	for !r.binary && !r.changed && r.err == nil {
		r.next()
	}
	if errors.Is(r.err, io.EOF) {
		return r.changed, nil
	}
	return r.changed, r.err
}

type maskReader struct {
	source          *bufio.Reader
	mask            func(string) string
	started, binary bool
	changed         bool
	ready           string // masked, and not yet read
	err             error  // what follows ready
}

func (r *maskReader) Read(p []byte) (int, error) {
	if r.ready == "" && r.err == nil && !r.binary {
		r.next()
	}
	switch {
	case r.ready != "":
		n := copy(p, r.ready)
		r.ready = r.ready[n:]
		return n, nil
	case r.err != nil:
		return 0, r.err
	default:
		return r.source.Read(p)
	}
}

// next masks one chunk, unless the first shows that the content is not text.
func (r *maskReader) next() {
	var chunk []byte
	chunk, r.err = r.source.Peek(maskChunk)
	if !r.started {
		r.started, r.binary = true, !beginsLikeText(chunk)
	}
	// A copy of each chunk would make as much garbage as the file is long. The buffer does not change
	// before the next call, which comes only once ready has been read.
	text := unsafe.String(unsafe.SliceData(chunk), len(chunk))
	if !r.binary && r.err == nil {
		text = text[:r.boundary(text)]
	}
	_, _ = r.source.Discard(len(text)) // it is in the buffer
	r.ready = text
	if !r.binary {
		r.ready = r.mask(text)
		r.changed = r.changed || r.ready != text
	}
}

// boundary returns a place near the end of a full chunk that is not inside a secret.
func (r *maskReader) boundary(text string) int {
	if i := strings.LastIndexByte(text, '\n'); i >= 0 { // no secret holds a line break
		return i + 1
	}
	visible := func(text string) string { return strings.ReplaceAll(r.mask(text), secret.Placeholder, "") }
	start := len(text) - 4*maxSecret
	cut, whole := len(text)-maxSecret, visible(text[start:])
	for whole != text[start:] && cut > start+2*maxSecret && visible(text[start:cut])+visible(text[cut:]) != whole {
		cut--
	}
	return cut
}

// beginsLikeText accepts any encoding that has no NUL, and UTF-8 that has some, as an archive of text files does.
func beginsLikeText(head []byte) bool {
	for range utf8.UTFMax { // the last character may be cut short
		if utf8.Valid(head) {
			return true
		}
		head = head[:len(head)-1]
	}
	return bytes.IndexByte(head, 0) < 0
}
