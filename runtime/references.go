package runtime

import (
	"strings"

	"buzz-hermes-acp/runtime/textutil"
)

// reference matches what the newest Hermes replaces with its contents before the model reads an input,
// whatever tools it has: @file:PATH, @url:ADDRESS, @diff, and a plugin's @WORD:VALUE. It passes over
// an @ inside a word or a path, as Hermes does.
var reference = textutil.Pattern(`(^|[^\w/])@(diff\b|staged\b|[A-Za-z][\w-]*:\S)`)

// BreakReferences keeps a text from making Hermes read a file or a page, by putting an invisible word
// joiner into each reference.
func BreakReferences(text string) string {
	for strings.Contains(text, "@") {
		broken := reference().ReplaceAllString(text, "${1}@\u2060${2}")
		if broken == text { // it can take several passes, since matches overlap in "@a:@file:x"
			break
		}
		text = broken
	}
	return text
}
