package markdown

import (
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"

	"buzz-hermes-acp/runtime/check"
)

func TestInertBreaksWhatAClientActsOn(t *testing.T) {
	for _, want := range []string{
		"@|Ann and ＠|Bob", "n|ostr:npub1x", `https:|//a.example https:|\/\/a.example W|WW.a.example`, "!|[a]|(b) [a]|: b", "<|img src=x> <|/b>",
		"&|#64;Ann &|commat;Ann", "**1 < 2** & `a[1]` at 12:30!\n\tdone",
	} {
		check.Equal(t, "inert", strings.ReplaceAll(Inert(strings.ReplaceAll(want, "|", "")), wordJoiner, "|"), want)
	}
	check.Equal(t, "control characters", Inert("!\x00[a\u202e"), "!"+wordJoiner+"[a")
}

func TestFlatTextHasOnlyParagraphsAndHidesNoWord(t *testing.T) {
	for _, text := range []string{
		"```go hidden\nx\n```", "~~~ hidden\nx", "1. ~~~ hidden", "> ~~~ hidden", "  - ~~~ hidden", "a | b\n-|-\nx | y | hidden", "a |\n:-\nx | hidden", "# hidden\nx\n===",
	} {
		var html strings.Builder
		check.NoError(t, goldmark.New(goldmark.WithExtensions(extension.GFM)).Convert([]byte(Flat(text)), &html))
		check.Matches(t, html.String(), `^<p>[^<]*(<code>)?[^<]*hidden[^<]*(</code>)?</p>\n$`)
		check.Equal(t, "what is seen", strings.ReplaceAll(Flat(text), wordJoiner, ""), text)
	}
}
