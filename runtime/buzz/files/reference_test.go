package files

import (
	"slices"
	"strings"
	"testing"
)

func FuzzMediaReferences(f *testing.F) {
	for text, want := range map[string][]string{
		"MEDIA:/a/my file.png\n":             {"/a/my file.png"},
		"MEDIA:/a/b.png MEDIA:/a/c.png":      {"/a/b.png", "/a/c.png"},
		"See MEDIA:/a/b.png, please.":        {"/a/b.png"},
		"**MEDIA:/a/b.png**":                 {"/a/b.png"},
		"**MEDIA:b.png**":                    {"b.png"},
		`MEDIA: "/a/b c" and MEDIA:C:\d.e`:   {"/a/b c", `C:\d.e`},
		"MEDIA: `/a/b.png`":                  {"/a/b.png"},
		"`MEDIA:/a` and\n```\nMEDIA:/b\n```": nil,
		"SOCIAL MEDIA: a waste of time.":     nil,
	} {
		var got []string
		if replaceMedia(text, func(path string) string { got = append(got, path); return "" }); !slices.Equal(got, want) {
			f.Errorf("%q: got %q, want %q", text, got, want)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		found := 0
		rest := replaceMedia(text, func(path string) string {
			if found++; path == "" || strings.Contains(path, "\n") || !strings.Contains(text, path) {
				t.Errorf("%q names %q", text, path)
			}
			return ""
		})
		if (found == 0) != (rest == text) {
			t.Errorf("%q has %d references and leaves %q", text, found, rest)
		}
	})
}
