package markdown

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"
	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/check"
)

func textOf(of ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOf(rapid.SampledFrom(of)), func(s []string) string { return strings.Join(s, "") })
}

func syntax() *rapid.Generator[string] {
	return textOf("`", "```", "````", "~~~", "\n", "\n", "\n\n", "\r\n", " ", "    ", "> ", "- ", "# ", "word", "é", "🐝", `\`)
}

func TestSplit(t *testing.T) {
	for _, c := range []struct {
		limit int
		parts []string
	}{
		{10, []string{""}},
		{16, []string{"one two\n\n", "three\nfour five"}},
		{16, []string{"one two\n", "three four five"}},
		{10, []string{"one two ", "three"}},
		{5, []string{"éé", "🐝", "🐝"}},
		{24, []string{"Some prose.\n", "```\nab\ncd\n\nef\ngh\n```"}},
	} {
		if got := Split(strings.Join(c.parts, ""), c.limit); !slices.Equal(got, c.parts) {
			t.Errorf("got %q, want %q", got, c.parts)
		}
	}
	for in, want := range map[string][]string{
		"````go\nline one\n```\nline three\n````\nend": {"````go\nline one\n```\n````", "````go\nline three\n````\nend"},
		"```\n`````` aaaaaaaaaaaaaaaaaaaa\n```":        {"```\n`````` aaaaaaaaaaaaa\n```", "```\naaaaaaa\n```"},
		"> ~~~\n> line one\n> line two\n> ~~~":         {"> ~~~\n> line one\n> ~~~", "> ~~~\n> line two\n> ~~~"},
		"- ```\n  line one\n  line two\n  ```":         {"- ```\n  line one\n  ```", "  ```\n  line two\n  ```"},
	} {
		if got := Split(in, 28); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// checkSplit asserts what holds for any text: parts fit, and hold all of it in order.
func checkSplit(t interface{ Fatalf(string, ...any) }, in string, limit int) {
	parts := Split(in, limit)
	for _, part := range parts {
		if len(part) > limit || part == "" && in != "" || utf8.ValidString(in) && !utf8.ValidString(part) {
			t.Fatalf("bad part %q for limit %d", part, limit)
		}
	}
	joined, rest := strings.Join(parts, ""), in
	for i := range len(joined) {
		rest = strings.TrimPrefix(rest, joined[i:i+1])
	}
	if fences := parseBlocks(in, nil); rest != "" || len(fences) == 0 && joined != in {
		t.Fatalf("Split(%q, %d) = %q", in, limit, parts)
	}
}

func TestSplitLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkSplit(t, syntax().Draw(t, "text"), rapid.IntRange(4, 60).Draw(t, "limit")) })
}

func TestSplitKeepsCodeAsCode(t *testing.T) {
	// separate returns the code and the prose of a text, without white space.
	separate := func(t *rapid.T, in string) (code, prose string) {
		fences := parseBlocks(in, nil)
		at := 0
		for _, f := range fences {
			if f.closing == f.end || in[f.start:f.body] != "```go\n" {
				t.Fatalf("a block of %q is open or lost its info string", in)
			}
			code, prose, at = code+in[f.body:f.closing], prose+in[at:f.start], f.end
		}
		return strings.Join(strings.Fields(code), ""), strings.Join(strings.Fields(prose+in[at:]), "")
	}
	rapid.Check(t, func(t *rapid.T) {
		words, in := textOf("word", " ", "\n", "\n\n", "🐝", "x ```", "unbroken-unbroken-unbroken"), ""
		for range rapid.IntRange(1, 4).Draw(t, "blocks") {
			in += words.Draw(t, "prose") + "\n```go\n" + words.Draw(t, "code") + "\n```\n"
		}
		var code, prose string
		for _, part := range Split(in, rapid.IntRange(32, 90).Draw(t, "limit")) {
			c, p := separate(t, part)
			code, prose = code+c, prose+p
		}
		if c, p := separate(t, in); c != code || p != prose {
			t.Fatalf("got code %q and prose %q, want %q and %q", code, prose, c, p)
		}
	})
}

func TestTextCannotEscape(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := syntax().Draw(t, "text")
		for _, out := range []string{Fence(in, syntax().Draw(t, "info")), Code(in)} {
			if got := CodeSpans(out + "\n\nafter"); !slices.Equal(got, []Span{{0, len(out)}}) {
				t.Fatalf("the code of %q is %v", out, got)
			}
		}
	})
}

func TestEscapes(t *testing.T) {
	for _, c := range [][2]string{
		{Fence("a\n```\n", "sh\n`"), "````sh\na\n```\n````"},
		{Code("ls"), "`ls`"},
		{Code("`a\r\nb"), "`` `a b ``"},
		{Quote("a\r\nb\rc\vd\fe\u0085f\u2028g\u2029h\n"), "> a\n> b\n> c\n> d\n> e\n> f\n> g\n> h\n> "},
		{Visible("é\t'a' \\\n\r\x1b\u202e\u200b\u00a0\ufe0f\u3164\U000e0041\xff"),
			"é\t'a' \\\n" + `\r\x1b\u202e\u200b\u00a0\ufe0f\u3164\U000e0041\xff`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestCodeSpans(t *testing.T) {
	for in, want := range map[string][]string{
		"plain":                           nil,
		"a `b` ``c`d`` \\`e `f\n\ng`":     {"`b`", "``c`d``"},
		"a\n```go\n`b`\n```\n# `c`":       {"```go\n`b`\n```", "`c`"},
		"a\n\n    b\n    c\n\nd":          {"b\n    c"},
		"- a\n\n    b\n> ~~~\n> c\nd\n\n": {"~~~\n> c"},
	} {
		var got []string
		for _, s := range CodeSpans(in) {
			got = append(got, in[s.Start:s.End])
		}
		if !slices.Equal(got, want) {
			t.Errorf("CodeSpans(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestCodeSpansAgreeWithAFullParser(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in, want := syntax().Draw(t, "text"), 0
		err := ast.Walk(goldmark.DefaultParser().Parse(text.NewReader([]byte(in))), func(n ast.Node, entering bool) (ast.WalkStatus, error) {
			if k := n.Kind(); entering && (k == ast.KindCodeSpan || k == ast.KindCodeBlock || k == ast.KindFencedCodeBlock) {
				want++
			}
			return ast.WalkContinue, nil
		})
		if got := CodeSpans(in); err != nil || len(got) != want {
			t.Fatalf("got %v, want %d spans", got, want)
		}
	})
}

// The padding moves the end of the first piece through the text.
func TestCodeSpansDoNotDependOnWhereAPieceEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := syntax().Draw(t, "text")
		want := CodeSpans(in)
		for short := range 12 {
			padding := strings.Repeat("# a\n", pieceWork/(blockWork+1)-short)
			got := CodeSpans(padding + in)
			for i := range got {
				got[i] = Span{got[i].Start - len(padding), got[i].End - len(padding)}
			}
			check.Equal(t, "spans", got, want)
		}
	})
}

func TestCodeIsFoundAfterAnyNumberOfBlocks(t *testing.T) {
	for _, block := range []string{"a\n\n", "- a\n"} {
		in := strings.Repeat(block, 60_000) + "\n`code`"
		check.Equal(t, block, CodeSpans(in), []Span{{len(in) - len("`code`"), len(in)}})
	}
}

func TestMentions(t *testing.T) {
	names := []string{"Ann", "Ann Lee", "bot", "bot", "Zoë", "", "R2 (ops)"}
	for in, want := range map[string][]string{
		"@BOT, ask @ann lee. Then @bot and @Ann's cat": {"bot", "Ann Lee", "Ann"},
		"@Ann Leeds":                           {"Ann"},
		"**@ZOË** _@bot_ (@R2 (ops))":          {"Zoë", "bot", "R2 (ops)"},
		"@Ann/@bot 你好@Zoë":                     {"Ann", "bot", "Zoë"},
		"[@Ann](/u?n=1&@bot)":                  {"Ann"},
		"@bottle @bot-2 @bot_x @ @bot.example": nil,
		"me@bot me+@bot example.org/@bot":      nil,
		"https://example.org/?q=(@bot":         nil,
		"`@bot`\n\n    @bot\n\n```\n@bot":      nil,
	} {
		if got := Mentions(in, names); !slices.Equal(got, want) {
			t.Errorf("Mentions(%q) = %q, want %q", in, got, want)
		}
	}
}

func FuzzMarkdown(f *testing.F) {
	f.Add("a `b` @Ann\n\n> - ```go\n>   c d e f g h i j\n>   ```\n\n\tcode\n~~~\nx", uint8(30))
	f.Fuzz(func(t *testing.T, in string, limit uint8) {
		checkSplit(t, in, 4+int(limit))
		end := 0
		for _, s := range CodeSpans(in) {
			if s.Start < end || s.End < s.Start || s.End > len(in) {
				t.Fatalf("span %v is out of order", s)
			}
			end = s.End
		}
		if got := Mentions(Fence(in, "")+"\n"+Code(in)+" @b", []string{"Ann", "b"}); !slices.Equal(got, []string{"b"}) {
			t.Fatalf("mentions %q", got)
		}
	})
}

func BenchmarkHostile(b *testing.B) {
	for _, unit := range []string{">", "- ", "> a\n", "- a\n", "\n", "a\n", "a\n\n", "[", "*a ", "`a``", "\\`", "```\n", "@a", "](", "\t", "- - - - a\n\n", "    a\n\n", "a\n=\n", "# a\n"} {
		in := "- `@a` ~~~\n" + strings.Repeat(unit, 2<<20/len(unit)) + "x"
		b.Run(unit, func(b *testing.B) {
			for b.Loop() {
				Split(in, 64<<10)
				Mentions(in, []string{"a", "a@a@b"})
			}
		})
	}
}

func BenchmarkShortAnswer(b *testing.B) {
	const in = "The deploy finished, @Ann. All 12 checks pass."
	for b.Loop() {
		Split(in, 64<<10)
		Mentions(in, []string{"Ann", "Bob"})
	}
}
