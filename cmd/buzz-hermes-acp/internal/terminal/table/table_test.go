package table

import (
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

var columns = []Column{{Name: "WHO"}, {Name: "N", Numeric: true}}

func TestCellsAreAlignedByTheirWidthOnScreen(t *testing.T) {
	var out strings.Builder
	rows := New(&out, columns)
	check.NoError(t, rows.Flush())
	check.Equal(t, "no rows", out.String(), "")
	check.NoError(t, rows.Add([]string{"安娜", "1"}))
	check.NoError(t, rows.Add([]string{"a\nb", "22"}))
	check.NoError(t, rows.Flush())
	check.Equal(t, "the table", out.String(), "WHO    N\n安娜   1\na\\nb  22\n")
}

func TestALongTableIsPrintedAsItComes(t *testing.T) {
	var out strings.Builder
	rows := New(&out, columns)
	for range sampleRows + 5 {
		check.NoError(t, rows.Add([]string{"a", "1"}))
	}
	check.Equal(t, "lines before Flush", strings.Count(out.String(), "\n"), 1+sampleRows+5)
}

func TestAJoinedEmojiIsAsWideAsOne(t *testing.T) {
	for text, want := range map[string]int{"ops": 3, "安娜": 4, "👩\u200d💻": 2, "👍🏽": 2, "❤\ufe0f": 2} {
		check.Equal(t, text, cellsWide(text), want)
	}
}
