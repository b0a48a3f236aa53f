package delivery

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/check"
)

var (
	picture = "\x89PNG\r\n\x1a\n" + strings.Repeat("\x00\xfb\xff\xfepixels", 50)
	encoded = base64.StdEncoding.EncodeToString([]byte(picture))
	wrapped = regexp.MustCompile(".{76}").ReplaceAllString(encoded, "$0\r\n")
)

func encodedBlock(name, content, encoding string) string {
	return fmt.Sprintf(`%s{"files":[{"name":%q,"content":%q,"encoding":%q}]}%s`, openTag, name, content, encoding, closeTag)
}

func TestEncodedFilesAreDecoded(t *testing.T) {
	for _, c := range [][4]string{
		{"a.png", encoded, "base64", picture},
		{"a.png", wrapped, "Base-64", picture},
		{"a.png", base64.RawURLEncoding.EncodeToString([]byte(picture)), "base64url", picture},
		{"a.png", hex.EncodeToString([]byte(picture)), "hex", picture},
		{"a.png", "data:image/png;base64," + encoded, "base64", picture},
		{"a", "data:image/png;base64," + encoded, "", picture},
		{"A.PNG", encoded, "", picture},
		{"a.svg", "data:image/svg+xml;charset=utf-8,%3Csvg/%3E", "", "<svg/>"},
		{"a.csv", "YSxi", "base64", "a,b"},
		{"a.csv", "YSxi", "UTF-8", "YSxi"},
		{"a.csv", "data:,a,b", "", "data:,a,b"},
		{"a.txt", "data:image/png;base64,AAAA", "", "data:image/png;base64,AAAA"},
		{"a.pdf", "%PDF-1.4\n", "", "%PDF-1.4\n"},
	} {
		rest, files, notes := Extract(encodedBlock(c[0], c[1], c[2]))
		check.Equal(t, fmt.Sprintf("%.30q", c), fmt.Sprintf("%q %q %q", rest, files, notes), fmt.Sprintf(`"" %q []`, []File{file(c[0], c[3])}))
	}
}

func TestAFileThatCannotBeDecodedCostsOnlyItself(t *testing.T) {
	for _, c := range [][4]string{
		{"a.png", encoded[:40] + "...", "base64", "not valid base64"},
		{"a.png", "data:image/png;base64,?", "", "not valid base64"},
		{"a.bin", "xyz", "hex", "not valid hex"},
		{"a.txt", encoded, "gzip+base64", "`gzip+base64`, is not one"},
		{"a.png", "TODO", "", "its content is text"},
		{"a.xlsx", "a,b\n1,2", "utf-8", "its content is text"},
		{"a.png", "YSxi", "base64", "its content is text"},
	} {
		rest, files, notes := Extract("Here.\n" + encodedBlock(c[0], c[1], c[2]) + blockOf(file("b.md", "b")))
		check.Equal(t, "the rest", fmt.Sprintf("%s %s", rest, files), "Here. [{b.md b}]")
		check.Contains(t, strings.Join(notes, ""), "`"+c[0]+"`", c[3])
	}
}

func TestAnUnusableBlockKeepsItsTextAndLosesItsEncodedFiles(t *testing.T) {
	block := encodedBlock("a.png", encoded, "base64")
	for name, answer := range map[string]string{
		"cut off":   block[:300],
		"fenced":    "```\n" + block + "\n```",
		"wrapped":   strings.TrimSuffix(encodedBlock("a.png", wrapped, "base64"), closeTag),
		"other key": strings.Replace(block, "content", "data", 1),
		"too large": encodedBlock("a.png", strings.Repeat(encoded[:600], 2000), "base64"),
	} {
		rest, files, notes := Extract(answer)
		check.Equal(t, name, fmt.Sprint(len(files), len(notes), len(rest) < 150), "0 1 true")
		check.Contains(t, rest, "a.png", elided)
	}
}

func TestElidingDoesNotDependOnHowTheTextIsSplit(t *testing.T) {
	prose := blockOf(file("a.md", strings.Repeat("-", 200)+strings.Repeat("Word\n", 50)+`C:\dir "é" `+helloWorldRoot)) + encoded + openTag + " " + encoded
	text := encodedBlock("a.png", wrapped, "base64") + prose
	rapid.Check(t, func(t *rapid.T) {
		var e Elider
		shown := ""
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, min(len(rest), 100)).Draw(t, "piece")
			shown, rest = shown+e.Write(rest[:n]), rest[n:]
		}
		check.Equal(t, "shown", shown+e.Flush(), encodedBlock("a.png", elided, "base64")+prose)
	})
}
