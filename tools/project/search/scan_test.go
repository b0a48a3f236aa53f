package search

import (
	"context"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/secret"

	"pgregory.net/rapid"
)

func newTestScanner(t tester, expr string, ignoreCase bool) *scanner {
	p, err := compilePattern(expr, ignoreCase)
	check(t, err)
	return newScanner(p, secret.Set{})
}

func expectWhatRegexpFinds(t tester, s *scanner, re *regexp.Regexp, text string) {
	t.Helper()
	var got, want []int
	for i, line := range slices.Collect(strings.Lines(text)) {
		if re.MatchString(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")) {
			want = append(want, i+1)
		}
	}
	for _, m := range s.scan(context.Background(), strings.NewReader(text), "", len(text)) {
		if got = append(got, m.Line); !utf8.ValidString(m.Text) {
			t.Fatalf("%q is not UTF-8", m.Text)
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s matches the lines %v, want %v", re, got, want)
	}
}

func expression(depth int) *rapid.Generator[string] {
	atom := oneOf("a", "b", "ab", "Kb", "s", "ks", "é", "É", "世", "\u212a", "İ", "_", " ", `\x{fffd}`, `\r`, `\n`,
		".", `\w`, `\W`, `\s`, `[^a]`, `[aA]`, `[ab]`, `\pL`, `[ab]{3}`, `[^a]{2,}`, `\pL{2}`, `.{4}`, `[ks]{2}`, `[\r\n]`, `[^\x00-\x{10ffff}]{2}`,
		"^", "$", `\A`, `\z`, `\b`, `\B`, "")
	if depth == 0 {
		return atom
	}
	group := rapid.Custom(func(t *rapid.T) string {
		return oneOf("(", "(?:", "(?i:", "(?-i:", "(?ms:").Draw(t, "open") + joined(expression(depth-1), 3, "|").Draw(t, "inside") +
			oneOf(")", ")", ")*", ")+", ")?", ")+?", "){2}", "){0,2}").Draw(t, "close")
	})
	return joined(rapid.OneOf(atom, group), 3, "")
}

func TestMatchesTheLinesThatRegexpMatches(t *testing.T) {
	text := joined(oneOf("a", "b", "A", "B", "ab", "k", "K", "s", "S", "\u212a", "\u017f", "é", "É", "世", "İ", "i", "_", " ",
		"\xff", "\xe4\xb8", "\ufffd", "\r", "\n", "\n", "\r\n"), 60, "")
	expr := expression(2)
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			expr, flags := expr.Draw(t, "pattern"), oneOf("", "(?i)").Draw(t, "flags")
			s, re := newTestScanner(t, expr, flags != ""), regexp.MustCompile(flags+expr)
			expectWhatRegexpFinds(t, s, re, text.Draw(t, "text"))
			// The same scanner reads another file, in which a block ends inside the text.
			if rapid.IntRange(0, 20).Draw(t, "long") == 0 {
				padding := strings.Repeat("-", blockSize-200) + strings.Repeat("\n", rapid.IntRange(150, 200).Draw(t, "padding"))
				expectWhatRegexpFinds(t, s, re, padding+text.Draw(t, "text"))
			}
		}
	})
}

func TestPatternWithoutPlainTextPassesOverOrdinaryLines(t *testing.T) {
	line := []byte("\tif err := run(ctx, 2048); err != nil { // a well-known CASE, 世界")
	for _, expr := range []string{`[q-z]{30}[0-9]{9}`, `\b[0-9a-f]{8}-[0-9a-f]{4}\b`, `(?i)\w{25}`, `^.{100,}$`, `[A-Z]{5}|\d{5}`, `[A-Z][a-z]\d\s`, `^[a-z]+ `} {
		if newTestScanner(t, expr, false).automaton.mayMatch(line) {
			t.Errorf("%s has package regexp read lines that cannot match", expr)
		}
	}
}

func TestPatternWithTooManyStatesStillFindsItsLines(t *testing.T) {
	const expr = `[ab]*a[ab]{16}[cd]`
	var text strings.Builder
	for n := range 5000 {
		text.WriteString(strings.NewReplacer("0", "a", "1", "b").Replace(strconv.FormatInt(int64(n*7919+1<<20), 2)) + "c\n")
	}
	s := newTestScanner(t, expr, false)
	expectWhatRegexpFinds(t, s, regexp.MustCompile(expr), text.String())
	if len(s.automaton.states) != maxStates {
		t.Fatalf("the automaton has %d states", len(s.automaton.states))
	}
}

func TestIgnoringCaseKeepsLettersThatDoNotFold(t *testing.T) {
	for _, expr := range []string{"bİ", "bı"} {
		expectWhatRegexpFinds(t, newTestScanner(t, expr, true), regexp.MustCompile("(?i)"+expr), "bİ\nBİ\nbı\nBı\nbi\nBI")
	}
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	root := project(t, map[string]string{
		"bom": "\ufeffcafé\n", "crlf": "café\r\n", "plain": "café",
		"utf16be": "\xfe\xff\x00c\x00a\x00f\x00\xe9", "utf16le": "\xff\xfec\x00a\x00f\x00\xe9\x00\r\x00\n\x00",
	})
	expect(t, root, Query{Pattern: "^café$"}, "bom:1:café", "crlf:1:café", "plain:1:café", "utf16be:1:café", "utf16le:1:café")
	write(t, root, map[string]string{"windows-1252": "caf\xe9\r\n"})
	expect(t, root, Query{Dir: "windows-1252", Pattern: "caf"}, "windows-1252:1:caf\ufffd [this line is not UTF-8]")
}

func TestHugeLineIsMatchedInPieces(t *testing.T) {
	const seam = maxHeldLine + blockSize
	for _, at := range []int{0, seam - maxText - 4, seam - 4, 3 * seam} {
		text := strings.Repeat("世", at/3) + "néedle" + strings.Repeat("世", (3*seam-at)/3) + "\r\nnéedle\n"
		s := newTestScanner(t, "néedle", false)
		got := s.scan(t.Context(), strings.NewReader(text), "", 9)
		if len(got) != 2 || got[1].Line != 2 || strings.Trim(got[0].Text, "世…") != "néedle" || len(got[0].Text) > maxText+10 {
			t.Fatalf("with the match at %d: %+v", at, got)
		}
		if cap(s.buffer) > 2*maxHeldLine {
			t.Fatalf("the buffer grew to %d bytes", cap(s.buffer))
		}
	}
}

func TestSecretAtTheSeamOfAHugeLineIsNotShown(t *testing.T) {
	const key, seam = "KEY-0123456789-ABCDEF", maxHeldLine + blockSize
	for _, at := range []int{seam - 12, seam - maxText - 12} { // where the first piece ends, and where the second begins
		s := newTestScanner(t, "needle", false)
		s.secrets = secret.Set{}.With(key)
		text := strings.Repeat("x", at-len("needle")) + "needle" + key + "needle" + strings.Repeat("x", blockSize)
		if got := s.scan(t.Context(), strings.NewReader(text), "", 9); len(got) > 0 {
			t.Errorf("with the secret at %d: %+v", at, got)
		}
	}
}

// cancelling is a reader that cancels a search.
type cancelling context.CancelFunc

func (c cancelling) Read([]byte) (int, error) {
	c()
	return 0, io.EOF
}

func TestCancellingStopsInsideAFile(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	rest := strings.NewReader(strings.Repeat("line\n", blockSize))
	newTestScanner(t, "word", false).scan(ctx, io.MultiReader(cancelling(cancel), rest), "", 1)
	if read := rest.Size() - int64(rest.Len()); read > blockSize {
		t.Fatalf("%d bytes were read after the cancellation", read)
	}
}
