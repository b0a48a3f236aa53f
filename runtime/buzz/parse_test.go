package buzz

import (
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

func FuzzVerdict(f *testing.F) {
	for text, want := range map[string]verdict{
		"approve G2H3J4": {true, "G2H3J4"}, " `Deny g2h3j4`.": {false, "G2H3J4"}, "**approve** `G2H3J4`": {true, "G2H3J4"},
		"approve G2H3J4 not": {}, "do not approve": {}, "approve": {}, "approved G2H3J4": {}, "": {},
	} {
		if got, _ := parseVerdict(text); got != want {
			f.Errorf("%q: got %v, want %v", text, got, want)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, ok := parseVerdict(text)
		bare := strings.ToUpper(strings.Join(strings.Fields(strings.NewReplacer("`", "", "*", "", ".", "", "!", "").Replace(text)), " "))
		if ok && v.yes && isCode(v.code) && bare != "APPROVE "+v.code {
			t.Errorf("%q counts as consent", text)
		}
	})
}

func FuzzLeadingMentions(f *testing.F) {
	key := nostr.GenerateKey().Public()
	strip := func(name, text string) string {
		team := New(Options{Name: "Hermes"})
		team.known.people.Add(key, Person{Name: name, fetched: time.Now()})
		return team.unaddressed(&nostr.Event{Content: text, Tags: nostr.Tags{{"p", string(key)}}})
	}
	for text, want := range map[string]string{
		"@Hermes /stop": "/stop", "@Ann Lee, @hermes: /stop": "/stop", "@Ann Leeds /stop": "Leeds /stop", "nostr:npub1x\n/new": "/new",
		"ask @Hermes /stop": "ask @Hermes /stop", "@Hermes": "", `{"text":"@Hermes /help"}`: "/help",
	} {
		if got := strip("Ann Lee", text); got != want {
			f.Errorf("%q: got %q, want %q", text, got, want)
		}
		f.Add("Ann Lee", text)
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		mayHideControl(text)
		rest := strip(name, text)
		if whole := strings.TrimSpace(Text(&nostr.Event{Content: text})); !strings.HasSuffix(whole, rest) || strings.HasPrefix(rest, "@") {
			t.Errorf("%q leaves %q", text, rest)
		}
	})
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
