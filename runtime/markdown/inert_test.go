package markdown

import (
	"strings"
	"testing"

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
