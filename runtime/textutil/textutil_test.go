package textutil

import (
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/check"
)

func TestCutKeepsEveryCharacterWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, limit := rapid.String().Draw(t, "text"), rapid.IntRange(0, 40).Draw(t, "limit")
		head, rest := Cut(text, limit)
		check.Equal(t, "both parts", head+rest, text)
		if len(head) > limit || !utf8.ValidString(head) || rest != "" && len(head) <= limit-utf8.UTFMax {
			t.Errorf("cut after %q", head)
		}
	})
}

func TestOneLine(t *testing.T) {
	for text, want := range map[string]string{
		" a\r\n\tb ":    "a b",
		"a\x1b[2J":      "a [2J",
		"a\u202Eb":      "a b",
		"👩\u200d💻":      "👩\u200d💻",
		"日本語の名前":        "日本語の名前",
		"日本語の名前です":      "日本語の名…",
		"four and more": "four…",
	} {
		check.Equal(t, text, OneLine(text, 6), want)
	}
}

func TestJSONLeavesMarkupAlone(t *testing.T) {
	data, err := JSON([]string{"<a> & b"})
	check.NoError(t, err)
	check.Equal(t, "JSON", string(data), `["<a> & b"]`)
}

func TestDigestIsSHA256InHex(t *testing.T) {
	check.Equal(t, "digest", Digest("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")
}
