// Package delivery handles ARC-402 deliveries: the block in which a model hands over files,
// the saving of those files, and the manifest of a job directory.
package delivery

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/jsonlimit"
	"buzz-hermes-acp/runtime/markdown"
)

const (
	openTag  = "<arc402_delivery>"
	closeTag = "</arc402_delivery>"

	// maxBlock is the documented limit of ARC-402 on the text between the tags.
	maxBlock = 1 << 20
	// maxFiles keeps one answer from turning into thousands of uploads.
	maxFiles = 100
)

// blockLimits leave room for members that we do not know, beside each file's name and content.
var blockLimits = jsonlimit.Limits{Bytes: maxBlock, Entries: maxFiles, Values: 100 * maxFiles}

// File is a delivered file.
type File struct {
	Name    string
	Content []byte
}

// block is a well-formed delivery block, tags included.
type block struct {
	markdown.Span
	entries []entry
}

// entry is a file as a block gives it.
type entry struct {
	Name     string  `json:"name"`
	Content  *string `json:"content"`
	Encoding string  `json:"encoding"`
}

// Extract takes the delivery blocks out of an answer, and the images that it holds as data: URLs. It
// returns what is left, their files, and a note about each file that cannot be decoded.
//
// No text is lost. A block stays in rest, whole, if it is quoted in code, exceeds 1 MiB, brings the
// answer's files above 100, or is anything but {"files":[{"name":…,"content":…},…]} with at least
// one entry and a string for every content. Names are flattened, valid on every platform, never
// hidden, and made distinct by numbering. Only encoded files are taken out of a block that stays.
func Extract(answer string) (rest string, files []File, notes []string) {
	rest, entries := cutBlocks(answer)
	rest, images := cutInlineImages(rest, maxFiles-len(entries))
	taken := uniqueNames{}
	for _, e := range append(entries, images...) {
		name := taken.claim(e.Name)
		content, err := decodeContent(name, *e.Content, e.Encoding)
		if err != nil {
			notes = append(notes, fmt.Sprintf("I could not deliver %s: %v.", markdown.Code(name), err))
			continue
		}
		files = append(files, File{name, content})
	}
	if shown := Elide(rest); shown != rest {
		rest, notes = shown, append(notes, "I could not deliver an encoded file: its block is malformed, quoted as code, or over the limit of 1 MiB and 100 files.")
	}
	return rest, files, notes
}

// cutBlocks returns an answer without its usable blocks, and their entries.
func cutBlocks(answer string) (rest string, entries []entry) {
	blocks := findBlocks(answer)
	if len(blocks) == 0 {
		return answer, nil
	}
	// Backticks within the files must not pair up with those around them.
	masked := []byte(answer)
	for _, b := range blocks {
		copy(masked[b.Start:], bytes.Repeat([]byte{'x'}, b.End-b.Start))
	}
	code := markdown.CodeSpans(string(masked))

	var kept []string
	from := 0
	for _, b := range blocks {
		if markdown.Covers(code, b.Start) || len(entries)+len(b.entries) > maxFiles {
			continue
		}
		entries = append(entries, b.entries...)
		kept, from = append(kept, answer[from:b.Start]), b.End
	}
	if entries == nil {
		return answer, nil
	}
	kept = append(kept, answer[from:])
	for i, text := range kept {
		kept[i] = strings.TrimLeft(strings.TrimRight(text, " \t\r\n"), "\r\n")
	}
	return strings.Join(slices.DeleteFunc(kept, func(text string) bool { return text == "" }), "\n\n"), entries
}

func findBlocks(answer string) []block {
	var blocks []block
	for from := 0; ; {
		i := strings.Index(answer[from:], openTag)
		if i < 0 {
			return blocks
		}
		start := from + i
		from = start + len(openTag)
		if entries, size := decode(answer[from:min(len(answer), from+maxBlock+len(closeTag))]); len(entries) > 0 {
			from += size
			blocks = append(blocks, block{markdown.Span{Start: start, End: from}, entries})
		}
	}
}

// decode reads the JSON and the closing tag that text starts with, and returns how much it read.
// The JSON's own end ends the block, so a file may contain either tag.
func decode(text string) (entries []entry, size int) {
	if !strings.HasPrefix(strings.TrimSpace(text[:min(len(text), 256)]), "{") {
		return nil, 0
	}
	var body struct {
		Files []entry `json:"files"`
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	var object json.RawMessage
	if decoder.Decode(&object) != nil || blockLimits.Check(object) != nil || json.Unmarshal(object, &body) != nil {
		return nil, 0
	}
	raw := text[:decoder.InputOffset()]
	rest, closed := strings.CutPrefix(strings.TrimLeft(text[len(raw):], " \t\r\n"), closeTag)
	if !closed || slices.ContainsFunc(body.Files, func(e entry) bool { return e.Content == nil }) || repeatsKey(raw) {
		return nil, 0
	}
	return body.Files, len(text) - len(rest)
}

// repeatsKey reports whether an object in valid JSON has a key twice. Decoding keeps only the last
// value, which would lose a file where a model forgot the braces between two entries.
func repeatsKey(raw string) bool {
	decoder := json.NewDecoder(strings.NewReader(raw))
	var value func() bool
	value = func() bool {
		token, err := decoder.Token()
		delim, nested := token.(json.Delim)
		if !nested {
			return err != nil
		}
		seen := map[string]bool{}
		for decoder.More() {
			if delim == '{' {
				token, _ := decoder.Token()
				key, _ := token.(string)
				key = strings.ToLower(key)
				if seen[key] {
					return true
				}
				seen[key] = true
			}
			if value() {
				return true
			}
		}
		_, err = decoder.Token()
		return err != nil
	}
	return value()
}
