package console

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/check"
)

// edit gives an editor what a terminal sends, and draws the entry before each key.
func edit(in io.Reader, history ...string) (string, error) {
	k := keys{in: in}
	e := editor{prompt: "> ", history: &History{entries: history}, next: func(look *entry) (string, error) {
		if rows, cursor := look.rows(9, 3); len(rows) > 3 || cursor.row >= len(rows) || cursor.before.Width() > 9 {
			return "", fmt.Errorf("the cursor %v is outside %v", cursor, rows)
		}
		return k.next(context.Background())
	}}
	return e.read(context.Background())
}

func TestKeys(t *testing.T) {
	long := strings.Repeat("line\n", 20)
	for typed, want := range map[string]string{
		"hello\x1b 123, world\r":             "hello 123, world",
		"a\x1b\x1bx\x1b[15~\x1b[1;9Z\x07b\n": "axb",
		"don't do it\x17\x17x\r":             "don't x",
		"one\x1b\rtwo\x01\x0b\x1b[A\x19\r":   "twoone\n",
		"ab\x0fcd\x1b[D\x15\x1f\r":           "ab\ncd",
		"\x1bOA\x1bOA\x1bOB!\r":              "newer!",
		"a👩‍💻\x7fb🇯🇵\x02c\r":                 "abc🇯🇵",
		"👍🏽e\u0301❤️x\x01\x04\x06\x1b[3~!\r": "e\u0301!x",
		"LD\x12\r":            "older",
		"er\x12\x12\r":        "older",
		"می\u200cخواهم 👩‍💻\r": "می\u200cخواهم 👩‍💻",
		"a" + pasteStart + long + pasteEnd + "\x7f\r": "a",
		pasteStart + long + pasteEnd + "\x02a\r":      "a" + long,
		pasteStart + "\x03\x04y\r" + pasteEnd + "\r":  "y\n",
	} {
		for _, in := range []io.Reader{strings.NewReader(typed), iotest.OneByteReader(strings.NewReader(typed))} {
			synctest.Test(t, func(t *testing.T) {
				got, err := edit(in, "older", "newer")
				check.NoError(t, err)
				check.Equal(t, fmt.Sprintf("%q", typed), got, want)
			})
		}
	}
}

func TestNoKeysBreakTheEditor(t *testing.T) {
	all := []string{"a", "東", " ", "\t", "\u0301", "🙂", "\x0f", "\x7f", "\x1b[3~", "\x01", "\x05", "\x0b", "\x15", "\x17", "\x19", "\x1f", "\x1f", "\x12", "\x02", "\x06",
		"\x10", "\x0e", "\x1bb", "\x1bf", "\x1bd", pasteStart + strings.Repeat("x\n", 12) + pasteEnd}
	rapid.Check(t, func(t *rapid.T) {
		_, err := edit(strings.NewReader(strings.Join(rapid.SliceOfN(rapid.SampledFrom(all), 0, 60).Draw(t, "keys"), "")+"\r"), "one\ntwo", "a")
		check.NoError(t, err)
	})
}

func TestALoneEscDoesNotJoinALaterKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, keyboard := io.Pipe()
		go func() {
			_, _ = io.WriteString(keyboard, "a\x1b")
			time.Sleep(2 * escapeTimeout)
			_, _ = io.WriteString(keyboard, "b\r")
		}()
		check.Equal(t, "text", check.Must(edit(in)), "ab")
	})
}

func TestTheRestOfAStalledPasteIsNotTyping(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, keyboard := io.Pipe()
		go func() {
			_, _ = io.WriteString(keyboard, "y\r"+pasteStart+"a")
			time.Sleep(2 * quietPeriod)
			_, _ = io.WriteString(keyboard, "y\r"+pasteEnd)
		}()
		k := keys{in: in}
		check.NoError(t, k.discard(t.Context(), quietPeriod))
		check.Equal(t, "the next key", check.Must(k.next(t.Context())), pasteStart+"ay\r")
	})
}

func TestTheHistoryIsCutBackAndPassesOverDamage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	check.NoError(t, os.WriteFile(path, []byte(strings.Repeat("\"old\"\n", 2*maxHistory)+"\"torn\n\"last\"\n"), 0o600))
	h := OpenHistory(path, strings.ToUpper)
	for _, text := range []string{"new", "new", " private", strings.Repeat("x", maxKeptEntry+1)} {
		check.NoError(t, h.Add(text))
	}
	check.Equal(t, "the file", string(check.Must(os.ReadFile(path))), strings.Repeat("\"old\"\n", maxHistory-2)+"\"torn\n\"last\"\n\"NEW\"\n")
	check.Equal(t, "recalled", h.entries[maxHistory-2:h.Len()-1], []string{"last", "new", " private"})
}

func TestOnlyTheTextNearTheCursorIsLaidOut(t *testing.T) {
	long, most := strings.Repeat("x", 10*maxDrawn), 0
	k := keys{in: strings.NewReader(long + "\x01\r")}
	e := editor{next: func(look *entry) (string, error) {
		most = max(most, len(look.before+look.after))
		return k.next(t.Context())
	}}
	check.Equal(t, "all is sent", check.Must(e.read(t.Context())) == long, true)
	check.Equal(t, "little is drawn", most <= 3*maxDrawn, true)
}
