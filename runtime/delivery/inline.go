package delivery

import (
	"strings"

	"buzz-hermes-acp/runtime/markdown"

	"buzz-hermes-acp/runtime/textutil"
)

// inlineImagePattern matches a Markdown image whose target is a data: URL. Its groups are the URL and the image's format.
var inlineImagePattern = textutil.Pattern(`!\[[^\[\]\n]*\]\((data:image/([a-z]+)[;,+][^\s()]*)\)`)

// cutInlineImages returns a text without the first limit images that it holds as data: URLs outside code, and their entries.
func cutInlineImages(text string, limit int) (rest string, entries []entry) {
	if !strings.Contains(text, "](data:image/") {
		return text, nil
	}
	var kept strings.Builder
	code, from := markdown.CodeSpans(text), 0
	for _, m := range inlineImagePattern().FindAllStringSubmatchIndex(text, limit) {
		if !markdown.Covers(code, m[0]) {
			entries = append(entries, entry{Name: "image." + text[m[4]:m[5]], Content: new(text[m[2]:m[3]])})
			kept.WriteString(text[from:m[0]])
			from = m[1]
		}
	}
	return kept.String() + text[from:], entries
}
