package workspace

import (
	"strings"
	"testing"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/check"
)

func TestALongLineIsAbridgedBetweenCharacters(t *testing.T) {
	for shift := range 3 {
		margin := strings.Repeat("x", shift)
		output := Abridge(margin + strings.Repeat("語", MaxOutput) + margin)
		check.Equal(t, "valid UTF-8", utf8.ValidString(output), true)
		check.Equal(t, "most of the room is used", len(output) > MaxOutput-16, true)
	}
}

// Half of a secret would not be masked.
func TestALongLineIsAbridgedBetweenWords(t *testing.T) {
	const key = "KEY-0123456789-ABCDEFGHIJ"
	for _, separator := range []string{" ", `","`} {
		output := Abridge(strings.Repeat(key+separator, MaxOutput/8))
		check.Contains(t, output, key, "bytes are left out")
		head, rest, _ := strings.Cut(output, "\n")
		_, tail, _ := strings.Cut(rest, "\n")
		check.Equal(t, "what is left beside whole keys", strings.Trim(strings.ReplaceAll(head+" "+tail, key, ""), ` ",`), "")
	}
}
