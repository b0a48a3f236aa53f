package styled

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/check"
)

func join(rows []Line) string {
	var texts []string
	for _, row := range rows {
		texts = append(texts, row.String())
	}
	return strings.Join(texts, "|")
}

func TestWrap(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "",
		"one two three four":         "one two|three four",
		"  use --force-with-lease x": "  use|--force-with-lease|x",
		"東京都の天気。明日":                  "東京都の天|気。明日",
		"東京都の天。明日":                   "東京都の|天。明日",
		"👩‍💻👩‍💻👩‍💻👩‍💻👩‍💻👩‍💻": "👩‍💻👩‍💻👩‍💻👩‍💻👩‍💻|👩‍💻",
	} {
		check.Equal(t, text, join(Text(text, Plain).Wrap(10)), want)
	}
}

func TestStylesFollowTheirText(t *testing.T) {
	rows := Line{{"a b", Plain}, {"c d\x1b", Bold | Red}}.Wrap(2)
	check.Equal(t, "painted", []string{rows[1].Paint(All), rows[2].Paint(All &^ Colours), rows[2].Paint(Plain)}, []string{"b\x1b[1;31mc\x1b[m", "\x1b[1md\x1b[m", "d"})
}

func TestRowsFitAndLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var line Line
		for _, text := range rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune("ab  東。é\u0301🙂")))).Draw(t, "spans") {
			line = append(line, Span{Text: text})
		}
		width := rapid.IntRange(2, 12).Draw(t, "width")
		rows, bare := line.Break(width), strings.NewReplacer("|", "", " ", "").Replace
		for _, row := range rows {
			check.Equal(t, "it fits", row.Width() <= width, true)
		}
		check.Equal(t, "broken", strings.ReplaceAll(join(rows), "|", ""), line.String())
		check.Equal(t, "wrapped", bare(join(line.Wrap(width))), bare(line.String()))
	})
}
