package textutil

import (
	"errors"
	"strings"
	"testing"
)

func TestDecode(t *testing.T) {
	ascii := strings.Repeat("more than the first kilobyte\n", 400)
	for name, c := range map[string]struct {
		data, want string
		err        error
		line       string
	}{
		"empty":                {},
		"one byte":             {data: "a", want: "a"},
		"UTF-8":                {data: ascii + "Zürich 東京", want: ascii + "Zürich 東京"},
		"UTF-8 with a mark":    {data: "\ufeffZürich", want: "Zürich"},
		"a real U+FFFD":        {data: "a\ufffd", want: "a\ufffd"},
		"UTF-16LE":             {data: "\xff\xfeZ\x00\xfc\x00\x3d\xd8\x00\xde", want: "Zü😀"},
		"UTF-16BE":             {data: "\xfe\xff\x00Z\x00\xfc", want: "Zü"},
		"Windows-1252":         {data: ascii + "Z\xfcrich", want: ascii + "Z\xfcrich", err: ErrEncoding, line: "line 401 "},
		"a mark that is false": {data: "\ufeffa\nZ\xfc", want: "a\nZ\xfc", err: ErrEncoding, line: "line 2 "},
		"UTF-16 cut short":     {data: "\xff\xfeZ\x00\xfc", want: "Z\ufffd", err: ErrEncoding, line: "line 1 "},
		"UTF-16 with no mark":  {data: "Z\x00u\x00", err: ErrBinary},
		"UTF-32":               {data: "\xff\xfe\x00\x00Z\x00\x00\x00", err: ErrBinary},
		"a zip file":           {data: "PK\x03\x04\x00\xff", err: ErrBinary},
	} {
		got, err := Decode([]byte(c.data))
		if got != c.want || !errors.Is(err, c.err) || err != nil && !strings.HasPrefix(err.Error(), c.line) {
			t.Errorf("%s: got %.40q and %v, want %.40q and %s%v", name, got, err, c.want, c.line, c.err)
		}
	}
}

func TestCheckUTF8(t *testing.T) {
	for data, want := range map[string]bool{"": true, "ü": true, "\ufeffü": true, "\xfc": false, "\xfe\xff\x00a": false, "\xff\xfea\x00": false} {
		if err := CheckUTF8([]byte(data)); (err == nil) != want {
			t.Errorf("%q: got %v", data, err)
		}
	}
}
