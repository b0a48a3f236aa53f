package exchange

import (
	"io"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/secret"
)

// collect returns what is left of a text, its files as name=content, and its notes.
func (f *fixture) collect(text string, copies Copies) (rest, files, notes string) {
	rest, all := f.ours.Collect(f.Context(), text, copies, func(file *File) error {
		files += file.Name + "=" + string(file.Head(100)) + " "
		return nil
	})
	return rest, strings.TrimSpace(files), strings.Join(all, "\n")
}

// requested returns the paths that a text makes us ask for. An optional one has a question mark.
func (f *fixture) requested(text string) string {
	var paths []string
	if request := f.ours.RequestCopies(f.Context(), text); request != nil {
		for _, c := range request.Files {
			paths = append(paths, c.From+map[bool]string{true: "?"}[c.Optional])
		}
	}
	return strings.Join(paths, "|")
}

func TestAFileElsewhereIsAskedForHoweverItIsNamed(t *testing.T) {
	f := newFixture(t)
	for text, want := range map[string]string{
		"MEDIA:/srv/chart.png":                                         "/srv/chart.png",
		"MEDIA:chart.png MEDIA:~/a.bin":                                "chart.png|~/a.bin",
		"![chart](/srv/chart.png) and again MEDIA:/srv/chart.png":      "/srv/chart.png",
		`![a](<out/my chart.png> "title") ![b](/srv/a%20(1).png)`:      "out/my chart.png|/srv/a (1).png",
		"[the report](file:///srv/q%203.pdf)":                          "/srv/q 3.pdf",
		"[Get it](sandbox:/mnt/data/model.bin)":                        "/mnt/data/model.bin",
		`<img width="9" src="/srv/a.svg">`:                             "/srv/a.svg",
		"[Download the notes](/srv/notes.md)":                          "/srv/notes.md?",
		"I saved the chart to /srv/chart.png.":                         "/srv/chart.png?",
		"Saved as `/srv/my chart.png`, as you asked":                   "/srv/my chart.png?",
		"Here are the files:\n\n- /srv/a.pdf\n- **~/b.xlsx**":          "/srv/a.pdf?|~/b.xlsx?",
		"Here it is: `MEDIA:/srv/chart.png`":                           "/srv/chart.png",
		"MEDIA:/home/h/.hermes/cache/images/a.png":                     "/home/h/.hermes/cache/images/a.png",
		"MEDIA:/srv/Q3 report.pdf and MEDIA:out/b c.xlsx please":       "/srv/Q3 report.pdf|out/b c.xlsx",
		"MEDIA:/srv/Makefile builds main.go for /srv/a.zip":            "/srv/Makefile",
		"MEDIA:sandbox:/mnt/a.png MEDIA:file:///srv/b%20c.png":         "/mnt/a.png|/srv/b c.png",
		`MEDIA:/srv/a\_b\ c.png MEDIA:C:\_d\e%20.png`:                  `/srv/a_b c.png|C:\_d\e%20.png`,
		"MEDIA: chart.png":                                             "chart.png",
		"![a](file:/srv/a.png) ![b](sandbox:///srv/b.png)":             "/srv/a.png|/srv/b.png",
		`![a](/srv/a.avif 'title') ![b [1]]("/srv/b.png")`:             "/srv/a.avif|/srv/b.png",
		"[a](file:///srv/a.html) [b](/tmp/b.bin) [c](./c.pdf)":         "/srv/a.html?|/tmp/b.bin?|./c.pdf?",
		"[Download](out/a.xlsx)":                                       "out/a.xlsx?",
		"Kaavio: /tmp/a.png, <file:///srv/b.pdf>":                      "/tmp/a.png?|/srv/b.pdf?",
		"![a][1]\n\n[1]: /tmp/a.png":                                   "/tmp/a.png?",
		"I wrote the report to /tmp/report.md":                         "/tmp/report.md?",
		"You can find it in /srv/a.pdf.":                               "/srv/a.pdf?",
		"Ich habe es unter /srv/a.pdf gespeichert.\n图表已保存到/srv/图.png。": "/srv/a.pdf?|/srv/图.png?",
		"MEDIA:~/.hermes/chart.png MEDIA:~/.hermes/backup.zip":         "~/.hermes/chart.png",
		"MEDIA:/root/a.log\nMEDIA:/dev/shm/b.log":                      "/root/a.log|/dev/shm/b.log",
	} {
		check.Equal(t, text, f.requested(text), want)
	}
}

func TestProseAndWebLinksAreLeftAlone(t *testing.T) {
	f := newFixture(t)
	received := f.send("ours", "report.pdf", "theirs")
	for _, text := range []string{
		"The error is in /var/log/syslog, and the logo is /srv/www/logo.png.", "I saved it to /srv/app/main.go and wrote /srv/app/app.log.",
		"See [main.go](/srv/app/main.go), [line 3](/srv/app/main.go:3), [the docs](/docs/setup) and [the guide](guide.pdf).",
		"![a](https://example.org/a.png) [b](//example.org/b.pdf) [c](#c.pdf) [d](mailto:a@example.org) ![e](data:image/png;base64,AA)",
		"I created https://example.org/a/b.png and and/or.pdf.", "Saved:\n```\n![a](/srv/a.png) /srv/b.png\n```", "Write `![a](/srv/a.png)` for that.",
		"The largest files:\n- /srv/a.zip\n- /srv/b.zip", "I read " + received + " and saved nothing.", "I saved /home/h/.ssh/keys.zip.",
		"I created /srv/app/README.md, and ran /tmp/test.py.", "See [main.go](file:///srv/app/main.go) and /tmp/notes.txt.", "SOCIAL MEDIA: we posted chart.png",
	} {
		rest, files, notes := f.collect(text, nil)
		check.Equal(t, text, []string{f.requested(text), rest, files, notes}, []string{"", text, "", ""})
	}
}

func TestSecretsAndOtherConversationsFilesAreNotAskedFor(t *testing.T) {
	f := newFixture(t)
	for _, path := range []string{
		"~/.hermes/.env", "~/.hermes/sessions/a.json", "/opt/agent/config.yaml", "/opt/agent/state.db", "/srv/../etc/shadow", "../../../etc/passwd",
		"/proc/self/environ", "/home/h/.SSH/notes.txt", "/srv/tls/site.pem", "/srv/app/prod.env", `C:\Users\h\.aws\config`, "/run/secrets/db",
	} {
		_, _, notes := f.collect("MEDIA:"+path, nil)
		check.Equal(t, path, f.requested("MEDIA:"+path), "")
		check.Contains(t, notes, errSensitive.Error())
	}
	theirs := f.send("theirs", "salaries.csv", "private")
	for _, path := range []string{theirs, strings.Replace(theirs, f.dir.path, "/another/mount", 1)} {
		_, files, notes := f.collect("MEDIA:"+path, nil)
		check.Equal(t, path, []string{f.requested("MEDIA:" + path), files, notes}, []string{"", "", CannotAttach("salaries.csv", errForeign)})
	}
}

func TestASecretIsNotSentFromTheExchangeOrByWayOfALink(t *testing.T) {
	inBothForms(t, func(f *fixture) {
		own, outside := string(f.ours.name), filepath.Dir(f.dir.path)
		mine, env := f.write(own+"/config.yaml", "mine"), f.write(".hermes/.env", "KEY=1")
		f.link(filepath.Join("..", ".hermes", ".env"), own+"/notes.txt")
		f.link(f.write(filepath.Join(outside, "home", ".env"), "KEY=2"), "../secret-link.txt")
		f.link(f.send("theirs", "salaries.csv", "private"), "../foreign-link.csv")
		for path, want := range map[string]error{
			env: errSensitive, f.write("state/agent-1/state.db", "x"): errSensitive, "notes.txt": errSensitive,
			filepath.Join(outside, "secret-link.txt"): errSensitive, filepath.Join(outside, "foreign-link.csv"): errForeign,
		} {
			_, files, notes := f.collect("MEDIA:"+path, nil)
			check.Equal(f, path, []string{f.requested("MEDIA:" + path), files, notes}, []string{"", "", CannotAttach(filepath.Base(path), want)})
		}
		_, files, _ := f.collect("MEDIA:"+mine+"\nMEDIA:"+f.write("reports/2027/a.log", "shared"), nil)
		check.Equal(f, "other files", files, "config.yaml=mine a.log=shared")
	})
}

func TestFilesInTheFolderAreAttachedOnceWithoutAsking(t *testing.T) {
	inBothForms(t, func(f *fixture) {
		chart, notes := f.write(string(f.ours.name)+"/my chart.png", "c"), f.write(string(f.ours.name)+"/notes.md", "n")
		f.write(string(f.ours.name)+"/data.json", "d")
		text := "![a](<" + chart + ">)\nMEDIA:my chart.png\nSee [the data](data.json), and " + notes + "."
		rest, files, problems := f.collect(text, nil)
		check.Equal(f, "result", []string{f.requested(text), rest, files, problems}, []string{"", "See the data, and " + notes + ".", "my chart.png=c data.json=d notes.md=n", ""})
	})
}

func TestCopiesTakeThePlaceOfTheirFilesAndAMissingOneGetsANote(t *testing.T) {
	inBothForms(t, func(f *fixture) {
		const text = "Both: ![a](/a/x.png) MEDIA:/b/x.png MEDIA:/c/lost.pdf MEDIA:/d/moved.csv\nI also saved /e/spare.zip."
		f.write(string(f.ours.name)+"/lost.pdf", "from an earlier turn")
		request := f.ours.RequestCopies(f.Context(), text)
		check.Contains(f, request.Prompt(), "`/b/x.png` to `"+request.Files[1].To+"`")
		f.write(request.Files[0].To, "a")
		f.write(request.Files[1].To, "b")
		moved := f.write(filepath.Join(filepath.Dir(request.Dir), "moved.csv"), "d")
		rest, files, notes := f.collect(text, f.ours.FindCopies(f.Context(), request, "MEDIA:"+moved))
		check.Equal(f, "result", []string{rest, files, notes},
			[]string{"Both: `lost.pdf`\nI also saved /e/spare.zip.", "x.png=a x.png=b moved.csv=d", CannotAttach("lost.pdf", errNotCopied)})
	})
}

func TestWithoutAnExchangeTheNoteSaysHowToGetOne(t *testing.T) {
	f := &fixture{T: t, ours: Exchange{}.Folder("ours")}
	rest, _, notes := f.collect("![chart](/srv/chart.png) I saved /srv/b.png", nil)
	check.Equal(t, "text", rest, "`chart.png` I saved /srv/b.png")
	check.Contains(t, notes, "`chart.png`", "BUZZ_HERMES_FILES_DIR", "BUZZ_HERMES_SERVE_URL")
	check.Lacks(t, notes, "b.png")
}

func TestASecretIsMaskedWhereverTheChunksEnd(t *testing.T) {
	const key = "sk-0123456789abcdefghij"
	mask := secret.Set{}.With(key).Mask
	rapid.Check(t, func(t *rapid.T) {
		edge := rapid.SampledFrom([]int{0, maskChunk - maxSecret, maskChunk, 2 * (maskChunk - maxSecret)}).Draw(t, "edge")
		before := strings.Repeat(rapid.SampledFrom([]string{"x", "\n", "\xe9"}).Draw(t, "unit"), max(0, edge-rapid.IntRange(0, len(key)).Draw(t, "overlap")))
		after := strings.Repeat("y", rapid.SampledFrom([]int{0, maskChunk}).Draw(t, "rest"))
		got, err := io.ReadAll(MaskText(iotest.HalfReader(strings.NewReader(before+key+after)), mask))
		check.NoError(t, err)
		check.Equal(t, "masked", string(got) == before+secret.Placeholder+after, true)
		check.Equal(t, "found", check.Must(HasSecret(strings.NewReader(before+key+after), mask)), true)
		check.Equal(t, "found in the rest", check.Must(HasSecret(strings.NewReader(before+after), mask)), false)
	})
	binary := strings.Repeat("\xff\x00", maskChunk) + key
	check.Equal(t, "a binary file is unchanged", string(check.Must(io.ReadAll(MaskText(strings.NewReader(binary), mask)))) == binary, true)
}

// Garbage counts towards a process's peak when the collector falls behind, as it does on a busy machine.
func TestMaskingALargeFileMakesLittleGarbage(t *testing.T) {
	mask := secret.Set{}.With("sk-0123456789abcdefghij").Mask
	for _, unit := range []string{"x", "a line of a log\n"} {
		text := strings.Repeat(unit, 16<<20/len(unit))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		check.Must(io.Copy(io.Discard, MaskText(strings.NewReader(text), mask)))
		runtime.ReadMemStats(&after)
		if garbage := after.TotalAlloc - before.TotalAlloc; garbage > uint64(len(text)/10) {
			t.Errorf("masking %d bytes of %q allocated %d", len(text), unit, garbage)
		}
	}
}

func FuzzReferencesNeverOverlap(f *testing.F) {
	for _, text := range []string{"**![a](/a.png)** saved /b.pdf `MEDIA:/c.png`", "[MEDIA:/a.png](/a.png)(![b](b.png))", "Saved:\n\"/a b.png\" <img src='/c.png'>", "![a](\n/a.png\n)"} {
		f.Add(text)
	}
	folder := Exchange{Store: NewDir(f.TempDir())}.Folder("ours")
	f.Fuzz(func(t *testing.T, text string) {
		end := 0
		for _, r := range folder.newLookups(t.Context(), nil).references(text) {
			if r.Start < end || r.End <= r.Start || strings.Contains(text[r.Start:r.End], "\n") {
				t.Errorf("%q has the reference %+v after %d", text, r, end)
			}
			end = r.End
		}
		folder.Collect(t.Context(), text, nil, func(*File) error { return nil })
	})
}
