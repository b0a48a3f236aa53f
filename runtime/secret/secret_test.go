package secret

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const (
	hexKey = "7f3a9c01d2e4b5a6978812345678abcdef0123456789abcdef0123456789abcd"
	apiKey = "sk-or-v1-Zq81LmnoPq"
)

var set = Set{}.With(hexKey, apiKey, "", "short")

func TestMask(t *testing.T) {
	for in, want := range map[string]string{
		"a short text":                     "a short text",
		"é " + hexKey + "!":                "é [secret]!",
		strings.ToUpper(hexKey):            "[secret]",
		apiKey + " and " + apiKey:          "[secret] and [secret]",
		"keys begin with sk-or-v1- always": "keys begin with sk-or-v1- always",
	} {
		if got := set.Mask(in); got != want {
			t.Errorf("Mask(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestStreamHidesSecretsAndKeepsOtherText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOf(rapid.SampledFrom([]string{hexKey, apiKey, hexKey[:20], "sk-or-v1-", "7", " ", "é", "text"})).Draw(t, "parts")
		text := strings.Join(parts, "")
		stream, out := Stream{Set: set}, ""
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, min(len(rest), 90)).Draw(t, "size")
			out, rest = out+stream.Write(rest[:n]), rest[n:]
		}
		out += stream.Flush()
		if strings.Contains(out, hexKey[20:30]) || strings.Contains(out, apiKey[9:]) {
			t.Fatalf("leaked: %q", out)
		}
		if set.Mask(text) == text && out != text {
			t.Fatalf("%q became %q", text, out)
		}
	})
}

func TestStreamDoesNotDelayOrdinaryText(t *testing.T) {
	stream := Stream{Set: set}
	for _, piece := range []string{"it is", " 7", "f3", " sk-", "or"} {
		if got := stream.Write(piece); got != piece {
			t.Errorf("Write(%q) = %q", piece, got)
		}
	}
}
