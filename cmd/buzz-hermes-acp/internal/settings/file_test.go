package settings

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "env")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestValuesAreLiteralInEveryEncoding(t *testing.T) {
	const tag = `["auth","ab","","cd"]`
	for line, want := range map[string]string{
		`A=x`: "x", `export A="x y"`: "x y", "  A = 'x'\t": "x", `A=é`: "é",
		`A=p$HOME${B}$`: "p$HOME${B}$", `A="p$HOME"`: "p$HOME",
		`A=C:\new\table\`: `C:\new\table\`, `A="C:\new\table"`: `C:\new\table`, `A="C:\my files\"`: `C:\my files\`, `A='\\host\x\'`: `\\host\x\`,
		`A=x#y`: "x#y", `A=#y`: "#y", `A=x # one # two`: "x", `A= # fill in`: "", `A="x # y" # it's "z"`: "x # y", `A= "x # y"`: "x # y",
		`A=` + tag: tag, `A='` + tag + `'`: tag, `A="` + strings.ReplaceAll(tag, `"`, `\"`) + `"`: tag,
		"A=\"one\n\n# two=2 # 3\"": "one\n\n# two=2 # 3", `A=it's`: "it's", "A=old\nA=new": "new",
	} {
		text := "# a comment\n\n" + line + "\nB=\"last\""
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(crlf)
		for _, saved := range []string{text, crlf, "\uFEFF" + crlf, little, big} {
			if got, err := ReadFile(file(t, saved)); err != nil || !maps.Equal(got, Values{"A": want, "B": "last"}) {
				t.Errorf("%s gives %q, %v", line, got, err)
				break
			}
		}
	}
}

func TestABrokenLineIsNamedAndNotRepeated(t *testing.T) {
	for _, line := range []string{"hunter2", `A="hunter2`, "set A=hunter2", `$env:A="hunter2"`, "=hunter2", `A="x"hunter2`} {
		_, err := ReadFile(file(t, "B=1\n"+line+"\nC=\"3\"\n"))
		if err == nil || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", line, err)
		}
	}
}

func TestSaveKeepsOtherLinesAndWritesWhatReadsBack(t *testing.T) {
	const kept = "# mine\nexport OTHER=\"x\" # why\n"
	for _, value := range []string{"", "plain", "a b", "$x", `C:\dir\`, `["auth","a"]`, "it's", `it's "x" here`, "a # b", "one\ntwo", `it's C:\dir\`} {
		path := file(t, kept+"A=old\n")
		if err := Save(path, Values{"A": value, "NEW": value}); err != nil {
			t.Errorf("%q: %v", value, err)
			continue
		}
		text, _ := ReadText(path)
		if got, _ := ReadFile(path); !strings.HasPrefix(text, kept) || !maps.Equal(got, Values{"OTHER": "x", "A": value, "NEW": value}) {
			t.Errorf("%q was saved as:\n%s", value, text)
		}
	}
}

func TestAValueInAnotherEncodingIsRefusedAndACommentIsKept(t *testing.T) {
	if _, err := ReadFile(file(t, "B=1\nA=Ren\xe9e\n")); err == nil || !strings.Contains(err.Error(), "line 2: the value is not UTF-8") {
		t.Errorf("got %v", err)
	}
	path := file(t, "# Ren\xe9e's\nA=1\n")
	if err := Save(path, Values{"A": "2"}); err != nil {
		t.Fatal(err)
	}
	if text, _ := os.ReadFile(path); string(text) != "# Ren\xe9e's\nA=2\n" {
		t.Errorf("saved %q", text)
	}
}
