// Package jsonlimit measures JSON before it is decoded.
//
// A limit on bytes does not bound memory: the three bytes of "{}," become a struct of hundreds.
// So whatever a peer sends is counted first, in one pass that allocates nothing for its values.
// The JSON need not be valid, since finding that out is the decoder's job.
package jsonlimit

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"unicode/utf8"
)

// maxDepth is far more nesting than any real message has, a tool's schema included.
const maxDepth = 200

// freeObjects is how many objects a document may have however short it is.
const freeObjects = 10_000

// Limits bound one JSON document. The first three must be set.
type Limits struct {
	Bytes   int
	Entries int // in any one list or object
	Values  int // the entries of all lists and objects together
	// BytesPerObject, if set, is the length that a document must have for each object beyond freeObjects.
	// An object decodes to hundreds of bytes, so this keeps memory in proportion to the document.
	BytesPerObject int
}

// Error names the limit that a document exceeds. Its text reads on from "it has".
type Error struct {
	Limit int
	Unit  string
}

func (e *Error) Error() string { return fmt.Sprintf("more than the limit of %d %s", e.Limit, e.Unit) }

// Check returns an [*Error] if data is past a limit.
func (l Limits) Check(data []byte) error {
	c := counter{limits: l}
	if err := c.add(data); err != nil {
		return err
	}
	return c.finish()
}

// counter measures a document that may arrive in pieces.
type counter struct {
	limits            Limits
	bytes, values     int
	objects           int
	inString, escaped bool
	opened            bool // a list or object has begun, and has no entry yet
	depth             int
	entries           [maxDepth + 1]int32 // of the list or object that is open at each depth
}

func (c *counter) add(data []byte) error {
	c.bytes += len(data)
	if c.bytes > c.limits.Bytes {
		return &Error{c.limits.Bytes, "bytes"}
	}
	for _, b := range data {
		switch {
		case c.escaped:
			c.escaped = false
		case c.inString:
			c.inString, c.escaped = b != '"', b == '\\'
		case b > ' ':
			if err := c.addSymbol(b); err != nil {
				return err
			}
		}
	}
	return nil
}

// addSymbol takes a byte that is neither white space nor inside a string.
func (c *counter) addSymbol(b byte) error {
	closes := b == ']' || b == '}'
	if b == ',' || c.opened && !closes {
		c.values++
		c.entries[c.depth]++
	}
	if b == '{' {
		c.objects++
	}
	c.inString, c.opened = b == '"', b == '[' || b == '{'
	switch {
	case int(c.entries[c.depth]) > c.limits.Entries:
		return &Error{c.limits.Entries, "entries in one list or object"}
	case c.values > c.limits.Values:
		return &Error{c.limits.Values, "JSON values"}
	case c.opened && c.depth == maxDepth:
		return &Error{maxDepth, "levels of nesting"}
	case c.opened:
		c.depth++
		c.entries[c.depth] = 0
	case closes && c.depth > 0:
		c.depth--
	}
	return nil
}

// finish checks what only a whole document shows.
func (c *counter) finish() error {
	if each := c.limits.BytesPerObject; each > 0 && c.objects > freeObjects+c.bytes/each {
		return &Error{freeObjects + c.bytes/each, "objects for its length"}
	}
	return nil
}

// Reader passes on one document, and fails with an [*Error] as soon as that is past a limit.
func (l Limits) Reader(r io.Reader) io.Reader { return &reader{from: r, counter: counter{limits: l}} }

// EventReader is [Limits.Reader] for a stream of server-sent events, each of which is a document.
func (l Limits) EventReader(r io.Reader) io.Reader {
	return &reader{from: r, counter: counter{limits: l}, events: true}
}

type reader struct {
	from    io.Reader
	counter counter
	events  bool
	line    int  // the length of the current line so far
	endsCR  bool // the last of those bytes is a carriage return
	err     error
}

func (r *reader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.from.Read(p)
	passed := 0
	for piece := range bytes.Lines(p[:n]) {
		r.err = r.counter.add(piece)
		if r.err == nil && r.events {
			r.err = r.followLine(piece)
		}
		if r.err != nil {
			return passed, r.err
		}
		passed += len(piece)
	}
	if err == io.EOF {
		r.err = r.counter.finish()
	}
	return n, cmp.Or(r.err, err)
}

// followLine starts a new count at the blank line that ends an event. A string ends with its line,
// so that a quotation mark in a comment cannot hide the data after it.
func (r *reader) followLine(piece []byte) error {
	text, ended := bytes.CutSuffix(piece, []byte("\n"))
	if len(text) > 0 {
		r.line, r.endsCR = r.line+len(text), text[len(text)-1] == '\r'
	}
	if !ended {
		return nil
	}
	c := &r.counter
	if r.line == 0 || r.line == 1 && r.endsCR {
		if err := c.finish(); err != nil {
			return err
		}
		c.bytes, c.values, c.objects, c.depth, c.entries[0], c.opened = 0, 0, 0, 0, 0, false
	}
	r.line, c.inString, c.escaped = 0, false, false
	return nil
}

// EncodedSize returns the most bytes that text takes in a JSON string, which is up to six times its length.
func EncodedSize(text string) int {
	const escape = len(`\u0000`)
	size := 0
	for _, r := range text {
		switch {
		case r == '"' || r == '\\' || r == '\n' || r == '\r' || r == '\t':
			size += 2
		case r < ' ' || r == '<' || r == '>' || r == '&' || r == '\u2028' || r == '\u2029' || r == utf8.RuneError:
			size += escape
		default:
			size += utf8.RuneLen(r)
		}
	}
	return size
}
