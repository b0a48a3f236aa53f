package mdview

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime/check"
)

const fence = "```"

// render gives a stream the pieces one by one, and returns the text of its lines.
func render(width int, pieces ...string) string {
	var s Stream
	var lines []styled.Line
	for _, piece := range pieces {
		s.Write(piece)
		final, _ := s.Take(width)
		lines = append(lines, final...)
	}
	var rows []string
	for _, line := range append(lines, s.End(width)...) {
		rows = append(rows, strings.TrimRight(line.Paint(styled.Plain), " "))
	}
	return strings.Join(rows, "\n")
}

func TestLayout(t *testing.T) {
	rule := strings.Repeat("─", 20)
	for source, want := range map[string]string{
		"2*3*4 2**3 + 4**2":                           "2*3*4 2**3 + 4**2",
		"__init__.py _a_ **b**s":                      "__init__.py a bs",
		"**注意：**これ**「a」**は":                           "注意：これ「a」は",
		`\\h\me\.ssh \[x\] \_`:                        `\\h\me\.ssh \[x\] _`,
		"a|b\n-|-\n`c | d`|e":                         "a     │ b\n──────┼──\nc | d │ e",
		"# A *b*\ntext\nmore":                         "A b\n\ntext\nmore",
		"a_b_c 2*3 <T> \\* &amp; \\&amp; &#27;x":      "a_b_c 2*3 <T> * &\n&amp; x",
		"`a\\* &amp;` ~~b~~":                          "a\\* &amp; ~~b~~",
		"[a](u) [u](u) <x:y> ![](i)":                  "a (u) u <x:y> i",
		"[a][1]\n\n[1]: u":                            "[a][1]\n\n[1]: u",
		"9. a long item that wraps\n9. b\n   - c\n9.": "9. a long item that\n   wraps\n10. b\n    • c\n11.",
		"> a\n>\n> > b":                               "│ a\n│\n│ │ b",
		fence + "\n\ta line that is not wrapped\n\n*b*\n" + fence + "\nc": rule + "\n\ta line that is not wrapped\n\n*b*\n" + rule + "\n\nc",
		"t\n|a|b|\n|:-:|-|\n|1\\|2|x<br>y|\n|東|p|q|":                      "t\n a  │ b\n────┼──────\n1|2 │ x\n    │ y\n東  │ p | q",
		"a|b\n-|-\nsome long words|and more of them":                      "a        │ b\n─────────┼─────────\nsome     │ and more\nlong     │ of them\nwords    │",
		"a|b|c\n-|-|-\n12345678|12345678|3\n4|5":                          "a: 12345678\nb: 12345678\nc: 3\n\na: 4\nb: 5",
	} {
		check.Equal(t, source, render(20, source), want)
		check.Equal(t, "streamed "+source, render(20, strings.Split(source, "")...), want)
	}
}

func TestHowTextIsCutUpChangesNothing(t *testing.T) {
	lines := []string{"", "", "text *a*", "- item", "  - inner", "1. one", "  more", "> quote", fence, fence + "go", "  " + fence, "# head", "---", "|a|b|", "|-|-|", "    code", "\tx", "-"}
	rapid.Check(t, func(t *rapid.T) {
		source := strings.Join(rapid.SliceOfN(rapid.SampledFrom(lines), 0, 14).Draw(t, "lines"), "\n")
		whole := Stream{pending: source}
		var rows []string
		for _, line := range whole.layOut(source, 30, false) {
			rows = append(rows, strings.TrimRight(line.String(), " "))
		}
		check.Equal(t, source, render(30, strings.Split(source, "")...), strings.Join(rows, "\n"))
	})
}

func TestBlocksLongerThanAPieceLoseNothing(t *testing.T) {
	const n = maxPiece
	for name, source := range map[string]string{
		"code":              fence + "\n" + strings.Repeat("*X*\n", n),
		"a line of code":    fence + "\n" + strings.Repeat("*X*", n),
		"a line after code": fence + "\na\n" + strings.Repeat("*X*", n) + "\n" + fence,
		"table":             "|a|b|\n|-|-|\n" + strings.Repeat("|X|y|\n", n),
		"list":              strings.Repeat("- X\n", n),
		"line":              strings.Repeat("X東 ", n),
		"quotes":            strings.Repeat(">", 3000) + strings.Repeat(" X", n),
		"brackets":          strings.Repeat("[X](", n),
	} {
		shown := render(40, source)
		check.Equal(t, name, strings.Count(shown, "X"), n)
		check.Lacks(t, shown, "|")
		if strings.Contains(name, "code") {
			check.Equal(t, name+": stars", strings.Count(shown, "*"), 2*n)
		}
	}
}
