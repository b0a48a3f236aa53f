package exchange

import (
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

// replaceMedia replaces each reference, on a disk that has only the given files.
func replaceMedia(text string, replace func(path string) string, onDisk ...string) string {
	references := findReferences(text, func(path string) bool { return slices.Contains(onDisk, path) })
	return replaceReferences(text, references, func(r reference) string { return replace(r.path) + r.label })
}

func TestPathsAreReadAsModelsWriteThemAndLeaveNoMarkdown(t *testing.T) {
	onDisk := []string{"/a/my file.png", "/a/my_file.png", "/a/v1.x final.pdf", "/a/Makefile", "/a/报告（终）.pdf", "b.png"}
	for text, want := range map[string][2]string{
		"A\n**MEDIA:/a/b.png**\nB": {"/a/b.png", "A\nB"},
		"- _MEDIA:/a/b_c.png_\n2. `MEDIA:/a/c.png`\n> ***MEDIA:/a/d e.png***.": {"/a/b_c.png|/a/c.png|/a/d e.png", ""},
		"**MEDIA:** /a/b.png\n**MEDIA**: `/a/c d`\nMEDIA:**/a/e.png**":         {"/a/b.png|/a/c d|/a/e.png", ""},
		"**Chart: MEDIA:/a/b.png** done":                                       {"/a/b.png", "**Chart:** done"},
		"**MEDIA:/a/b.png is it**":                                             {"/a/b.png", "**is it**"},
		"See [the chart](MEDIA:/a/b.png).":                                     {"/a/b.png", "See the chart."},
		"![x](MEDIA:/a/b.png) [MEDIA:/a/c.png](/a/c.png) MEDIA:[x](/a/d.png)":  {"/a/b.png|/a/c.png|/a/d.png", ""},
		"Here (MEDIA:/a/b.png), and \"MEDIA:/a/c.tar.gz\" too":                 {"/a/b.png|/a/c.tar.gz", "Here, and too"},
		"图在MEDIA:/a/图表.png请查收":                                                 {"/a/图表.png", "图在请查收"},
		"见「MEDIA：/a/报告（终）.pdf」。":                                               {"/a/报告（终）.pdf", "见。"},
		"Voici «MEDIA:/a/b.png» et MEDIA:„/a/c d“.":                            {"/a/b.png|/a/c d", "Voici et."},
		"Here: MEDIA:/a/b.png.":                                                {"/a/b.png", "Here:"},
		"MEDIA:/a/my file.png is b.png":                                        {"/a/my file.png", "is b.png"},
		"MEDIA:/a/v1.x final.pdf":                                              {"/a/v1.x final.pdf", ""},
		"MEDIA:/a/Makefile builds main.go":                                     {"/a/Makefile", "builds main.go"},
		"MEDIA:file:///a/my%20file.png MEDIA:/a/my\\_file.png":                 {"/a/my file.png|/a/my_file.png", ""},
		"MEDIA:/a/b.pngMEDIA:</a/c d.png>":                                     {"/a/b.png|/a/c d.png", ""},
		"Media: b.png":                                                         {"b.png", ""},
		"[[audio_as_voice]]\nMEDIA:/a/b.ogg\nSent **[[as_document]]**.":        {"/a/b.ogg", "Sent."},
	} {
		var paths []string
		rest := replaceMedia(WithoutDirectives(text), func(path string) string { paths = append(paths, path); return "" }, onDisk...)
		check.Equal(t, text, [2]string{strings.Join(paths, "|"), rest}, want)
	}
}

func TestExamplesAndProseAreNoReferences(t *testing.T) {
	for _, text := range []string{
		"```\nMEDIA:/a/b.png\n[[as_document]]\n```", "x\n\n    MEDIA:/a/b.png", "`echo MEDIA:/a/b.png`", "Write MEDIA:<path>, or `[[as_document]]`.",
		"SOCIAL_MEDIA:/a/b.png", "Social media: example.com", "MEDIA: example.com is down", "MEDIA:https://example.org/a.png", "MEDIA:file://host/a.png",
	} {
		check.Equal(t, "text", replaceMedia(WithoutDirectives(text), func(string) string { return "found" }), text)
	}
}

func FuzzMediaReferences(f *testing.F) {
	for text, want := range map[string][]string{
		"MEDIA:/a/my file.png\n":             {"/a/my file.png"},
		"MEDIA:/a/b.png MEDIA:/a/c.png":      {"/a/b.png", "/a/c.png"},
		"See MEDIA:/a/b.png, please.":        {"/a/b.png"},
		"**MEDIA:/a/b.png**":                 {"/a/b.png"},
		"**MEDIA:b.png**":                    {"b.png"},
		`MEDIA: "/a/b c" and MEDIA:C:\d.e`:   {"/a/b c", `C:\d.e`},
		"MEDIA: `/a/b.png`":                  {"/a/b.png"},
		"`MEDIA:/a` and\n```\nMEDIA:/b\n```": {"/a"},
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
			if found++; path == "" || strings.Contains(path, "\n") || !strings.Contains(text, path) && !strings.ContainsAny(text, `%\`) {
				t.Errorf("%q names %q", text, path)
			}
			return ""
		})
		if (found == 0) != (rest == text) {
			t.Errorf("%q has %d references and leaves %q", text, found, rest)
		}
	})
}
