// Package delivery handles ARC-402 deliveries: the block in which a model hands over text files,
// the saving of those files, and the manifest of a job directory.
package delivery

import (
	"bytes"
	"encoding/json"
	"slices"
	"sort"
	"strings"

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

// File is a delivered file.
type File struct {
	Name    string
	Content []byte
}

// block is a well-formed delivery block, tags included.
type block struct {
	markdown.Span
	files []File
}

// Extract takes the delivery blocks out of an answer, and returns what is left and their files.
//
// Nothing is lost. A block stays in rest, whole, if it is quoted in code, exceeds 1 MiB, brings the
// answer's files above 100, or is anything but {"files":[{"name":…,"content":…},…]} with at least
// one entry and a string for every content. Names are flattened, valid on every platform, never
// hidden, and made distinct by numbering. An answer that yields no file is returned unchanged.
func Extract(answer string) (rest string, files []File) {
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
	taken, from := uniqueNames{}, 0
	for _, b := range blocks {
		i := sort.Search(len(code), func(i int) bool { return code[i].End > b.Start })
		if i < len(code) && code[i].Start <= b.Start || len(files)+len(b.files) > maxFiles {
			continue
		}
		for _, f := range b.files {
			files = append(files, File{taken.claim(f.Name), f.Content})
		}
		kept, from = append(kept, answer[from:b.Start]), b.End
	}
	if files == nil {
		return answer, nil
	}
	kept = append(kept, answer[from:])
	for i, text := range kept {
		kept[i] = strings.TrimLeft(strings.TrimRight(text, " \t\r\n"), "\r\n")
	}
	return strings.Join(slices.DeleteFunc(kept, func(text string) bool { return text == "" }), "\n\n"), files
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
		if files, size := decode(answer[from:min(len(answer), from+maxBlock+len(closeTag))]); files != nil {
			from += size
			blocks = append(blocks, block{markdown.Span{Start: start, End: from}, files})
		}
	}
}

// decode reads the JSON and the closing tag that text starts with, and returns how much it read.
// The JSON's own end ends the block, so a file may contain either tag.
func decode(text string) (files []File, size int) {
	if !strings.HasPrefix(strings.TrimSpace(text[:min(len(text), 256)]), "{") {
		return nil, 0
	}
	var body struct {
		Files []struct {
			Name    string  `json:"name"`
			Content *string `json:"content"`
		} `json:"files"`
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.Decode(&body) != nil {
		return nil, 0
	}
	raw := text[:decoder.InputOffset()]
	rest, closed := strings.CutPrefix(strings.TrimLeft(text[len(raw):], " \t\r\n"), closeTag)
	if !closed || repeatsKey(raw) {
		return nil, 0
	}
	for _, entry := range body.Files {
		if entry.Content == nil {
			return nil, 0
		}
		files = append(files, File{entry.Name, []byte(*entry.Content)})
	}
	return files, len(text) - len(rest)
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
				if key = strings.ToLower(key); seen[key] {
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
