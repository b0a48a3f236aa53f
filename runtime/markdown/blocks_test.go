package markdown

import (
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestOnlyAnEnormousTextIsParsedInPart(t *testing.T) {
	const code = "\n\n```\na\n```"
	check.Equal(t, "spans", len(CodeSpans(strings.Repeat("a\n\n", 40_000)+code)), 1)
	for _, unit := range []string{"- a\n", "> - a\n\n", "a\n=\n"} {
		for _, offset := range []int{0, blockWork} { // the work runs out between a list and its item too
			check.Equal(t, "spans", len(CodeSpans(strings.Repeat("a\n", maxWork-50-offset)+strings.Repeat(unit, 50)+code)), 0)
		}
	}
}
