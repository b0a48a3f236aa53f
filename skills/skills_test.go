package skills

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

func skillFile(name string) string {
	return "---\nname: " + name + "\ndescription: >\n  Does\n  café.\nmetadata: {a: {b: c}}\n---\n# Body\n"
}

// tree writes a SKILL.md into each named directory under a new one.
func tree(t testing.TB, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name, fileName), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func checkList(t *testing.T, l *Library, want []string, warned ...string) {
	t.Helper()
	skills, warnings := l.List()
	var got []string
	for _, s := range skills {
		got = append(got, s.Slug+"|"+s.Name+"|"+s.Description)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if !slices.EqualFunc(warnings, warned, func(err error, text string) bool { return strings.Contains(filepath.ToSlash(err.Error()), text) }) {
		t.Errorf("got warnings %q, want %q", warnings, warned)
	}
}

func TestListIsLenient(t *testing.T) {
	l := Open(tree(t, map[string]string{
		"a": skillFile("a"), "a/references/x": skillFile("x"), ".git/y": skillFile("y"),
		"bare":    "# Title\n\nFirst line.\nSecond.",
		"broken":  "---\nname: [\n---\n",
		"empty":   "",
		"foreign": "---\nname: foreign\nplatforms: [amiga]\n---\n",
		"open":    "---\nname: open\n",
		"cat/a":   skillFile("other"), "cat/again": skillFile("a"),
		"cat/group/deep": "---\nname: deep\ndescription: 7\nplatforms: [macos, linux, windows]\n---",
	}))
	checkList(t, l, []string{"a|a|Does café.", "bare|bare|First line.", "broken|[|", "cat/a|other|Does café.", "deep|deep|7", "open|open|name: open"},
		"bare/SKILL.md: loaded", "broken/SKILL.md: loaded", "empty/SKILL.md: skipped", "open/SKILL.md: loaded",
		"cat/a/SKILL.md: loaded", "again/SKILL.md: skipped")
	for key, want := range map[string]string{"a": "a", "other": "cat/a", " DEEP ": "deep", "x": "", "../a": ""} {
		if s, ok := l.find(key); s.Slug != want || ok != (want != "") {
			t.Errorf("find(%q) = %+v, %t", key, s, ok)
		}
	}
	checkList(t, Open(filepath.Join(l.dir, "a")), []string{"a|a|Does café."})
	checkList(t, Open(filepath.Join(l.dir, "missing")), nil, "missing")
}

func TestWindowsFilesReadLikeCleanOnes(t *testing.T) {
	clean := skillFile("a")
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for _, content := range []string{crlf, "\ufeff" + clean, wide} {
		l := Open(tree(t, map[string]string{"a": content}))
		checkList(t, l, []string{"a|a|Does café."})
		if got, truncated, err := l.Read("a"); got != clean || truncated || err != nil {
			t.Errorf("got %q, %t, %v", got, truncated, err)
		}
	}
}

func TestFrontmatterThatHermesReadsIsRead(t *testing.T) {
	checkList(t, Open(tree(t, map[string]string{
		"colon":   "---\nname: \"colon\"\ndescription: Use when: a build\n  fails\nmetadata:\n  name: other\n---\nBody",
		"foreign": "---\ndescription: Use when: never\nplatforms:\n- amiga\n---\nBody",
		"twice":   "---\nname: once\nname: twice\ndescription: >\n  Folded.\n---\nBody",
	})), []string{"colon|colon|Use when: a build fails", "twice|twice|Folded."}, "not valid YAML (yaml: line 3", "already defined")
}

func TestOtherEncodingIsNamed(t *testing.T) {
	l := Open(tree(t, map[string]string{"a": skillFile("a") + strings.Repeat("text\n", 500) + "Z\xfcrich"}))
	checkList(t, l, nil, "a/SKILL.md: skipped: line 509 is not UTF-8")
}

func TestLinksNeitherLoopNorLeave(t *testing.T) {
	top := tree(t, map[string]string{"lib/a": skillFile("a"), "lib/.store/b": skillFile("b"), "private": skillFile("private"), "lib/c": ""})
	dir := filepath.Join(top, "lib")
	if err := os.Remove(filepath.Join(dir, "c", fileName)); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"a/up": "..", "b": ".store/b", "out": "../private", "self": "self", "c/SKILL.md": "../../private/SKILL.md"} {
		if err := os.Symlink(filepath.FromSlash(target), filepath.Join(dir, link)); err != nil {
			t.Skip(err)
		}
	}
	l := Open(dir)
	checkList(t, l, []string{"a|a|Does café.", "b|b|Does café."}, "c/SKILL.md", "lib/out", "lib/self")
	for _, key := range []string{"c", "out", "private", "../private", filepath.Join(top, "private")} {
		if content, _, err := l.Read(key); err == nil {
			t.Errorf("Read(%q) = %q", key, content)
		}
	}
}

func TestReadCutsOnACharacter(t *testing.T) {
	l := Open(tree(t, map[string]string{"long": "x" + strings.Repeat("é", 3*maxContent), "full": strings.Repeat("x", maxContent)}))
	if got, truncated, err := l.Read("long"); len(got) != maxContent-1 || !truncated || err != nil {
		t.Errorf("got %d bytes, %t, %v", len(got), truncated, err)
	}
	if got, truncated, err := l.Read("full"); len(got) != maxContent || truncated || err != nil {
		t.Errorf("got %d bytes, %t, %v", len(got), truncated, err)
	}
}

func TestBundledSkillsMeetTheSpecification(t *testing.T) {
	skills, warnings := Open("").List()
	if len(skills) != 2 || skills[0].Slug != "arc402-agent" || skills[1].Slug != "buzz-channel" || warnings != nil {
		t.Errorf("got %+v, %v", skills, warnings)
	}
	if content, _, err := Open("").Read("buzz-channel"); err != nil || !strings.Contains(content, "mcp__buzz__") {
		t.Errorf("got %q, %v", content, err)
	}
}

func TestPersona(t *testing.T) {
	for _, c := range [][2]string{
		{FirstParagraph("\n One\r\n  two.\r\n \r\nThree."), "One two."},
		{IntroDescription(Intro("A", "a", "Helps.", nil)), "Helps."},
		{IntroDescription(Intro("A", "a", "", []Skill{{Name: "x"}})), ""},
		{FirstParagraph(strings.Repeat("é", 481)), strings.Repeat("é", 479) + "…"},
		{Intro("Hermes", "", "", nil), "Hello, I am **Hermes**."},
		{Intro("Hermes", "@ops", "I deploy.", []Skill{{Name: "ship", Description: "Ships\ncode."}, {Slug: "rest"}}),
			"Hello, I am **Hermes**. Mention @ops to reach me.\n\nI deploy.\n\nMy skills:\n\n- **ship**: Ships code.\n- **rest**"},
		{Intro("H", "", "", slices.Repeat([]Skill{{Name: "s"}}, 15)),
			"Hello, I am **H**.\n\nMy skills:\n\n" + strings.Repeat("- **s**\n", 12) + "- and 3 more"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(skillFile("a"))
	f.Add("---\nplatforms: &p [linux, {a: b}]\nname: *p\n---\ntext")
	f.Fuzz(func(t *testing.T, text string) {
		doc := parse(text)
		if !doc.runsHere() {
			return
		}
		if s, _ := doc.skill("slug"); s.Name == "" || strings.Contains(s.Name+s.Description, "\n") || utf8.RuneCountInString(s.Description) > maxDescription {
			t.Errorf("got %+v", s)
		}
	})
}

func BenchmarkThousandSkills(b *testing.B) {
	files := map[string]string{}
	for i := range 1000 {
		name := fmt.Sprint("skill-", i)
		files[fmt.Sprint("category-", i%20, "/", name)] = skillFile(name) + strings.Repeat("Some advice.\n", 600)
	}
	l := Open(tree(b, files))
	for b.Loop() {
		if skills, _ := l.List(); len(skills) != len(files) {
			b.Fatalf("got %d skills", len(skills))
		}
	}
}
